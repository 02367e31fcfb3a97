"""The records of a JSON file, wherever in it they are. Either suffix may hold JSON or JSON Lines."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from ragtide.datasets.advice import choose, nested, path_to, search
from ragtide.datasets.headers import meaning, recognised
from ragtide.datasets.jsonl import Problems, decode, invalid, objects
from ragtide.datasets.source import FORMATS, FRAME_BYTES, File, Record, Table, table_of
from ragtide.errors import BadInput
from ragtide.files import PathLike

_NEXT = re.compile(r"[^\s\ufeff]|\Z")


def read_json(file: File) -> Iterator[Table]:
    problems, is_lines = Problems(file.path), ".json" not in map(str.lower, file.path.suffixes)
    lines, head = (line for block in file.blocks() for line in block.split("\n")[:-1]), list[str]()
    while len(filled := [line for line in head if line.strip().strip("\ufeff")]) < 2:
        if not (more := list(islice(lines, 100))):
            break
        head += more
    by_line = objects(chain(head, lines), problems)
    per_frame = max(1, min(4000, FRAME_BYTES * len(head) // (1 + sum(map(len, head)))))
    values: list[Any] | None = None
    with suppress(ValueError, IndexError):
        value, end = decode(filled[0], _next(filled[0], 0))
        if (
            len(filled) > 1
            or _next(filled[0], end) < len(filled[0])
            or (is_lines and _asks(value, file.columns))
        ):
            values = []
    if values is None and (values := _values(file, "\n".join(chain(head, lines)), is_lines)) is None:
        by_line = objects(file.text.lines(), problems)
    if values:
        problems.unit, per_frame = "record", 2000
    if file.read.rows:
        found = [row for value in values or (row for _, row in by_line) for row in _named_rows(file, value)]
        problems.raise_any()
        if not found:
            options = _lists(file.path, values[0], (), {}) if values and isinstance(values[0], dict) else ()
            choices = [{"read.rows": path_to(keys)} for keys, _ in options]
            raise choose(f"{file.path}: read.rows finds no rows. Remove it, or mend it", *choices)
        problems.unit, by_line = "record", _numbered(found, problems)
    elif values:
        by_line = _numbered(_rows(file, values[0]) if len(values) == 1 else values, problems)
    yield table_of(by_line, problems, per_frame)


def _values(file: File, text: str, is_lines: bool) -> list[Any] | None:
    """Return the JSON values that follow each other in the text, or None for JSON Lines with a bad line."""
    values: list[Any] = []
    start = _next(text, 0)
    try:
        while start < len(text):
            value, end = decode(text, start)
            start = _next(text, end)
            values.append(value)
    except ValueError as error:
        if is_lines and not values and not re.match(r"\s*[\[{][ \t]*[\r\n]", text):
            return None
        if isinstance(error, json.JSONDecodeError):
            raise BadInput(f"{file.path}, line {error.lineno}: {invalid(error)} Mend it there.") from None
        raise BadInput(f"{file.path}: {error}") from None
    return values


def _numbered(found: list[Any], problems: Problems) -> Iterator[tuple[int, Record]]:
    for number, record in enumerate(found, start=1):
        if isinstance(record, dict):
            yield number, record
        elif record is not None:
            problems.add(number, 'expected an object, such as {"question": "..."}.')


def _named_rows(file: File, document: object) -> list[Any]:
    found = search(file.read.rows or "@", document)
    return _rows(file, found) if isinstance(found, list | dict) else []


def _next(text: str, start: int) -> int:
    return match.start() if (match := _NEXT.search(text, start)) else len(text)


def _asks(value: object, columns: Mapping[str, str]) -> bool:
    """Return whether the value is one row: it has a question, and not a column of them."""
    if not isinstance(value, dict):
        return False
    single = [key for key, entry in value.items() if isinstance(entry, str) or key.lower() == "messages"]
    return "conversationTurns" in value or "inputRecord" in value or recognised(single, columns) > 0


def _rows(file: File, document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if "conversationTurns" in document or "inputRecord" in document:
        return [document]
    if squad := _squad(document):
        file.remarks.append("the rows are laid out as in SQuAD")
        return squad
    lists = dict(_lists(file.path, document, (), file.columns))
    asking = [keys for keys, rows in lists.items() if any(_asks(row, file.columns) for row in rows[:1000])]
    if len(asking) > 1:
        raise choose(
            f"{file.path}: there are questions under {' and '.join(map(path_to, asking))}. Say which to read",
            *({"read.rows": path_to(keys)} for keys in asking),
        )
    is_row = _asks(document, file.columns) or "conversation" in document or "question" in nested(document)
    if not asking and (is_row or not lists or search(file.columns.get("question", ""), document)):
        return [document]
    keys = asking[0] if asking else max(lists, key=lambda keys: len(lists[keys]))
    if keys:
        others = ", ".join([path_to(other) for other in lists if other != keys][:10])
        file.remarks.append(
            f"the rows are under {path_to(keys)}" + (f", leaving out {others}" if others else "")
        )
    return lists[keys]


def _squad(document: Record) -> list[Record]:
    return [
        {"title": article.get("title"), "context": paragraph.get("context")}
        | {key: value for key, value in asked.items() if key not in ("answers", "plausible_answers")}
        | {"reference": list(dict.fromkeys(search("answers[].not_null(text, @)", asked) or ()))}
        for article in search("data[?paragraphs]", document) or ()
        for paragraph in search("paragraphs[?qas]", article) or ()
        for asked in search("qas[?type(@) == 'object']", paragraph) or ()
    ]


def _lists(
    path: PathLike, value: Record, where: tuple[str, ...], columns: Mapping[str, str]
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Yield each thing that could be the list of rows, with the keys that lead to it."""
    if (rows := _from_columns(path, value, columns)) is not None:
        yield where, rows
    elif len(value) > 1 and all(_asks(row, columns) for row in value.values()):
        own = "id" in columns or any(meaning(key) == "id" for row in value.values() for key in row)
        yield where, [row if own else {"id": key, **row} for key, row in value.items()]
    else:
        for key, entry in value.items():
            if isinstance(entry, dict):
                yield from _lists(path, entry, (*where, key), columns)
            elif isinstance(entry, list) and any(isinstance(row, dict) for row in entry):
                yield (*where, key), entry
                # The rows may be one list further down, as the questions of each topic are.
                for inner in entry[0] if isinstance(entry[0], dict) and not _asks(entry[0], columns) else ():
                    rows = search(f"[].{path_to([inner])}[]", entry)
                    if rows and _asks(rows[0], columns) and inner not in ("conversationTurns", "inputRecord"):
                        yield (*where, key, "[]", inner, "[]"), rows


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


for _suffix in ("json", "jsonl", "ndjson"):
    FORMATS.add(_suffix, read_json)
