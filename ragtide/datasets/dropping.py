"""Taking the columns of `read.drop` out of each frame, before anything is written."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import polars as pl

from ragtide.datasets.advice import choose
from ragtide.datasets.cells import structure
from ragtide.datasets.headers import plain
from ragtide.datasets.source import LINE, column, value_of


class Dropper:
    """A name is that of a column, or a dotted path into one, which passes through lists."""

    def __init__(self, names: Sequence[str]) -> None:
        self._paths = {name: [plain(key) for key in name.split(".")] for name in names}
        self._used: set[str] = set()
        self._seen: set[str] = set()

    def kept(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name == LINE or not self._drops(name)]

    def frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._paths:
            return frame
        columns = {name: frame[name] for name in self.kept(frame.columns)}
        self._seen.update(columns)
        for given, (root, *keys) in self._paths.items():
            for name in (name for name in columns if keys and name != LINE and plain(name) == root):
                columns[name] = column(
                    [self._without(value_of(cell), keys, given) for cell in columns[name].to_list()]
                )
        return pl.DataFrame(columns)

    def check(self, path: object) -> None:
        """Refuse a name that matched nothing, since a slip would store what was meant to be left out."""
        for name in (name for name in self._paths if name not in self._used):
            near = get_close_matches(name, self._seen - {LINE}, n=1)
            choice = {
                "read.drop": [kept for given in self._paths for kept in (near if given == name else [given])]
            }
            raise choose(
                f'{path}: no row has "{name}" to drop. Name a nested field as in "user.email"', choice
            )

    def _drops(self, name: str) -> bool:
        name = plain(re.sub(r" in column \d+$", "", name))
        found = {given for given in self._paths if plain(given) == name}
        self._used |= found
        return bool(found)

    def _without(self, value: Any, keys: list[str], given: str) -> Any:
        if isinstance(value, str) and not isinstance(inner := structure(value), str):
            return json.dumps(self._without(inner, keys, given), ensure_ascii=False)
        if isinstance(value, list):
            return [self._without(entry, keys, given) for entry in value]
        if not isinstance(value, dict):
            return value
        if keys[1:]:
            return {
                k: self._without(v, keys[1:], given) if plain(k) == keys[0] else v for k, v in value.items()
            }
        kept = {key: entry for key, entry in value.items() if plain(key) != keys[0]}
        self._used.update([given] * (len(kept) < len(value)))
        return kept
