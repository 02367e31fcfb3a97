"""Reading the judgment in a judge's reply. Anything in doubt is unreadable, never a guess."""

import ast
import json
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import json_repair
import regex

from ragtide.errors import Unreadable
from ragtide.language.labels import plain_label
from ragtide.language.reasoning import CLOSES, OPENS
from ragtide.records import valid_text

_STRING = r""" "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' """
_TAG = f"{OPENS} | (?P<slash>{CLOSES})"
# An object is matched whole, so that a tag inside one of its strings is not taken for reasoning.
_OBJECT = rf"""(?P<object> \{{ (?=\s*["']) (?: [^{{}}"']++ | {_STRING} | \{{\s*\}} | (?&object) )*+ \}} )"""
_PIECE = regex.compile(f"{_OBJECT} | {_TAG}", regex.VERBOSE | regex.DOTALL | regex.IGNORECASE)
_FENCE, _BRACE = regex.compile(r"^```\w*\n|\n```$"), regex.compile("[{}]")
_LABEL_KEYS = ("label", "verdict", "score")
_LABEL_ENTRY = regex.compile(
    rf"""\b(?:{"|".join(_LABEL_KEYS)})\\?["']?\s*:\s*\\?["']?[^\s,"'{{}}]*""", regex.I
)
_FIELD = "label|verdict|score|rating|result|[評评]分|分[數数]|得分|判定|[結结]果|[標标][籤签]"
_PREFIX = rf"(?:{_FIELD})[* ]*(?:[:為为是]|is\b)[* ]*"
_CONSTANTS = regex.compile(
    rf"(?:{_STRING})(*SKIP)(*FAIL)|\b(?:null|true|false)\b", regex.VERBOSE | regex.DOTALL
)

Reading = list[tuple[str, str | None]]


def read_labels(
    reply: str, labels: Sequence[str], parts: Sequence[str] = (), graded: Sequence[str] = ()
) -> Reading:
    """Return the label and reason of each part, or of the one judgment where there are no parts.

    What the reply merely quotes from one of the `graded` texts does not count.
    """
    prose = _FENCE.sub("", _after_reasoning(reply, graded).strip()).strip()
    try:
        return _read(prose, labels, parts, graded)
    except Unreadable:
        if reading := _repaired(prose, labels, parts, graded):
            return reading
        raise


def _repaired(
    prose: str, labels: Sequence[str], parts: Sequence[str], graded: Sequence[str]
) -> Reading | None:
    """Read one object with slips in its syntax, such as quotes inside the reason, or keys without any.

    A repair is a guess at the structure. It is trusted only where the reply has just one label for each
    judgment, none of which could be a quotation.
    """
    entries = _LABEL_ENTRY.findall(prose)
    if not (prose.startswith("{") and prose.endswith("}") and len(entries) == max(1, len(parts))):
        return None
    if any(_squeezed(entry) in _squeezed(text) for entry in set(entries) for text in graded):
        return None
    try:
        found = json_repair.loads(prose)
    except (ValueError, RecursionError):
        return None
    return _reading(_without_repeats(found.items()), labels, parts) if isinstance(found, dict) else None


def _read(prose: str, labels: Sequence[str], parts: Sequence[str], graded: Sequence[str]) -> Reading:
    objects = [piece for piece in _PIECE.finditer(prose) if piece["object"]]
    texts = [piece[0] for piece in objects]
    if texts == [prose]:
        if reading := _reading(_parse(prose), labels, parts):
            return reading
    else:
        quotable = list(map(_squeezed, graded))
        texts = [text for text in texts if not any(_squeezed(text) in source for source in quotable)]
    readings = [reading for text in texts if (reading := _reading(_parse(text), labels, parts))]
    first, _, rest = prose.partition("\n")
    # A user's prompt may demand the label alone.
    if len(parts) <= 1 and (label := _stated(first, labels)):
        readings.append([(label, rest.strip() or None)])
    elif _BRACE.search(_PIECE.sub("", prose)):
        raise Unreadable("the reply is not valid JSON")
    else:
        rest = prose[objects[-1].end() :] if objects else ""
        if readings and _is_draft(prose[: objects[-1].start()], rest, readings[-1], labels):
            raise Unreadable("the reply goes on thinking after its verdict")
    if not readings:
        raise Unreadable("the reply holds no verdict")
    given = {tuple(label for label, _ in reading) for reading in readings}
    if len(given) > 1 or (not parts and _takes_back(rest, readings[0][0][0], labels)):
        raise Unreadable("the reply holds verdicts that disagree")
    return readings[-1]


def _after_reasoning(reply: str, graded: Sequence[str]) -> str:
    tags = [piece for piece in _PIECE.finditer(reply) if not piece["object"]]
    if not tags:
        return reply
    if not tags[-1]["slash"]:
        raise Unreadable("the reply ends inside its reasoning")
    opened = not tags[0]["slash"] and not reply[: tags[0].start()].strip()
    if not (opened and len(tags) == 2) and any(tags[-1][0] in text for text in graded):
        raise Unreadable("the reply quotes a reasoning tag, so it is unclear where its reasoning ends")
    return reply[tags[-1].end() :]


def _squeezed(text: str) -> str:
    return regex.sub(r"""[\s"'\\]""", "", text).casefold()


def _stated(line: str, labels: Sequence[str]) -> str | None:
    """Return the label if the line says nothing else. 4/5 and 4分 are 4; 4/10 on a scale to 5 is not."""
    around = rf"^{_PREFIX}|(?<=\d) ?(?:分|/ ?{regex.escape(labels[-1])})$"
    return _match(line, labels) or _match(regex.sub(around, "", plain_label(line)), labels)


def _is_draft(before: str, after: str, reading: Reading, labels: Sequence[str]) -> bool:
    """Return whether an object stands in the midst of reasoning: inside a line, or before another label."""
    before, after = (regex.sub(r"```\w*", "", text) for text in (before, after))
    others = [label for label in labels if label not in dict(reading) and not label.isdigit()]
    is_inline = regex.search(r"\w", before.rpartition("\n")[2]) and regex.search(
        r"\w", after.partition("\n")[0]
    )
    return bool(is_inline or (others and regex.search(r"(?ia)(?<!\w)\L<others>(?!\w)", after, others=others)))


def _takes_back(rest: str, label: str, labels: Sequence[str]) -> bool:
    """Return whether the text after a judgment states another label, and does not merely use its word."""
    for line in rest.splitlines():
        clauses = [line, *regex.split(r"[,，;；。]|\. ", line)[-1:], *regex.findall(f"(?i){_PREFIX}.*", line)]
        if any(_stated(clause, labels) not in (None, label) for clause in clauses if clause.strip()):
            return True
    return False


def _parse(text: str) -> dict[str, Any]:
    try:
        return json.loads(text, strict=False, object_pairs_hook=_without_repeats)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        # Single quotes, True and trailing commas. Nothing is executed.
        python = _CONSTANTS.sub(lambda word: "None" if word[0] == "null" else word[0].title(), text)
        try:
            with warnings.catch_warnings(action="ignore"):
                return _without_repeats(ast.literal_eval(python).items())
        except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError, MemoryError):
            raise Unreadable("the reply is not valid JSON") from None


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.lower(), value) != value:
            raise Unreadable(f'the reply gives "{key}" twice')
    return found


def _reading(found: dict[str, Any], labels: Sequence[str], parts: Sequence[str]) -> Reading | None:
    """Return the labels and reasons in a JSON object, or None if it is no attempt at a judgment."""
    if not parts:
        return [_judgment(found, labels)] if _given(found, labels) else None
    return [_judgment(found.get(part), labels) for part in parts] if found.keys() & set(parts) else None


def _given(found: dict[str, Any], labels: Sequence[str]) -> list[object]:
    """Return the values of the label fields or, if there are none, the labels that are set to true."""
    stated = [found[key] for key in _LABEL_KEYS if key in found]
    return stated or [key for key, value in found.items() if value is True and _match(key, labels)]


def _judgment(found: object, labels: Sequence[str]) -> tuple[str, str | None]:
    if not isinstance(found, dict) or not (given := _given(found, labels)):
        raise Unreadable("the reply lacks a verdict on some passage")
    if len({_match(str(one), labels) for one in given} - {None}) > 1:
        raise Unreadable("the reply holds verdicts that disagree")
    if given[0] is None or (label := _match(str(given[0]), labels)) is None:
        raise Unreadable(f"the verdict {given[0]!r} is none of: {', '.join(labels)}")
    reason = found.get("reason")
    return label, None if reason is None else valid_text(str(reason))


def _match(given: str, labels: Sequence[str]) -> str | None:
    if given in labels:
        return given
    plain = plain_label(given)
    forms = (plain, regex.sub(r"^(-?\d+)\.0+$", r"\1", plain))
    return next((label for form in forms for label in labels if plain_label(label) == form), None)
