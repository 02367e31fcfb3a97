"""Taking the columns of `read.drop` out of each frame, before anything is written."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import polars as pl

from ragtide.datasets.advice import choose
from ragtide.datasets.cells import structure
from ragtide.datasets.headers import plain
from ragtide.datasets.source import LINE, column, value_of


class Dropper:
    """A name is that of a column, or a dotted path into one, which passes through lists.

    A dot in a column's or a field's own name is a step too, since logs are often flattened in part.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._paths = {name: _steps(name) for name in names}
        self._used: set[str] = set()
        self._seen: set[str] = set()

    def kept(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name == LINE or not self._drops(_steps(name))]

    def frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._paths:
            return frame
        columns = {name: frame[name] for name in self.kept(frame.columns)}
        self._seen.update(columns)
        for name, cells in columns.items():
            if name != LINE and self._below(path := _steps(name)):
                columns[name] = column([self._without(value_of(cell), path) for cell in cells.to_list()])
        return pl.DataFrame(columns)

    def check(self, path: object) -> None:
        """Refuse a name that matched nothing, since a slip would store what was meant to be left out."""
        for name in (name for name in self._paths if name not in self._used):
            choices = (
                {"read.drop": [near if given == name else given for given in self._paths]}
                for near in get_close_matches(name, self._seen - {LINE}, n=1)
            )
            raise choose(
                f'{path}: no row has "{name}" to drop. Name a nested field as in "user.email"', *choices
            )

    def _drops(self, path: tuple[str, ...]) -> bool:
        found = {
            name
            for name, steps in self._paths.items()
            if path[: len(steps)] == steps or "".join(path) == "".join(steps)
        }
        self._used |= found
        return bool(found)

    def _below(self, path: tuple[str, ...]) -> list[str]:
        """Return the names of the fields that are to be dropped from inside this one."""
        return [steps[-1] for steps in self._paths.values() if steps[: len(path)] == path]

    def _without(self, value: Any, path: tuple[str, ...]) -> Any:
        if not (below := self._below(path)):
            return value
        if isinstance(value, list):
            return [self._without(entry, path) for entry in value]
        if isinstance(value, dict):
            paths = {key: path + _steps(key) for key in value}
            return {key: self._without(value[key], at) for key, at in paths.items() if not self._drops(at)}
        if not isinstance(value, str):
            return value
        if not isinstance(inner := structure(value), str):
            return json.dumps(self._without(inner, path), ensure_ascii=False)
        # An object that was cut short cannot be taken apart, so all of it goes.
        return None if "{" in value and any(name in plain(value) for name in below) else value


@lru_cache(4096)
def _steps(name: str) -> tuple[str, ...]:
    return tuple(map(plain, re.sub(r" in column \d+$", "", str(name)).split(".")))
