"""The main job: from a suite to a committed run."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ragtide.errors import BadInput, Stopped
from ragtide.files import PathLike, as_typed
from ragtide.run.cluster import check_cluster
from ragtide.run.context import Run, Trigger, open_run
from ragtide.run.earlier import Earlier, read_earlier
from ragtide.run.shards import Shards
from ragtide.serving.notifications import notify_of_verdict, notifying_of_errors, webhook_url
from ragtide.suite.loading import is_suite_file, load_suite
from ragtide.suite.suite import Suite
from ragtide.tasks.aggregate import aggregate
from ragtide.tasks.compare import compare
from ragtide.tasks.generate import generate
from ragtide.tasks.ingest import Ingested, ingest
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.publish import publish
from ragtide.tasks.retrieve import retrieve
from ragtide.tasks.sample import sample


def run_file(
    suite: str | Path,
    settings: dict[str, Any] | None,
    store: str | Path | None,
    limit: int | None,
    fresh: bool,
    trial: bool = False,
    baseline: str | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    path = as_typed(suite)
    # Without a suite file, the metrics and the judge are the suite, and no departure from it.
    changes = [
        key
        for key in settings or {}
        if key != "note" and (is_suite_file(path) or ("." in key and key != "judge.model"))
    ]
    departs = bool(changes or limit or baseline is not None)
    occasion = Trigger(trial=trial or departs, silent=trial, baseline=baseline, resume=resume)
    with nullcontext() if trial else notifying_of_errors(path):
        return run_suite(path, load_suite(path, settings, store), occasion, limit, fresh)


def run_suite(
    path: PathLike, suite: Suite, occasion: Trigger, limit: int | None = None, fresh: bool = False
) -> dict[str, Any]:
    if occasion.silent:
        suite = suite.model_copy(update={"notify": None})
    if suite.notify:
        webhook_url(suite.notify)
    check_cluster(suite)
    with open_run(path, suite, limit, fresh, occasion) as run:
        dataset = ingest(run)
        summary = run_stages(run, dataset, read_earlier(run, dataset))
    notify_of_verdict(suite, summary)
    return summary


def run_stages(run: Run, dataset: Ingested, earlier: Earlier) -> dict[str, Any]:
    shards = sample(run, dataset)
    shards = retrieve(run, shards)
    shards = generate(run, shards)
    return conclude(run, shards, judge(run, shards), earlier)


def conclude(run: Run, shards: Shards, judged: Judged, earlier: Earlier) -> dict[str, Any]:
    try:
        return publish(run, judged, compare(run, aggregate(run, shards), earlier))
    except BadInput as error:
        # The store was there before the calls were paid for, so the input is not at fault.
        raise Stopped(str(error)) from error
