"""A dataset with some rows changed, dropped or added, under the user's own column names.

The result is read back before anyone may write it, so a layout that the edit would damage is refused.
"""

import re
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.files import dataset_files
from ragtide.datasets.headers import meaning, plain
from ragtide.datasets.index import build_index
from ragtide.datasets.row_files import Delimited, JsonLines, RowFile, Unwritable
from ragtide.datasets.source import File
from ragtide.errors import BadInput
from ragtide.files import PathLike, write_bytes
from ragtide.records import Row

_LISTS = ("reference", "evidence", "gold_ids")
_NOT_PLAIN = re.compile(r"""\A[\s=+\-@\[{("']""")
"""A spreadsheet would take a cell that starts so for a formula, or the reader for a list."""
_FORMULA = ("=", "+", "-", "@")
_ID_SEPARATOR = re.compile(r"[\n;；|,，、\[]")


@dataclass
class Changes:
    """Rows are named by item id, and their values by ragtide's field names."""

    updated: dict[str, Row] = field(default_factory=dict)
    moves: dict[str, Sequence[Sequence[Any]]] = field(default_factory=dict)
    """These are the old and new ids behind updated `gold_ids`, by which grades are kept."""
    dropped: set[str] = field(default_factory=set)
    added: list[Row] = field(default_factory=list)


class IdsChange(Unwritable):
    """Dropping the rows `ids` would hand their ids to other rows."""

    def __init__(self, message: str, ids: Collection[str]) -> None:
        super().__init__(message)
        self.ids = set(ids)


class Editor:
    def __init__(self, dataset: Dataset, items: Sequence[Row], is_source: Callable[[str], bool]) -> None:
        self._dataset, self._is_source = dataset, is_source
        self._items = {item["item_id"]: item for item in items}
        self.paths = dataset_files(dataset.path, dataset.read)[0]
        self._last = dataset.parts[-1].table.problems.path

    def lacking(self, fields: Collection[str]) -> list[str]:
        """Return the fields that new rows cannot have, since the file's header has no column for them."""
        file = self._open(self._last)
        return [name for name in fields if not self._column(file, name)]

    def edited(self, changes: Changes) -> dict[PathLike, tuple[bytes, bytes]]:
        """Return the old and the new content of each file that changes. Nothing is written."""
        files: dict[object, RowFile] = {}

        def opened(path: object) -> RowFile:
            return files.get(path) or files.setdefault(path, self._open(path))

        expected = {key: dict(item) for key, item in self._items.items() if key not in changes.dropped}
        for item_id in [*changes.updated, *changes.dropped]:
            item = self._items[item_id]
            file = opened(self._dataset.parts[item["part"]].table.problems.path)
            if item_id in changes.dropped:
                file.remove(item["line"])
                continue
            values, record = changes.updated[item_id], file.record(item["line"])
            file.update(item["line"], self._cells(file, values, record, changes.moves.get(item_id, ())))
            expected[item_id] |= {name: values[name] for name in values if self._column(file, name)}
        added = []
        for row in changes.added:
            file = opened(self._last)
            file.append(self._cells(file, row, {}, ()))
            added.append({name: row[name] for name in row if self._column(file, name)})
        contents = {file.path: (file.original, file.content()) for file in files.values()}
        if contents:
            self._verify(contents, [*expected.values(), *added], changes.dropped)
        return contents

    def _open(self, path: object) -> RowFile:
        dataset = self._dataset
        table = next(table for table in dataset.tables if table.problems.path == path)
        if table.problems.unit != "line" or "conversationTurns" in dataset.names:
            raise Unwritable(
                f"{path}: only JSON Lines, CSV and TSV with one question a row can be rewritten."
            )
        own = next(one for one in self.paths.values() if one == path)
        return (JsonLines if table.typed else Delimited)(File(own, dataset.read, dataset.columns))

    def _column(self, file: RowFile, name: str, record: Mapping[str, Any] = {}) -> str | None:
        """Return the column that holds a field in this file, or this row."""
        known = self._dataset.fields.columns_of(name)
        if file.columns is None:
            return next((column for column in known if column in record), known[0] if known else name)
        # A column that nobody has filled in has no meaning yet.
        unread = [
            column for column in file.columns if column not in dict(self._dataset.fields.reading.fields)
        ]
        empty = (column for column in unread if plain(column) == plain(name) or meaning(column, True) == name)
        return next((column for column in known if column in file.columns), None) or next(empty, None)

    def _cells(self, file: RowFile, values: Row, record: Row, moves: Sequence[Sequence[Any]]) -> Row:
        found: Row = {}
        for name, value in values.items():
            column = self._column(file, name, record)
            if name == "gold_ids" and self._dataset.read.qrels:
                raise Unwritable(f"{self._dataset.read.qrels}: gold ids in a qrels file cannot be rewritten.")
            if set(self._dataset.fields.columns_of(name)) & set(self._dataset.fields.reading.paths):
                raise Unwritable(f'{file.path}: "{name}" is read from inside another column.')
            if not column:
                continue
            old = record.get(column)
            if name == "gold_ids" and isinstance(old, dict):
                found[column] = _regraded(old, moves)
            elif name in _LISTS:
                found[column] = _shaped(name, value, old, is_grid=file.columns is not None)
            elif file.columns is not None and str(value).startswith(_FORMULA):
                raise Unwritable(f'{file.path}: a spreadsheet would take "{value}" for a formula.')
            else:
                found[column] = value
        return found

    def _verify(
        self, contents: Mapping[PathLike, tuple[bytes, bytes]], expected: Sequence[Row], dropped: set[str]
    ) -> None:
        dataset, where = self._dataset, self._dataset.path
        if not expected:
            raise Unwritable(f"{where}: no question would be left.")
        with tempfile.TemporaryDirectory(prefix="ragtide-") as scratch:
            copies = Path(scratch, "files")
            for name, path in self.paths.items():
                write_bytes(copies / name, contents[path][1] if path in contents else path.read_bytes())
            copy = copies / (next(iter(self.paths)) if len(self.paths) == 1 else "**")
            try:
                index = build_index(
                    Dataset(copy, Path(scratch), dataset.columns, dataset.read, is_source=self._is_source)
                )
            except BadInput as error:
                what = str(error).splitlines()[0].replace(f"{copies}/", "")
                raise Unwritable(f"{where}: with the repairs it could not be read ({what})") from None
            found = list(index.rows(index.index))
        if len(found) != len(expected):
            raise Unwritable(
                f"{where}: with the repairs it would have {len(found):,} rows, not {len(expected):,}."
            )
        pairs = list(zip(expected, found, strict=True))
        if taken := {now["item_id"] for was, now in pairs if "item_id" in was} & dropped:
            raise IdsChange(f"{where}: dropping {min(taken)} would give its id to another row.", taken)
        for was, now in pairs:
            for name in ("item_id", "question", "answer", "answerable", *_LISTS):
                if name in was and _comparable(was[name]) != _comparable(now[name]):
                    raise Unwritable(f'{where}: "{name}" on line {now["line"]} would not read back as meant.')


def _comparable(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(map(_comparable, value))
    return " ".join(value.split()) if isinstance(value, str) else value


def _shaped(name: str, texts: list[str], old: object, is_grid: bool) -> object:
    """Return one text as a plain text, unless the cell was a list or the text would then be misread."""
    if is_grid and not texts:
        return ""
    if len(texts) != 1 or isinstance(old, list) or (name == "gold_ids" and old is None and not is_grid):
        return texts
    if _NOT_PLAIN.match(texts[0]) and (is_grid or name != "reference"):
        return texts
    return texts if name == "gold_ids" and is_grid and _ID_SEPARATOR.search(texts[0]) else texts[0]


def _regraded(grades: Mapping[str, Any], moves: Sequence[Sequence[Any]]) -> dict[str, float]:
    """Return the grades under the new ids. A further source gets the highest."""
    renamed, found = {old: new for old, new in moves if old}, dict[str, float]()
    for gold, grade in grades.items():
        if grade is not None:
            now, number = renamed.get(gold.strip(), gold), float(grade)
            found[now] = max(int(number) if number.is_integer() else number, found.get(now, number - 1))
    return found | {new: max(found.values()) for old, new in moves if not old}
