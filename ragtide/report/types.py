"""The shape of a run's summary, which `run --json` prints."""

from typing import Literal, TypedDict

from ragtide.records import Row


class Calls(TypedDict):
    made: int
    reused: int


class Summary(TypedDict):
    run_id: str
    suite: str
    verdict: Literal["pass", "fail", "inconclusive"]
    explanation: list[str]
    """These sentences explain the verdict, beginning with one for each finding."""
    findings: list[Row]
    population: int
    """Counts the dataset's conversations. `conversations` of them were drawn, and they have `items` turns."""
    conversations: int
    items: int
    metrics: dict[str, Row]
    slices: list[Row]
    comparisons: list[Row]
    newly_failing: list[Row]
    causes: dict[str, float]
    questions: Row | None
    """This counts the questions' `states`, and has `listed` some that moved, changed or are gone."""
    trigger: str
    trial: bool
    became_baseline: bool
    continues: str | None
    """This is the id of the run that was resumed or retried."""
    kb_version: str | None
    kb_changed: bool
    note: str | None
    started_at: str
    finished_at: str
    answers_since: str
    carried: int
    """This many answers were carried over from an earlier run."""
    carrying: Row | None
    """Where answers were to be carried, this says from which run and at what saving, or why none were."""
    rescore_of: str | None
    """This is the id of the run whose answers this one scored again."""
    calls: Calls
    cost: float | None
    system: dict[str, float | None]
    """This holds the system's `latency_p50`, `latency_p95` and `cost_per_item`."""
    stages: dict[str, Row]
    failed_answers: int
    failures: list[Row]
    guardrail: Row | None
    notices: list[str]
    skipped_files: list[Row]
    settings: Row
    store: str
    report: str | None
