"""Lists that were written into one cell. Nothing in a cell is ever executed."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ragtide.datasets.jsonl import decode

_STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|“[^”]*+”|‘[^’]*+’"""
_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+[,，]?\s*+)*+\]", re.DOTALL)
_TOKEN = re.compile(_STRING, re.DOTALL)
_OPENING = re.compile(r"""\[\s*(?:['"{]|\[\s*['"{]|\(\s*['"][^()]*['"]\s*,|(?:\w+\.)*\w+\((?:\w+=|['"]))""")
_ARRAY = re.compile(r"(?:np\.|numpy\.)?array\((\[.*\])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_ELEMENT = re.compile(rf"""{_STRING}|[^\s{{}},'"]++""", re.DOTALL)
_BRACED = re.compile(rf"\{{(?:(?:{_ELEMENT.pattern})(?:,\s*+(?:{_ELEMENT.pattern}))*+)?\}}", re.DOTALL)
_BROKEN = (
    'starts like a list but cannot be read as one; it may have been cut short. Write it as ["...", "..."].'
)


def literal(cell: str) -> list[Any] | None:
    """Parse a list as JSON, Python or NumPy prints it.

    Return None for plain text, and raise ValueError for a broken list.
    """
    if not (cell := cell.strip()).startswith("["):
        return _other_list(cell)
    strings = _STRINGS.match(cell)
    if strings and strings.end() < len(cell):
        if len(_TOKEN.findall(strings[0])) > 1:
            raise ValueError("has text after its list. Move it into the list, or remove it.")
        return None
    if not strings and not _OPENING.match(cell):
        return None
    try:
        value, end = decode(cell)
        if end == len(cell):
            return list(value)
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            # Parse one string at a time: Python's parser would join NumPy's ['a' 'b'] into "ab".
            value = [_string(token) for token in _TOKEN.findall(cell)] if strings else ast.literal_eval(cell)
        # The round trip through JSON lets only what JSON can hold come through.
        value = decode(json.dumps(value))[0]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(_BROKEN) from None
    if not isinstance(value, list):
        raise ValueError(_BROKEN)
    return value


def _other_list(cell: str) -> list[Any] | None:
    """Parse a tuple, a set, the repr of a NumPy array, or an array as Postgres prints it."""
    if array := _ARRAY.fullmatch(cell):
        return literal(array[1])
    if cell.startswith("(") and cell.endswith(")") and _STRINGS.fullmatch(inner := f"[{cell[1:-1]}]"):
        return literal(inner) if len(_TOKEN.findall(inner)) > 1 or cell.endswith(",)") else None
    if _BRACED.fullmatch(cell) and ("," in cell or cell == "{}" or cell[1] in "'\""):
        return [
            _string(part) if part[0] in "'\"" else part for part in _ELEMENT.findall(cell) if part != "NULL"
        ]
    return None


def structure(cell: Any) -> Any:
    """Return the object or list that a cell holds as JSON or as Python prints it, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return (literal(f"[{cell}]") or [cell])[0] if cell.lstrip()[0] == "{" else literal(cell) or cell
    return cell


def passages(cell: str, pipe_separated: bool) -> list[Any]:
    if (found := literal(cell)) is not None:
        return found
    return [part.strip() for part in cell.split("|")] if pipe_separated else [cell]


def references(cell: str) -> list[str]:
    """Return one reference, unless the cell is plainly a list of texts: commas and bars occur in answers."""
    return (literal(cell) or []) if _STRINGS.fullmatch(cell) else [cell]


def ids(cell: str, is_source: Callable[[str], bool]) -> list[Any]:
    """Split at line breaks, semicolons, bars and commas. A known source is never split."""
    if (found := literal(cell)) is not None:
        return found
    # Postgres prints one id in braces, and so does Windows a GUID.
    if re.fullmatch(r"\{(?![0-9A-Fa-f-]{36}\})[\w./-]+\}", cell) and not is_source(cell):
        return [cell[1:-1]]
    if not re.search(r"[\n;；|,，、\[]", cell) or is_source(cell):
        return [cell]
    if re.fullmatch(r"\[[^\[\]]*\]", cell):
        cell = cell[1:-1]
        if re.fullmatch(r"[\d\s]*", cell):
            return cell.split()
    found = []
    for part in map(str.strip, re.split(r"[\n;；|]", cell)):
        pieces = re.split("[,，、]", part)
        found += [part] if len(pieces) > 1 and is_source(part) else pieces
    return [re.sub(r"""^(["'])(.*)\1$""", r"\2", entry.strip()) for entry in found]


def _string(token: str) -> str:
    if token[0] in "“‘" or "\\" not in token:
        return token[1:-1]
    return str(ast.literal_eval(token.replace("\n", r"\n")))
