"""Stage 1: the dataset, checked, with an id for every item and conversation."""

import hashlib
import marshal
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from ragtide.datasets import rows
from ragtide.datasets.dataset import Dataset
from ragtide.errors import BadInput
from ragtide.language.words import length
from ragtide.metrics.base import Need
from ragtide.progress import notice
from ragtide.records import Row
from ragtide.run.context import Run, stage
from ragtide.run.inputs import Inputs

_INDEX: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("line", "start", "size", "words"), pl.Int64),
    **dict.fromkeys(("asked", "id", "conversation_id", "category"), pl.String),
    **dict.fromkeys(("answerable", "must_pass"), pl.Boolean),
}


class Ingested:
    """The index is all that sampling needs. The texts lie on disk, and only the drawn ones are read again.

    The index has a column `tag:NAME` for each tag that was asked for.
    """

    def __init__(self, index: pl.DataFrame, texts: Path, tags: set[str]) -> None:
        self.index, self.texts, self.tags = index, texts, tags

    def rows(self, chosen: pl.DataFrame) -> Iterator[Row]:
        """Rows of the index, with their texts."""
        with self.texts.open("rb", buffering=0) as file:
            for row in chosen.iter_rows(named=True):
                file.seek(row["start"])
                yield row | marshal.loads(file.read(row["size"]))


@stage
def ingest(run: Run, tags: Collection[str] = ()) -> Ingested:
    path = run.suite.dataset
    sources = cache(partial(_sources, run))
    file = Dataset(path, run.suite.columns, partial(_lone_answer, run), lambda text: text in sources())
    if file.reading:
        notice(said := f"Columns of {path.name}: {file.reading}.")
        if file.renamed:
            run.note(said)
    problems, inputs, texts = file.problems, Inputs(run.suite, run.metrics), run.attempt.scratch / "texts"
    by = run.suite.sample.by
    wanted = sorted({name.casefold() for name in [*tags, *(by or ())]})
    schema = _INDEX | {f"tag:{name}": pl.String for name in wanted}
    batches = [pl.DataFrame(schema=schema)]
    with texts.open("wb", buffering=2**20) as spill:
        entries = _entries(file, inputs, spill, wanted, by)
        while batch := list(islice(entries, 4000)):
            batches.append(pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema))
    dataset = _identified(pl.concat(batches, rechunk=True))
    repeats = dataset.filter(pl.col("item_id").is_duplicated()).select(
        "line", "item_id", first=pl.col("line").first().over("item_id")
    )
    for line, item_id, first in repeats.filter(~pl.col("item_id").is_first_distinct()).iter_rows():
        where = f"{problems.unit} {first}"
        problems.add(line, f'the id "{item_id}" is already on {where}. Give each row its own id.')
    problems.raise_any()
    if dataset.is_empty():
        raise BadInput(f'{path}: there are no questions. Add rows with a "question".')
    inputs.check()
    return Ingested(dataset, texts, {tag.casefold() for tag in inputs.tags})


def _lone_answer(run: Run, fields: Collection[str]) -> str | None:
    """Why a lone answer column may be the reference; None where it can only be the system's answer."""
    suite = run.suite
    readers = [metric for metric in run.metrics if metric.reads("reference")]
    if readers and suite.generator:
        return f'The [generator] writes its own answers, and "{readers[0].name}" reads a reference.'

    def has(need: Need) -> bool:
        if need in ("contexts", "sources", "citations"):
            return "contexts" in fields or suite.retriever is not None
        return need == "answer" or need in fields

    for metric in readers:
        if metric.lacks(has):
            return f'Without it no row has a reference, which "{metric.name}" needs.'
    return None


def _sources(run: Run) -> set[str]:
    """The folder's sources, so that a gold id with a comma in it is not taken for two."""
    return {document.source for document in run.folder.read()[0]} if run.folder else set()


def _entries(
    file: Dataset, inputs: Inputs, spill: BinaryIO, tags: list[str], by: list[str] | None
) -> Iterator[list[Any]]:
    """Each row's entry in the index, with `asked`: a hash of its conversation's questions so far."""
    so_far: dict[str, str] = {}
    turns: dict[str, int] = {}
    last_line, asked, start = 0, "", 0
    for line, row in file.rows():
        before = asked if line == last_line else so_far.get(row.conversation_id or "", "")
        # A spreadsheet loses the spaces around a question, which must not give it another id.
        question = row.question.strip().replace("\r\n", "\n")
        last_line, asked = line, hashlib.sha256(f"{before}:{question}".encode()).hexdigest()[:16]
        if row.conversation_id:
            if (turn := row.tags.get("turn", "")[:9]).isdecimal():
                if int(turn) < turns.get(row.conversation_id, 0):
                    file.problems.add(line, f"turn {turn} comes after a later one. Sort the rows by turn.")
                turns[row.conversation_id] = int(turn)
            so_far[row.conversation_id] = asked
        inputs.add(line, row)
        size = spill.write(marshal.dumps(_texts(row)))
        words = (
            length(row.question) if (not row.category if by is None else "question_length" in by) else None
        )
        entry = [line, start, size, words, asked, row.id, row.conversation_id, row.category]
        entry += [row.answerable, row.must_pass]
        if tags:
            given = {name.strip().casefold(): text.strip() or None for name, text in row.tags.items()}
            entry += map(given.get, tags)
        yield entry
        start += size


def _texts(row: rows.DatasetRow) -> Row:
    return {
        "question": row.question,
        "reference": row.references,
        "gold_ids": row.gold_ids,
        "answer": row.answer,
        "contexts": row.contexts
        and [{"text": c.text, "source": c.source, "score": c.score} for c in row.contexts],
        "citations": row.citations
        and [{name: getattr(c, name) for name in c.__slots__} for c in row.citations],
        "tags": row.tags,
    }


def _identified(dataset: pl.DataFrame) -> pl.DataFrame:
    """Ids come from the user or from the questions, never from a row's place in the file."""
    occurrence = pl.int_range(pl.len()).over("asked", pl.col("id").is_null())
    last = pl.col("item_id").last().over("line")
    # A lone item "7" must not join the conversation that the user called "7".
    taken = last.is_in(pl.col("conversation_id").drop_nulls().implode())
    return (
        dataset.with_columns(item_id=pl.coalesce("id", pl.format("{}-{}", "asked", occurrence)))
        .with_columns(
            conversation_id=pl.coalesce(
                "conversation_id", pl.when(taken).then("item:" + last).otherwise(last)
            )
        )
        .with_columns(turn=pl.int_range(1, pl.len() + 1).over("conversation_id"))
        .drop("id", "asked")
    )
