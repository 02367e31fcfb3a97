"""The main job: from a suite to a committed run."""

from pathlib import Path
from typing import Any

from ragtide.errors import BadInput, Stopped
from ragtide.files import Place, named
from ragtide.flows.server import FlowWithServer
from ragtide.suite.loading import is_suite_file, load_suite
from ragtide.suite.suite import Suite
from ragtide.tasks.aggregate import aggregate
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.compare import compare
from ragtide.tasks.generate import generate
from ragtide.tasks.ingest import ingest
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.notify import notify_of_verdict, notifying_of_errors, webhook_url
from ragtide.tasks.publish import publish
from ragtide.tasks.retrieve import retrieve
from ragtide.tasks.run import Occasion, Run, open_run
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
    # Without a suite file, the metrics and the judge are the suite, and no departure from it.
    changes = [
        key
        for key in settings or {}
        if key != "note" and (is_suite_file(path) or ("." in key and key != "judge.model"))
    ]
    with notifying_of_errors(path):
        return run_suite(
            path, load_suite(path, settings, store), Occasion(trial=bool(changes or limit)), limit, fresh
        )


def run_suite(
    path: Place, suite: Suite, occasion: Occasion, limit: int | None = None, fresh: bool = False
) -> dict[str, Any]:
    if suite.notify:
        webhook_url(suite.notify)
    with open_run(path, suite, limit, fresh, occasion) as run:
        summary = run_stages(run, ingest(run))
    notify_of_verdict(suite, summary)
    return summary


def run_stages(run: Run, dataset: Path) -> dict[str, Any]:
    items, drawn = sample(run, dataset)
    retrieved = retrieve(run, items, drawn)
    retrieved, answers = generate(run, items, drawn, retrieved)
    return conclude(run, items, retrieved, answers, judge(run, items, retrieved, answers))


def conclude(run: Run, items: Path, retrieved: Retrieved, answers: Path, judged: Judged) -> dict[str, Any]:
    estimates, stages = aggregate(run, items, retrieved, answers, judged.scores)
    tables = [items, *retrieved, answers, judged.scores, estimates, stages]
    try:
        return publish(run, tables, judged, compare(run, tables))
    except BadInput as error:
        # The store was there before the calls were paid for, so the input is not at fault.
        raise Stopped(str(error)) from error
