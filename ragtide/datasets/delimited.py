"""CSV and TSV, with whichever separator the header uses."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from ragtide.datasets import limits
from ragtide.datasets.jsonl import Problems
from ragtide.datasets.source import Source
from ragtide.datasets.table import Header, Rows, find_header, read_table
from ragtide.files import PathLike
from ragtide.language.encoding import TextFile

_DECLARED = re.compile(r'\s*"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
_QUOTE = (
    "a quote is not closed, or text follows the closing quote. "
    'Put the whole cell in quotes, and write each quote inside it as "".'
)


def read_delimited(path: PathLike, text: TextFile, columns: Mapping[str, str], problems: Problems) -> Source:
    number, first = next(((n, line) for n, line in enumerate(text.lines(), 1) if line.strip()), (0, ""))
    declared = _DECLARED.fullmatch(first)
    start = number if declared else 0
    separators = declared[1] if declared else "\t,;|，；" if path.suffix.lower() == ".tsv" else ",\t;|，；"
    headers = {
        separator: header
        for separator in separators
        if (header := find_header(_rows(text, start, separator, Problems(path)), columns))
    }
    separator = max(headers, key=lambda s: _merit(headers[s]), default=separators[0])
    _check(_rows(text, start, separator, problems), headers.get(separator), separator, problems)
    # After a broken row, what follows may be in the wrong columns.
    problems.raise_any()
    if separator not in headers:
        return Source([], [])
    return read_table(path, lambda: _rows(text, start, separator, None), headers[separator], [])


def _merit(header: Header) -> tuple[int, int]:
    return header.fields, len(header.cells) if header.fields or not header.titles else 0


def _rows(text: TextFile, start: int, separator: str, problems: Problems | None) -> Rows:
    """Yield the rows after line `start`. Without `problems`, the text is taken to be checked already."""
    held: list[str] = []

    def lines() -> Iterator[str]:
        for line in islice(text.lines(), start, None):
            held.append(line.removeprefix("\ufeff") + "\n")
            yield held[-1]

    # csv's strict mode refuses a space after a closing quote; its lax mode lets an open one swallow rows.
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *+")[^{re.escape(separator)}\n]*+)'
    sound = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+\n")
    csv.field_size_limit(max(csv.field_size_limit(), limits.CHARACTERS))
    number = start + 1
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " "):
            raw = "".join(held) if problems else ""
            if problems and len(raw) > limits.CHARACTERS:
                problems.add(number, f"{limits.TOO_LONG} A quote may be left open.")
                return
            if problems and '"' in raw and not sound.fullmatch(raw):
                problems.add(number, _QUOTE)
            elif any(cells := [cell.rstrip("\0").strip() for cell in cells]):
                yield number, cells
            number += len(held)
            held.clear()
    except csv.Error:
        if problems:
            problems.add(number, f"{limits.TOO_LONG} A quote may be left open.")


def _check(rows: Rows, header: Header | None, separator: str, problems: Problems) -> None:
    """Refuse ragged rows. Separators at the end of the header alone, or of every row, are harmless."""
    width = len(header.cells) if header else 0
    named = max((place for place, name in enumerate(header.cells, 1) if name), default=0) if header else 0
    lengths, odd, harmless = set(), [], True
    for number, cells in rows:
        if header and header.fields and number > header.number and cells != header.cells:
            lengths.add(len(cells))
            if len(cells) != width:
                odd.append((number, len(cells)))
                harmless = harmless and len(cells) >= named and not any(cells[named:])
    if harmless and len(lengths) == 1:
        return
    for number, length in odd:
        advice = (
            f"Put quotes around each cell that holds {separator!r}."
            if length > width
            else "Add the missing cells, or put quotes around a cell that has several lines."
        )
        problems.add(number, f"the header has {width} cells, but this row has {length}. {advice}")
