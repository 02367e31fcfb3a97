"""Stage 1: the dataset as a checked frame, with an id for every item and conversation."""

import json
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from ragtide.errors import BadInput
from ragtide.formats.dataset import Dataset
from ragtide.metrics.metric import Need
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.tasks.check import check_inputs
from ragtide.tasks.run import Run, stage

_TEXT = pl.String()
_SCHEMA: dict[str, pl.DataType] = {
    "line": pl.Int64(),
    "asked": _TEXT,
    "id": _TEXT,
    "conversation_id": _TEXT,
    "question": _TEXT,
    "references": pl.List(_TEXT),
    "gold_ids": pl.List(_TEXT),
    "category": _TEXT,
    "answerable": pl.Boolean(),
    "answer": _TEXT,
    "contexts": pl.List(pl.Struct({"text": _TEXT, "source": _TEXT, "score": pl.Float64()})),
    "citations": pl.List(pl.Struct({"claim": _TEXT, "text": _TEXT, "rank": pl.Int64(), "source": _TEXT})),
    "tags": _TEXT,
}


@stage
def ingest(run: Run) -> Path:
    path = run.suite.dataset
    sources = cache(partial(_sources, run))
    file = Dataset(path, run.suite.columns, partial(_lone_answer, run), lambda text: text in sources())
    if file.reading:
        notice(said := f"Columns of {path.name}: {file.reading}.")
        if file.renamed:
            run.note(said)
    problems, records = file.problems, _records(file)
    batches = [pl.DataFrame(schema=_SCHEMA)]
    while batch := list(islice(records, 10_000)):
        batches.append(pl.DataFrame(batch, schema=_SCHEMA))
    dataset = _identified(pl.concat(batches))
    repeats = dataset.select("line", "item_id", first=pl.col("line").first().over("item_id"))
    for line, item_id, first in repeats.filter(~pl.col("item_id").is_first_distinct()).iter_rows():
        where = f"{problems.unit} {first}"
        problems.add(line, f'the id "{item_id}" is already on {where}. Give each row its own id.')
    problems.raise_any()
    if dataset.is_empty():
        raise BadInput(f'{path}: there are no questions. Add rows with a "question".')
    check_inputs(run.suite, run.metrics, dataset)
    target = run.attempt.folder / "dataset.parquet"
    dataset.write_parquet(target)
    return target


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


def _records(file: Dataset) -> Iterator[dict[str, Any]]:
    """Each row, with `asked`: a hash of its conversation's questions so far."""
    so_far: dict[str, str] = {}
    turns: dict[str, int] = {}
    last_line, asked = 0, ""
    for line, row in file.rows():
        before = asked if line == last_line else so_far.get(row.conversation_id or "", "")
        # A spreadsheet loses the spaces around a question, which must not give it another id.
        last_line, asked = line, digest(before, row.question.strip().replace("\r\n", "\n"))[:16]
        if row.conversation_id:
            if (turn := row.tags.get("turn", "")[:9]).isdecimal():
                if int(turn) < turns.get(row.conversation_id, 0):
                    file.problems.add(line, f"turn {turn} comes after a later one. Sort the rows by turn.")
                turns[row.conversation_id] = int(turn)
            so_far[row.conversation_id] = asked
        yield {
            **{name: getattr(row, name) for name in row.__slots__},
            "line": line,
            "asked": asked,
            "contexts": row.contexts
            and [{"text": c.text, "source": c.source, "score": c.score} for c in row.contexts],
            "citations": [{name: getattr(c, name) for name in c.__slots__} for c in row.citations],
            "tags": json.dumps(row.tags),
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
