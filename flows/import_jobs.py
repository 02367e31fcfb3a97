"""Importing the output of past Bedrock jobs into the history as runs."""

from datetime import UTC, datetime

from ragtide.errors import BadInput
from ragtide.files import PathLike, file_hash, files_under, io_errors
from ragtide.flows.evaluate import conclude
from ragtide.history.store import Store
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.report.summary import summarize
from ragtide.report.types import Summary
from ragtide.run.context import open_run
from ragtide.run.earlier import Earlier
from ragtide.run.request import RunRequest, Trigger
from ragtide.suite.loading import load_suite
from ragtide.tasks.copy_scores import copy_scores, imported_metrics
from ragtide.tasks.ingest import ingest
from ragtide.tasks.sample import sample


def import_jobs(output: PathLike, store: Store, suite: str, at: datetime | None) -> list[Summary]:
    found = [path for path, _ in files_under(output).values()]
    files = [path for path in found if path == output or path.name.endswith("_output.jsonl")]
    if not files:
        raise BadInput(f"{output}: there is no file ending in _output.jsonl here. Name a job's output.")
    return [_import(path, store, suite, at) for path in files]


def _import(path: PathLike, store: Store, name: str, at: datetime | None) -> Summary:
    # The same file always lands on the same run, so importing a folder again adds only what is new.
    run_id = digest(name, file_hash(path))[:12]
    if store.is_committed(run_id):
        notice(f"{path} was imported before.")
        return summarize(store, run_id)
    with io_errors(path):
        time = at or datetime.fromtimestamp(path.stat().st_mtime, UTC)
    metrics = imported_metrics(path)
    settings = {"name": name, "metrics": [metric.name for metric in metrics], "sample.size": "all"}
    suite = load_suite(path, settings, str(store.root))
    trigger = Trigger("import", run_id, ended_at=time if time.tzinfo else time.replace(tzinfo=UTC))
    with open_run(RunRequest(suite, None, trigger, fresh=True, trial=True), metrics) as run:
        sampled = sample(run, ingest(run))
        return conclude(run, sampled, {}, copy_scores(run, sampled), Earlier())
