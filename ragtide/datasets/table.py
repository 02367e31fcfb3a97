"""Rows of cells as records: finding the header, and what an empty cell means."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ragtide.datasets import limits
from ragtide.datasets.headers import recognised
from ragtide.datasets.source import Record, Source
from ragtide.errors import BadInput
from ragtide.files import PathLike

Rows = Iterable[tuple[int, Sequence[str]]]
"""These are the rows that are not empty, each with its number. Cells have no spaces around them."""

_SEARCHED = 50


class Header(NamedTuple):
    fields: int
    """Counts the fields that it names. It is 0 if there is no question column."""
    number: int
    cells: Sequence[str]
    titles: int
    """Counts the rows above it."""


def find_header(rows: Rows, columns: Mapping[str, str]) -> Header | None:
    """Return the first row that names the question and another field, else the first of the widest."""
    best, widest = None, 0
    for titles, (number, cells) in enumerate(islice(rows, _SEARCHED)):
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


def read_table(path: PathLike, rows: Callable[[], Rows], header: Header, remarks: list[str]) -> Source:
    def body() -> Rows:
        # Files that were joined repeat their header.
        return (row for row in rows() if row[0] > header.number and row[1] != header.cells)

    limits.check_limit(path, len(header.cells), limits.COLUMNS, "columns")
    empty = set(range(len(header.cells)))
    for _, cells in body():
        if not (empty := {place for place in empty if place >= len(cells) or not cells[place]}):
            break
    places: dict[str, int] = {}
    for place, name in enumerate(header.cells):
        if place in empty and (not name or name in places):
            continue
        if name in places and places[name] not in empty:
            if recognised(["question", name], {}) > 1 or recognised([name], {}):
                raise BadInput(f'{path}: two columns are named "{name}". Rename or remove one.')
            name = f"{name} in column {place + 1}"
        places[name or f"column {place + 1}"] = place
    # A column that nobody filled in is a missing input, not a system that returned nothing.
    filled = [(name, place) for name, place in places.items() if place not in empty]

    def records() -> Iterator[tuple[int, Record]]:
        for number, cells in body():
            yield number, {name: cells[place] for name, place in filled if place < len(cells)}

    if header.titles:
        remarks = [*remarks, f"the header is row {header.number}"]
    return Source([list(places)], records(), typed=False, remarks=remarks)
