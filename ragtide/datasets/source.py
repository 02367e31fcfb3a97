"""What every kind of file is read into, before its columns have a meaning."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ragtide.datasets.jsonl import Problems

Record = dict[str, Any]
Records = Callable[[Problems | None], Iterable[tuple[int, Record]]]
"""Gives a file's numbered records, as often as it is called. Without `Problems`, only keys matter."""


@dataclass(frozen=True)
class Source:
    column_sets: Collection[Sequence[str]]
    """Lists each set of columns that some record has."""
    records: Iterable[tuple[int, Record]]
    typed: bool = True
    """This is False for CSV and Excel, where a list can only be written as text."""
    remarks: list[str] = field(default_factory=list)
    """These tell the user what was chosen or left out."""


class FailedFormula(str):
    """A cell that shows an error, such as #REF!, or whose result was never saved."""
