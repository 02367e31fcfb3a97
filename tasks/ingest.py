"""Stage 1: the dataset, checked, with an id for every item and conversation."""

from collections.abc import Collection
from functools import cache, partial

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.index import DatasetIndex, build_index
from ragtide.errors import BadInput
from ragtide.language.translation import stored
from ragtide.metrics.base import Need
from ragtide.progress import notice
from ragtide.run.context import Run
from ragtide.run.inputs import Inputs
from ragtide.suite.reading import window_start
from ragtide.tasks.stage import stage


@stage
def ingest(run: Run, tags: Collection[str] = ()) -> DatasetIndex:
    suite, sources = run.suite, cache(partial(_sources, run))
    scratch, lone_answer = run.attempt.scratch / "dataset", partial(_lone_answer, run)
    dataset = Dataset(
        suite.dataset, scratch, suite.columns, suite.read, lone_answer, lambda s: s in sources()
    )
    # A run that is continued keeps the window that it began with.
    start = window_start(suite.read.since, run.attempt.state.answers_since) if suite.read.since else None
    try:
        found = build_index(dataset, tags, suite.sample.by, start)
    finally:
        if reading := dataset.describe():
            notice(f"Columns of {suite.dataset.name}: {reading}.")
    if dataset.remarks or dataset.fields.reading.renamed:
        run.attempt.note(stored("Columns of {file}: {columns}.", file=suite.dataset.name, columns=reading))
    try:
        Inputs(suite, run.metrics).check(found)
    except BadInput as error:
        raise dataset.advised(error) from None
    return found


def _lone_answer(run: Run, fields: Collection[str]) -> str | None:
    """Return why a lone answer column may be the reference, or None if it must be the system's answer."""
    suite = run.suite
    readers = [metric for metric in run.metrics if metric.reads("reference")]
    if readers and suite.generator:
        return f'The [generator] writes its own answers, and "{readers[0].name}" reads a reference.'

    def has(need: Need) -> bool:
        field = "contexts" if need in ("sources", "citations") else need
        return need == "answer" or field in fields or suite.supplies(field)

    for metric in readers:
        if metric.lacks(has):
            return f'Without it no row has a reference, which "{metric.name}" needs.'
    return None


def _sources(run: Run) -> set[str]:
    """Return the folder's sources, so that a gold id with a comma in it is not taken for two."""
    return {document.source for document in run.folder.read()[0]} if run.folder else set()
