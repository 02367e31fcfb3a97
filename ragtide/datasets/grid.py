"""A grid of cells as a table: its header, its empty columns, and the notes under it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import polars as pl

from ragtide.datasets import limits
from ragtide.datasets.headers import recognised
from ragtide.datasets.jsonl import Problems
from ragtide.datasets.source import LINE, File, Table
from ragtide.errors import BadInput


class Cells(NamedTuple):
    """A row that is not empty. Its cells have no spaces around them."""

    number: int
    cells: Sequence[str]
    after_gap: bool = False


_SEARCHED = 50
_TOTAL = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|average|avg|mean|median|overall|count|[合总總小][计計]|平均[值分]?)"
    r"(?: \w+)?\W*",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(?:notes?|sources?|[备備附]?[注註]|[说說]明|(?:[资資]料|[数數][据據])?[来來]源)"
    r"\s*[:：]|[*※#]",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[\W\d_]*")


class Header(NamedTuple):
    fields: int
    """Counts the fields that it names. It is 0 if there is no question column."""
    number: int
    cells: Sequence[str]
    titles: int
    """Counts the rows above it."""


def find_header(rows: Iterable[Cells], columns: Mapping[str, str]) -> Header | None:
    """Return the first row that names the question and another field, else the first of the widest."""
    best, widest = None, 0
    for titles, (number, cells, _) in enumerate(islice(rows, _SEARCHED)):
        fields, width = recognised(cells[: limits.COLUMNS], columns), sum(map(bool, cells))
        header = Header(fields, number, cells, titles)
        if fields > 1:
            return header
        # Under a row as wide as its own, a cell that says "query" is data.
        if (width > widest and (fields or not (best and best.fields))) or (
            fields and widest == 1 and not (best and best.fields)
        ):
            best = header
        widest = max(widest, width)
    return best


def body(file: File, rows: Iterable[Cells], header: Header) -> Iterator[Cells]:
    """Yield the rows under the header, without its repeats and without the totals and notes at the end."""
    held: list[Cells] = []
    has_rows, is_apart, fewest = False, False, limits.COLUMNS
    for row in rows:
        if row.number <= header.number or row.cells == header.cells:
            continue
        first, *rest = filter(None, row.cells)
        is_apart = row.after_gap or (is_apart and bool(held))
        is_total = _TOTAL.fullmatch(first) and rest and all(map(_FIGURE.fullmatch, rest))
        # A lone cell is a note only where every row has more, and a question may well stand alone.
        is_note = not rest and fewest > 1 and (is_apart or _NOTE.match(first))
        if has_rows and (is_total or is_note) and first[-1] not in "?？":
            held.append(row)
        else:
            yield from [*held, row]
            held, has_rows, fewest = [], True, min(fewest, 1 + len(rest))
    if held:
        numbers = ", ".join(str(row.number) for row in held)
        file.remarks.append(f"left out as totals or notes: row{'s' * (len(held) > 1)} {numbers}")


def frames_of(rows: Iterable[Cells], width: int) -> Iterator[pl.DataFrame]:
    """Yield the rows as frames whose columns are named by their place."""
    rows = iter(rows)
    while batch := list(islice(rows, 2000)):
        columns = islice(zip_longest(*(row.cells for row in batch)), width)
        cells = {str(place): pl.Series(values, dtype=pl.String) for place, values in enumerate(columns)}
        yield pl.DataFrame({LINE: [row.number for row in batch]} | cells)


def grid_table(file: File, header: Header, frames: Iterable[pl.DataFrame], problems: Problems) -> Table:
    """Give the frames' columns the header's names."""
    limits.check_limit(file.path, len(header.cells), limits.COLUMNS, "columns")
    if header.titles:
        file.remarks.append(f"the header is row {header.number}")
    names: dict[str, str] = {}
    for place, name in enumerate(header.cells, start=1):
        names[f"{name} in column {place}" if name in names else name or f"column {place}"] = name

    def named() -> Iterator[pl.DataFrame]:
        filled = set[str]()
        for frame in frames:
            frame.columns = [LINE, *names][: frame.width]
            filled.update(
                name for name in frame.columns[1:] if name not in filled and (frame[name] != "").any()
            )
            yield frame
        # A column that nobody filled in is a missing input, not a system that returned nothing.
        table.renamed = dict.fromkeys(names.keys() - filled)
        for name, given in names.items():
            if given and name != given and name in filled:
                if given not in filled:
                    table.renamed[name] = given
                    filled.add(given)
                elif recognised(["question", given], {}) > 1 or recognised([given], {}):
                    raise BadInput(f'{problems.path}: two columns are named "{given}". Rename or remove one.')
        kept = (name for name, given in names.items() if name == given or name not in table.renamed)
        table.column_sets[tuple(kept)] = None

    table = Table(problems, named(), typed=False)
    return table
