"""CSV and TSV, with whichever separator the header uses."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import polars as pl

from ragtide.datasets import limits
from ragtide.datasets.grid import Cells, Header, body, find_header, frames_of, grid_table
from ragtide.datasets.jsonl import Problems
from ragtide.datasets.source import FORMATS, LINE, File, Table

_DECLARED = re.compile(r'[\s,;]*?"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_QUOTE = (
    "a quote is not closed, or text follows the closing quote. "
    'Put the whole cell in quotes, and write each quote inside it as "".'
)


def read_delimited(file: File) -> Iterator[Table]:
    blocks = file.blocks()
    head, separator, header = layout(file, blocks)
    problems = Problems(file.path)
    if header:
        frames = _frames(file, chain([head], blocks), separator, header, problems)
        yield grid_table(file, header, frames, problems)
    else:
        deque(_rows([head], 1, separator, problems), maxlen=0)
        problems.raise_any()


def layout(file: File, blocks: Iterator[str]) -> tuple[str, str, Header | None]:
    """Read the first blocks, and return their text, the separator and the header."""
    head = "".join(islice(blocks, 2))
    declared = _DECLARED.match(head)
    head = "\n" * declared[0].count("\n") + head[declared.end() :] if declared else head
    usual = "\t,;|，；" if ".tsv" in file.path.name.lower() else ",\t;|，；"
    headers = {
        separator: header
        for separator in (declared[1] if declared else usual)
        if (header := find_header(_rows([head], 1, separator, Problems(file.path)), file.columns))
    }
    separator = max(headers, key=lambda separator: _merit(headers[separator]), default=",")
    return head, separator, headers.get(separator)


def _merit(header: Header) -> tuple[int, int]:
    return header.fields, len(header.cells) if header.fields or not header.titles else 0


def _frames(
    file: File, blocks: Iterator[str], separator: str, header: Header, problems: Problems
) -> Iterator[pl.DataFrame]:
    """Let polars read the blocks that keep strictly to RFC 4180, and the csv module the rest.

    polars is ten times as fast, but pads short rows and cannot name a line. The last blocks may hold notes.
    """
    width, number, text, ahead = len(header.cells), 1, next(blocks), list(islice(blocks, 2))
    odd = r"\x00\x1c-\x1f\ufeff"
    cell = rf'(?:"(?:[^"{odd}]|"")*"|[^"\n{odd}{re.escape(separator)}]*)'
    strict = rf"\A(?:{cell}(?:{re.escape(separator)}{cell}){{{width - 1}}}\n)*\z"
    while len(ahead) == 2 and header.number == 1 and 1 < width <= 200 and separator.isascii():
        data, end = text.encode(), len(text)
        # The block may end inside a quoted cell.
        quotes = data.count(b'"')
        while quotes % 2:
            start = text.rfind("\n", 0, end - 1) + 1
            quotes, end = quotes - text.count('"', start, end), start
        if not 0 < end <= limits.CHARACTERS or not pl.Series([text[:end]]).str.contains(strict).item():
            break
        data = data[: len(data) - len(text[end:].encode())]
        schema = {str(place): pl.String for place in range(width)}
        frame = pl.read_csv(data, has_header=False, separator=separator, schema=schema).fill_null("")
        spans = pl.repeat(1, frame.height, eager=True)
        if data.count(b"\n") > frame.height:
            spans += frame.select(
                pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
            ).to_series()
        frame = frame.select(
            (spans.cum_sum() - spans).cast(pl.Int64).alias(LINE) + number, pl.all().str.strip_chars()
        )
        # Files that were joined repeat their header.
        if (frame["0"] == header.cells[0]).any():
            frame = frame.filter(
                pl.any_horizontal(pl.col(str(at)) != name for at, name in enumerate(header.cells))
            )
        yield frame
        number, text = number + int(spans.sum()), text[end:] + ahead.pop(0)
        ahead += islice(blocks, 1)
    rows = body(file, _rows(chain([text], ahead, blocks), number, separator, problems), header)
    yield from frames_of(_even(rows, header, separator, problems), width)
    # After a broken row, what follows may be in the wrong columns.
    problems.raise_any()


def _rows(blocks: Iterable[str], number: int, separator: str, problems: Problems) -> Iterator[Cells]:
    """Yield the rows of a text whose first line has this number."""
    held: list[str] = []

    def lines() -> Iterator[str]:
        for block in blocks:
            for line in block.split("\n")[:-1]:
                held.append(line.removeprefix("\ufeff") + "\n")
                yield held[-1]

    # csv's strict mode refuses a space after a closing quote; its lax mode lets an open one swallow rows.
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *+")[^{re.escape(separator)}\n]*+)'
    sound = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+\n")
    csv.field_size_limit(max(csv.field_size_limit(), limits.CHARACTERS))
    after_gap = False
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " "):
            if len(raw := "".join(held)) > limits.CHARACTERS:
                raise csv.Error
            if '"' in raw and not sound.fullmatch(raw):
                problems.add(number, _QUOTE)
            elif any(cells := [cell.rstrip("\0").strip() for cell in cells]):
                yield Cells(number, cells, after_gap)
            number, after_gap = number + len(held), not any(cells)
            held.clear()
    except csv.Error:
        problems.add(number, f"{limits.TOO_LONG} A quote may be left open.")


def _even(rows: Iterable[Cells], header: Header, separator: str, problems: Problems) -> Iterator[Cells]:
    """Refuse ragged rows. Separators at the end of the header alone, or of every row, are harmless."""
    width = len(header.cells)
    named = max(place for place, name in enumerate(header.cells, 1) if name)
    lengths, odd, harmless = set(), [], True
    for row in rows:
        lengths.add(len(row.cells))
        if header.fields and len(row.cells) != width:
            odd.append((row.number, len(row.cells)))
            harmless = harmless and len(row.cells) >= named and not any(row.cells[named:])
        yield row
    if harmless and len(lengths) == 1:
        return
    for number, length in odd:
        advice = (
            f"Put quotes around each cell that holds {separator!r}."
            if length > width
            else "Add the missing cells, or put quotes around a cell that has several lines."
        )
        problems.add(number, f"the header has {width} cells, but this row has {length}. {advice}")


for _suffix in ("csv", "tsv"):
    FORMATS.add(_suffix, read_delimited)
