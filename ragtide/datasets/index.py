"""A dataset as an index of its rows, with the texts on disk, so that a large one can be sampled."""

import hashlib
import marshal
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.rows import DatasetRow
from ragtide.language.words import length
from ragtide.records import Row

_INDEX: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("line", "start", "size", "words"), pl.Int64),
    **dict.fromkeys(("asked", "id", "conversation_id", "category"), pl.String),
    **dict.fromkeys(("answerable", "must_pass"), pl.Boolean),
}


@dataclass(frozen=True)
class DatasetIndex:
    """`index` is all that sampling needs, with a column `tag:NAME` for each tag that was asked for."""

    index: pl.DataFrame
    texts: Path
    tags: set[str]
    """These are the names of all the dataset's tags, in lower case."""

    def rows(self, chosen: pl.DataFrame) -> Iterator[Row]:
        """Yield the chosen rows of the index, with their texts."""
        with self.texts.open("rb", buffering=0) as file:
            for row in chosen.iter_rows(named=True):
                file.seek(row["start"])
                yield row | marshal.loads(file.read(row["size"]))


def build_index(
    file: Dataset,
    texts: Path,
    tags: Collection[str],
    by: list[str] | None,
    watch: Callable[[int, DatasetRow], None],
) -> pl.DataFrame:
    """Give every row an id, and write its texts to `texts`.

    `by` names the strata, and `watch` sees each row.
    """
    wanted = sorted({name.casefold() for name in [*tags, *(by or ())]})
    schema = _INDEX | {f"tag:{name}": pl.String for name in wanted}
    batches = [pl.DataFrame(schema=schema)]
    with texts.open("wb", buffering=2**20) as spill:
        entries = _entries(file, watch, spill, wanted, by)
        while batch := list(islice(entries, 4000)):
            batches.append(pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema))
    index = _identified(pl.concat(batches, rechunk=True))
    repeats = index.filter(pl.col("item_id").is_duplicated()).select(
        "line", "item_id", first=pl.col("line").first().over("item_id")
    )
    for line, item_id, first in repeats.filter(~pl.col("item_id").is_first_distinct()).iter_rows():
        where = f"{file.problems.unit} {first}"
        file.problems.add(line, f'the id "{item_id}" is already on {where}. Give each row its own id.')
    file.problems.raise_any()
    return index


def _entries(
    file: Dataset,
    watch: Callable[[int, DatasetRow], None],
    spill: BinaryIO,
    tags: list[str],
    by: list[str] | None,
) -> Iterator[list[Any]]:
    """Yield each row's index entry. Its `asked` is a hash of the conversation's questions so far."""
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
        watch(line, row)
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


def _texts(row: DatasetRow) -> Row:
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
    """Add ids, which come from the user or from the questions, never from a row's place in the file."""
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
