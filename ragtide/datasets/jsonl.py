"""JSON Lines, read so that every problem is reported with its line."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ragtide.datasets import limits
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.language.encoding import TextFile

_SHOWN = 100
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Problems:
    """Collects what is wrong with one file, so that it is all raised together."""

    def __init__(self, path: object, unit: str = "line") -> None:
        self.path, self.unit = path, unit
        self._found: list[tuple[int, str]] = []
        self._count = 0

    def add(self, line: int, what: object) -> None:
        self._count += 1
        self._found.append((line, str(what)))
        if len(self._found) > 100 * _SHOWN:
            self._found = sorted(self._found)[:_SHOWN]

    def messages(self) -> list[str]:
        lines = [f"{self.path}, {self.unit} {line}: {what}" for line, what in sorted(self._found)[:_SHOWN]]
        if self._count > _SHOWN:
            lines.append(f"{self.path}: and {self._count - _SHOWN:,} more problems.")
        return lines

    def raise_any(self) -> None:
        if self._found:
            raise BadInput("\n".join(self.messages()))


def read_objects(path: PathLike, problems: Problems) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each line's number and object. Numbers inside the object stay text."""
    return objects(TextFile(path).lines(), problems)


def objects(lines: Iterable[str], problems: Problems) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if not (line := line.strip().removeprefix("\ufeff")):
            continue
        try:
            if len(line) > limits.CHARACTERS:
                raise ValueError(limits.TOO_LONG)
            value, end = decode(line)
            if end < len(line):
                raise json.JSONDecodeError("Extra data", line, end)
        except json.JSONDecodeError as error:
            problems.add(number, f"{invalid(error)} Write one whole object on each line.")
        except ValueError as error:
            problems.add(number, error)
        else:
            if isinstance(value, dict):
                yield number, value
            else:
                problems.add(number, "expected an object, {...}. Write one object on each line.")


def decode(text: str, start: int = 0) -> tuple[Any, int]:
    """Return the JSON value that begins at `start`, and where it ends. Raise ValueError if it is bad."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.DEPTH and limits.too_deep(value):
        raise ValueError(limits.TOO_DEEP)
    if text.find("\\", start, end) >= 0 and _SURROGATE.search(text, start, end):
        _whole(value)
    return value, end


def _whole(value: object) -> None:
    """Raise ValueError if the value holds half of a character, which cannot be stored."""
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError(r"a \u escape holds half of a character. Remove or complete it.") from None


def invalid(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise ValueError(f'"{key}" is given twice in one object. Remove one.')
    return found


# Numbers stay as typed: an id of 1.10 is not 1.1. NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object, strict=False
)
