"""The main job: from a suite to a committed run."""

from pathlib import Path
from typing import Any

from ragtide.files import named
from ragtide.flows.server import FlowWithServer
from ragtide.suite.loading import load_suite
from ragtide.tasks.aggregate import aggregate
from ragtide.tasks.generate import generate
from ragtide.tasks.ingest import ingest
from ragtide.tasks.judge import judge
from ragtide.tasks.publish import publish
from ragtide.tasks.retrieve import retrieve
from ragtide.tasks.run import Run, open_run
from ragtide.tasks.sample import sample


@FlowWithServer
def evaluate(
    suite: str | Path,
    settings: dict[str, Any] | None = None,
    store: str | Path | None = None,
    limit: int | None = None,
    fresh: bool = False,
) -> dict[str, Any]:
    """Evaluate a suite file or a dataset, and return the summary that `ragtide run --json` prints.

    `settings` overrides the suite, as in `{"judge.model": "local"}`. `limit` draws at most that many
    conversations, and `fresh` reuses no verdict of an earlier run.
    """
    path = named(suite)
    with open_run(path, load_suite(path, settings, store), limit, fresh) as run:
        return run_stages(run, ingest(run))


def run_stages(run: Run, dataset: Path) -> dict[str, Any]:
    items, drawn = sample(run, dataset)
    retrieved = retrieve(run, items, drawn)
    retrieved, answers = generate(run, items, drawn, retrieved)
    judged = judge(run, items, retrieved, answers)
    estimates, stages = aggregate(run, items, retrieved, answers, judged.scores)
    return publish(run, items, retrieved, answers, judged, estimates, stages)
