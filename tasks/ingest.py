"""Stage 1: the dataset, checked, with an id for every item and conversation."""

from collections.abc import Collection
from functools import cache, partial

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.index import DatasetIndex, build_index
from ragtide.errors import BadInput
from ragtide.metrics.base import Need
from ragtide.progress import notice
from ragtide.run.context import Run
from ragtide.run.inputs import Inputs
from ragtide.tasks.stage import stage


@stage
def ingest(run: Run, tags: Collection[str] = ()) -> DatasetIndex:
    path, sources = run.suite.dataset, cache(partial(_sources, run))
    file = Dataset(path, run.suite.columns, partial(_lone_answer, run), lambda text: text in sources())
    if file.reading:
        notice(said := f"Columns of {path.name}: {file.reading}.")
        if file.renamed:
            run.attempt.note(said)
    inputs, texts = Inputs(run.suite, run.metrics), run.attempt.scratch / "texts"
    index = build_index(file, texts, tags, run.suite.sample.by, inputs.add)
    if index.is_empty():
        raise BadInput(f'{path}: there are no questions. Add rows with a "question".')
    inputs.check()
    return DatasetIndex(index, texts, {tag.casefold() for tag in inputs.tags})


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
