"""What every format's reader is given, and the polars frames that it gives back."""

import marshal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa

from ragtide.datasets import limits
from ragtide.datasets.bedrock import unwrapped
from ragtide.datasets.jsonl import Problems
from ragtide.files import PathLike
from ragtide.language.encoding import TextFile, byte_blocks
from ragtide.registry import Registry
from ragtide.suite.reading import Read

Record = dict[str, Any]
LINE = "\0line"
"""This column holds each row's line, row or record number."""
FAILED_FORMULA = "\0#ERROR"
"""This stands for a cell that shows an error, such as #REF!, or whose result was never saved."""
FRAME_BYTES = 8_000_000


@dataclass
class File:
    """One file of a dataset, with the suite's `[read]` and `[columns]`."""

    path: PathLike
    read: Read
    columns: Mapping[str, str]
    remarks: list[str] = field(default_factory=list)
    """These tell the user what was chosen or left out."""

    @cached_property
    def text(self) -> TextFile:
        text = TextFile(self.path, self.read.encoding)
        if text.encoding != "utf-8":
            self.remarks.append(f"the encoding is {text.encoding}")
        return text

    def blocks(self) -> Iterator[str]:
        size = 0
        for block in self.text.blocks():
            limits.check_limit(self.path, size := size + len(block), limits.BYTES, "bytes when unpacked")
            yield block

    def content(self) -> bytearray:
        content = bytearray()
        for block in byte_blocks(self.path):
            content += block
            limits.check_limit(self.path, len(content), limits.BYTES, "bytes when unpacked")
        return content


@dataclass
class Table:
    """The rows of one file or sheet. `column_sets` and `renamed` are complete once `frames` is used up."""

    problems: Problems
    frames: Iterable[pl.DataFrame] = ()
    column_sets: dict[tuple[str, ...], None] = field(default_factory=dict)
    """This holds each set of columns that some row has."""
    renamed: dict[str, str | None] = field(default_factory=dict)
    """This gives some of the frames' columns their true name, or None if they count as missing."""
    typed: bool = True
    """This is False for CSV and Excel, where a list can only be written as text."""
    sheet: str | None = None
    """This is set if the workbook has questions on several sheets."""


FORMATS = Registry[Callable[[File], Iterable[Table]]]("ragtide.datasets.formats")
"""The readers are named by suffix, without the dot."""


def table_of(records: Iterable[tuple[int, Record]], problems: Problems, per_frame: int = 2000) -> Table:
    """Return numbered records as a table. Their values are as in JSON, but numbers are texts."""

    def frames() -> Iterator[pl.DataFrame]:
        lines, batch = [], []
        for line, record in records:
            lines.append(line)
            batch.append(unwrapped(record))
            if len(batch) == per_frame:
                yield frame(lines, batch)
                lines, batch = [], []
        if batch:
            yield frame(lines, batch)

    def frame(lines: list[int], batch: list[Record]) -> pl.DataFrame:
        shapes = dict.fromkeys(map(tuple, filter(is_filled, batch)))
        table.column_sets |= shapes
        names = dict.fromkeys(name for shape in shapes for name in shape)
        limits.check_limit(problems.path, len(names), limits.COLUMNS, "columns")
        return pl.DataFrame({LINE: lines} | {name: column([r.get(name) for r in batch]) for name in names})

    table = Table(problems, frames())
    return table


def column(values: Sequence[Any]) -> pl.Series:
    """Return values as a column of texts, or of lists of texts. Anything else is marshalled."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds == {list} and {type(entry) for value in values if value for entry in value} <= {str}:
        return pl.Series(pa.array(values, pa.large_list(pa.large_string())))
    return pl.Series([None if value is None else marshal.dumps(value) for value in values], dtype=pl.Binary)


def value_of(cell: Any) -> Any:
    """Return the value that `column` was given for this cell."""
    return marshal.loads(cell) if type(cell) is bytes else cell


def is_filled(record: Record) -> bool:
    for value in record.values():
        if value.strip() if isinstance(value, str) else value not in (None, []):
            return True
    return "conversationTurns" in record
