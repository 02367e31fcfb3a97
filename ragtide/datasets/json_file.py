"""The records of a JSON file, wherever in it they are. Either suffix may hold JSON or JSON Lines."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from ragtide.datasets.headers import meaning, recognised
from ragtide.datasets.jsonl import Problems, decode, invalid, keys_only, objects
from ragtide.datasets.source import Record, Records
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.language.encoding import TextFile

_NEXT = re.compile(r"[^\s\ufeff]|\Z")


def json_records(
    path: PathLike, file: TextFile, columns: Mapping[str, str], problems: Problems, remarks: list[str]
) -> Records:
    lines = path.suffix.lower() != ".json"

    def by_line(problems: Problems | None) -> Iterator[tuple[int, Record]]:
        return objects(file, problems) if problems else keys_only(file)

    head = "\n".join(islice((line for line in file.lines() if line.strip().strip("\ufeff")), 2))
    with suppress(ValueError):
        value, end = decode(first := head.partition("\n")[0], _next(first, 0))
        if _next(head, end) < len(head) or (lines and _asks(value, columns)):
            return by_line
    values: list[Any] = []
    start = _next(text := file.read(), 0)
    try:
        while start < len(text):
            value, end = decode(text, start)
            start = _next(text, end)
            values.append(value)
    except ValueError as error:
        if lines and not values and not re.match(r"\s*[\[{][ \t]*[\r\n]", text):
            return by_line
        if isinstance(error, json.JSONDecodeError):
            raise BadInput(f"{path}, line {error.lineno}: {invalid(error)} Mend it there.") from None
        raise BadInput(f"{path}: {error}") from None
    problems.unit = "record"
    found = _rows(path, values[0], columns, remarks) if len(values) == 1 else values

    def records(problems: Problems | None) -> Iterator[tuple[int, Record]]:
        for number, record in enumerate(found, start=1):
            if isinstance(record, dict):
                yield number, record
            elif record is not None and problems:
                problems.add(number, 'expected an object, such as {"question": "..."}.')

    return records


def _next(text: str, start: int) -> int:
    return match.start() if (match := _NEXT.search(text, start)) else len(text)


def _asks(value: object, columns: Mapping[str, str]) -> bool:
    """Return whether the value is one row: it has a question, and not a column of them."""
    if not isinstance(value, dict):
        return False
    single = [key for key, entry in value.items() if isinstance(entry, str) or key.lower() == "messages"]
    return "conversationTurns" in value or "inputRecord" in value or recognised(single, columns) > 0


def _rows(path: PathLike, document: Any, columns: Mapping[str, str], remarks: list[str]) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if "conversationTurns" in document or "inputRecord" in document:
        return [document]
    lists = dict(_lists(path, document, "", columns))
    asking = [key for key, rows in lists.items() if any(_asks(row, columns) for row in rows[:1000])]
    if len(asking) > 1:
        raise BadInput(f"{path}: there are questions under {' and '.join(asking)}. Keep one of them.")
    if not asking and (_asks(document, columns) or not lists):
        return [document]
    key = asking[0] if asking else max(lists, key=lambda key: len(lists[key]))
    if key:
        others = ", ".join([other for other in lists if other != key][:10])
        remarks.append(f"the rows are under {key}" + (f", leaving out {others}" if others else ""))
    return lists[key]


def _lists(
    path: PathLike, value: Record, where: str, columns: Mapping[str, str]
) -> Iterator[tuple[str, list[Any]]]:
    """Yield each thing that could be the list of rows, with the keys that lead to it."""
    if (rows := _from_columns(path, value, columns)) is not None:
        yield where, rows
    elif len(value) > 1 and all(_asks(row, columns) for row in value.values()):
        own = "id" in columns or any(meaning(key) == "id" for row in value.values() for key in row)
        yield where, [row if own else {"id": key, **row} for key, row in value.items()]
    else:
        for key, entry in value.items():
            inner = f"{where}.{key}" if where else key
            if isinstance(entry, dict):
                yield from _lists(path, entry, inner, columns)
            elif isinstance(entry, list) and any(isinstance(row, dict) for row in entry):
                yield inner, entry


def _from_columns(path: PathLike, value: Record, columns: Mapping[str, str]) -> list[Record] | None:
    """Return the rows of a list per column, or of pandas's `columns` or `split` layout. Else return None."""
    names, data = value.get("columns"), value.get("data")
    split = isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data)
    if split and names and data:
        if any(len(row) != len(names) for row in data):
            raise BadInput(f"{path}: each row of data needs {len(names)} values, one for each column.")
        return [dict(zip(map(str, names), row, strict=True)) for row in data]
    given = {key: entry for key, entry in value.items() if isinstance(entry, list | dict)}
    for key, first in given.items():
        cells = first.values() if isinstance(first, dict) else first
        if (
            recognised([key], columns)
            and any(isinstance(cell, str | list) for cell in cells)
            and not _asks(first, columns)
        ):
            break
    else:
        return None
    if isinstance(first, dict):
        return [{name: c.get(row) for name, c in given.items() if isinstance(c, dict)} for row in first]
    given = {name: column for name, column in given.items() if isinstance(column, list)}
    for name, column in given.items():
        if len(column) != len(first):
            raise BadInput(
                f'{path}: "{key}" has {len(first)} values, but "{name}" has {len(column)}. '
                "Give each column one value for each row."
            )
    return [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
