"""The verdict in a judge's reply. Anything in doubt is unreadable, never a guess."""

import ast
import json
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import regex

from ragtide.errors import Unreadable

_STRING = r""" "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' """
# An object is matched whole, so that a tag inside one of its strings is not taken for reasoning.
_PIECE = regex.compile(
    rf"""(?P<object> \{{ (?=\s*["']) (?: [^{{}}"']++ | {_STRING} | \{{\s*\}} | (?&object) )*+ \}} )
       | <(?P<slash>/?)think(?:ing)?>""",
    regex.VERBOSE | regex.DOTALL,
)
_LABEL_KEYS = ("label", "verdict", "score")
_DECORATION = " \t\r\n.。!！*`\"'“”「」"


def read_labels(reply: str, labels: Sequence[str], parts: Sequence[str] = ()) -> list[tuple[str, str | None]]:
    """The label and reason of each part, or of the one verdict where there are no parts."""
    objects, prose = _after_reasoning(reply)
    if parts:
        candidates = [[found.get(part) for part in parts] for found in objects if found.keys() & set(parts)]
    else:
        candidates = [[found] for found in objects if found.keys() & set(_LABEL_KEYS)]
    if not candidates:
        # A prompt may ask for the label alone.
        if len(parts) <= 1 and (label := _match(regex.sub(r"^```\w*\n", "", prose.strip()), labels)):
            return [(label, None)]
        raise Unreadable("the reply holds no verdict")
    readings = [[_verdict(found, labels) for found in candidate] for candidate in candidates]
    if len({tuple(label for label, _ in reading) for reading in readings}) > 1:
        raise Unreadable("the reply holds verdicts that disagree")
    return readings[-1]


def plain_label(label: str) -> str:
    """A label without letter case, character width or decoration."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return regex.sub(r"[\s_]+|(?<=\p{L})-", " ", folded.strip(_DECORATION) or folded)


def _after_reasoning(reply: str) -> tuple[list[dict[str, Any]], str]:
    texts: list[str] = []
    start, reasoning = 0, False
    for piece in _PIECE.finditer(reply):
        if piece["object"]:
            texts.append(piece["object"])
        elif piece["slash"]:
            texts, start, reasoning = [], piece.end(), False
        else:
            reasoning = True
    if reasoning:
        raise Unreadable("the reply ends inside its reasoning")
    return [found for found in map(_parse, texts) if found], reply[start:]


def _parse(text: str) -> dict[str, Any] | None:
    try:
        return json.loads(text, strict=False, object_pairs_hook=_without_repeats)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        try:
            # Single quotes, True and trailing commas. Nothing is executed.
            with warnings.catch_warnings(action="ignore"):
                return _without_repeats(ast.literal_eval(text).items())
        except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError, MemoryError):
            raise Unreadable("the reply is not valid JSON") from None


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.lower(), value) != value:
            raise Unreadable(f'the reply gives "{key}" twice')
    return found


def _verdict(found: object, labels: Sequence[str]) -> tuple[str, str | None]:
    if not isinstance(found, dict):
        raise Unreadable("the reply lacks a verdict on some passage")
    given = next((found[key] for key in _LABEL_KEYS if key in found), None)
    if given is None or (label := _match(str(given), labels)) is None:
        raise Unreadable(f"the verdict {given!r} is none of: {', '.join(labels)}")
    reason = found.get("reason")
    # A JSON escape can make half a character, which parquet cannot hold.
    return label, None if reason is None else str(reason).encode(errors="replace").decode()


def _match(given: str, labels: Sequence[str]) -> str | None:
    plain = regex.sub(r"^(-?\d+)\.0+$", r"\1", plain_label(given))
    return next((label for label in labels if plain_label(label) == plain), None)
