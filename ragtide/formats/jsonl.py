"""JSON Lines, read so that every problem is reported with its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ragtide.errors import BadInput
from ragtide.files import Place
from ragtide.language.encoding import read_text

_SHOWN = 100
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# Numbers stay as typed: an id of 1.10 is not 1.1. NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


class Problems:
    """What is wrong with one file, to be raised together."""

    def __init__(self, path: Place) -> None:
        self._path = path
        self._found: list[tuple[int, str]] = []

    def add(self, line: int, what: object) -> None:
        self._found.append((line, str(what)))

    def raise_any(self) -> None:
        if not self._found:
            return
        lines = [f"{self._path}, line {line}: {what}" for line, what in sorted(self._found)[:_SHOWN]]
        if len(self._found) > _SHOWN:
            lines.append(f"{self._path}: and {len(self._found) - _SHOWN:,} more problems.")
        raise BadInput("\n".join(lines))


def read_objects(path: Place, problems: Problems) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Numbers inside it are text."""
    for number, match in enumerate(_LINE.finditer(read_text(path)), start=1):
        if not (line := match[1].strip().removeprefix("\ufeff")):
            continue
        try:
            value = _DECODER.decode(line)
            if _SURROGATE.search(line):
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            what = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            problems.add(number, f"this is not valid JSON ({what}). Write one whole object on each line.")
        except UnicodeEncodeError:
            problems.add(number, r"a \u escape holds half of a character. Remove or complete it.")
        except RecursionError:
            problems.add(number, "this is nested too deeply to read. Flatten it.")
        else:
            if isinstance(value, dict):
                yield number, value
            else:
                problems.add(number, "expected an object, {...}. Write one object on each line.")
