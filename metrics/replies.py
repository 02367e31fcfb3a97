"""The verdict in a judge's reply. Anything in doubt is unreadable, never a guess."""

import ast
import json
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import regex

from ragtide.errors import Unreadable
from ragtide.language.labels import plain_label

_STRING = r""" "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' """
# An object is matched whole, so that a tag inside one of its strings is not taken for reasoning.
_PIECE = regex.compile(
    rf"""(?P<object> \{{ (?=\s*["']) (?: [^{{}}"']++ | {_STRING} | \{{\s*\}} | (?&object) )*+ \}} )
       | <(?P<slash>/?)think(?:ing)?>""",
    regex.VERBOSE | regex.DOTALL,
)
_LABEL_KEYS = ("label", "verdict", "score")
_PREFIX = (
    r"(?:label|verdict|score|rating|result|[評评]分|分[數数]|得分|判定|[結结]果|[標标][籤签])\W{0,3}:\W{0,4}?"
)


def read_labels(
    reply: str, labels: Sequence[str], parts: Sequence[str] = (), graded: Iterable[str] = ()
) -> list[tuple[str, str | None]]:
    """The label and reason of each part, or of the one verdict where there are no parts.

    A verdict that the reply merely quotes from one of the `graded` texts does not count.
    """
    texts, prose = _after_reasoning(reply)
    prose = regex.sub(r"^```\w*\n|\n```$", "", prose.strip()).strip()
    if texts != [prose]:
        quotable = ["".join(text.split()) for text in graded]
        texts = [text for text in texts if not any("".join(text.split()) in source for source in quotable)]
    objects = [_parse(text) for text in texts]
    if parts:
        candidates = [[found.get(part) for part in parts] for found in objects if found.keys() & set(parts)]
    else:
        candidates = [[found] for found in objects if found.keys() & set(_LABEL_KEYS)]
    if not candidates:
        if len(parts) > 1:
            raise Unreadable("the reply holds no verdict")
        return [_bare(prose, labels)]
    readings = [[_verdict(found, labels) for found in candidate] for candidate in candidates]
    if len({tuple(label for label, _ in reading) for reading in readings}) > 1:
        raise Unreadable("the reply holds verdicts that disagree")
    return readings[-1]


def _bare(prose: str, labels: Sequence[str]) -> tuple[str, str | None]:
    """A reply that begins with a line of nothing but the label, as a user's prompt may demand."""
    first, _, rest = prose.partition("\n")
    # 4/5 and 4分 are 4; 4/10 on a scale to 5 is not.
    trimmed = regex.sub(
        rf"^{_PREFIX}(?=-?\w)|(?<=\d) ?(?:分|/ ?{regex.escape(labels[-1])})$", "", plain_label(first)
    )
    label = _match(first, labels) or _match(trimmed, labels)
    others = (regex.escape(plain_label(other)) for other in labels if other != label)
    if label is None or any(
        regex.search(rf"(?<![a-z\d]){other}(?![a-z\d])", plain_label(rest)) for other in others
    ):
        raise Unreadable("the reply holds no verdict")
    return label, rest.strip() or None


def _after_reasoning(reply: str) -> tuple[list[str], str]:
    """The objects, and all the text, that follow the reasoning."""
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
    return texts, reply[start:]


def _parse(text: str) -> dict[str, Any]:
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
    stated = [found[key] for key in _LABEL_KEYS if key in found]
    if len({_match(str(one), labels) for one in stated} - {None}) > 1:
        raise Unreadable("the reply holds verdicts that disagree")
    given = stated[0] if stated else None
    if given is None or (label := _match(str(given), labels)) is None:
        raise Unreadable(f"the verdict {given!r} is none of: {', '.join(labels)}")
    reason = found.get("reason")
    # A JSON escape can make half a character, which parquet cannot hold.
    return label, None if reason is None else str(reason).encode(errors="replace").decode()


def _match(given: str, labels: Sequence[str]) -> str | None:
    plain = regex.sub(r"^(-?\d+)\.0+$", r"\1", plain_label(given))
    return next((label for label in labels if plain_label(label) == plain), None)
