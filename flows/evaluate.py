"""The main job: from a suite to a committed run.

This module loads no Prefect. `ragtide.evaluate` makes `evaluate` a flow, and `--direct` calls it plainly.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from ragtide.datasets.index import DatasetIndex
from ragtide.errors import BadInput, Stopped
from ragtide.flows.waiting import finish_waiting_runs, keep_measured
from ragtide.report.result import Result
from ragtide.report.types import Summary
from ragtide.run.arguments import requested
from ragtide.run.cluster import check_cluster
from ragtide.run.context import Run, open_run
from ragtide.run.earlier import Earlier, read_earlier
from ragtide.run.request import RunRequest
from ragtide.serving.notifications import notify_of_verdict, notifying_of_errors, webhook_url
from ragtide.tasks.aggregate import aggregate
from ragtide.tasks.bridge import bridge
from ragtide.tasks.carry import carry
from ragtide.tasks.compare import compare
from ragtide.tasks.estimate_cost import estimate_cost
from ragtide.tasks.follow import follow
from ragtide.tasks.generate import generate
from ragtide.tasks.ingest import ingest
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.publish import publish
from ragtide.tasks.retrieve import retrieve
from ragtide.tasks.sample import Sampled, sample


def evaluate(
    suite: Any,
    settings: Mapping[str, Any] | None = None,
    store: str | Path | None = None,
    limit: int | None = None,
    fresh: bool = False,
    *,
    metrics: Sequence[str | Callable[..., Any]] | None = None,
    judge: str | Mapping[str, Any] | None = None,
    system: Callable[..., Any] | None = None,
    name: str | None = None,
    trial: bool = False,
    baseline: str | None = None,
    resume: bool = False,
    changed: bool = False,
) -> Result:
    """Evaluate a suite file, a dataset file or rows, and return all that `ragtide run --json` prints.

    Rows are a list of dicts, a polars or pandas frame, or an Arrow table. `metrics` holds names and
    functions, and `system` is a function to call for each question. `settings` overrides the suite, as
    in `{"retriever.top_k": 10}`. The other arguments are the options of `ragtide run`.
    """
    given = {"metrics": metrics, "judge": judge, "system": system, "name": name}
    options = {"limit": limit, "fresh": fresh, "trial": trial, "baseline": baseline, "resume": resume}
    options["changed"] = changed
    with (
        notifying_of_errors(Path(suite)) if isinstance(suite, str | Path) and not trial else nullcontext(),
        requested(suite, settings or {}, store, given, **options) as request,
    ):
        return Result(run_suite(request))


def run_suite(request: RunRequest) -> Summary:
    if request.suite.notify:
        webhook_url(request.suite.notify)
    check_cluster(request.suite)
    finish_waiting_runs(request, conclude)
    with open_run(request) as run:
        dataset = ingest(run)
        earlier = read_earlier(run, dataset)
        summary = conclude(run, *measure(run, dataset, earlier), earlier)
    notify_of_verdict(request.suite, summary)
    return summary


def dry_run(request: RunRequest) -> dict[str, Any]:
    """Run the same stages on a session that only counts, and return the estimate."""
    with open_run(replace(request, dry=True)) as run:
        dataset = ingest(run)
        earlier = read_earlier(run, dataset)
        sampled, _, judged = measure(run, dataset, earlier)
        judged, _ = bridge(run, judged, earlier)
        return estimate_cost(run, sampled, judged, dataset.dataset)


def measure(run: Run, dataset: DatasetIndex, earlier: Earlier) -> tuple[Sampled, dict[str, str], Judged]:
    sampled = sample(run, dataset)
    followed = follow(run, sampled.shards)
    retrieved = retrieve(run, followed)
    carried = carry(run, retrieved.shards)
    answered = generate(run, carried.shards)
    keep_measured(run, sampled, retrieved.documents, answered, earlier)
    judged = judge(run, answered)
    return sampled, retrieved.documents, carried.counted_in(judged)


def conclude(
    run: Run, sampled: Sampled, documents: dict[str, str], judged: Judged, earlier: Earlier
) -> Summary:
    try:
        judged, earlier = bridge(run, judged, earlier)
        tables = aggregate(run, sampled, judged.shards, documents)
        compared = compare(run, tables, judged.shards, earlier)
        return publish(run, sampled, judged, compared)
    except BadInput as error:
        # The store was there before the calls were paid for, so the input is not at fault.
        raise Stopped(str(error)) from error
