"""Reading what a user's own system sent back, by the paths in its settings."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jmespath

from ragtide.errors import Rejected
from ragtide.passages import as_text, plain_contexts
from ragtide.records import Context, SystemOutput, valid_text
from ragtide.suite.systems import OwnGenerator, Retriever, Service
from ragtide.systems.shapes import suggest


@dataclass(frozen=True)
class Received:
    """A reply as plain data."""

    value: Any
    times: Sequence[float] | None = None
    """If the reply came piece by piece, `value` lists the pieces, and these are their seconds of arrival."""
    is_events: bool = False
    """The pieces are server-sent events."""


class _Fraction(float):
    """A number that remembers how it was written, because a source of 1.10 is not 1.1."""

    text: str

    def __init__(self, text: str) -> None:
        self.text = text


# JMESPath's functions know a number by the name of its class.
_Fraction.__name__ = "float"


def parse_json(text: str) -> Any:
    return json.loads(text, parse_float=_Fraction, parse_constant=lambda _: None)


def search(name: str, path: str, value: Any) -> Any:
    try:
        return jmespath.search(path, value)
    except (ValueError, TypeError) as error:
        # JMESPath's own message quotes the value, which may be a whole passage.
        what = re.sub(r"(?s) for value: .*, expected", ", expected", str(error))
        raise _misfit(f'cannot be searched with {name} = "{path}": {what}.') from None


def read_output(settings: Service, reply: Received, may_have_contexts: bool = False) -> SystemOutput:
    """Read the answer, contexts, tokens and session from a reply.

    A path that finds nothing is a failure, not an empty answer or an empty retrieval. Only token counts
    may be missing, and the cost is then unknown.
    """
    value, answers, output = reply.value, isinstance(settings, OwnGenerator), SystemOutput()
    try:
        if answers:
            output = _answer(settings, reply)
        has_contexts = may_have_contexts and isinstance(value, dict) and "contexts" in value
        if settings.contexts or has_contexts or not answers:
            path = settings.contexts or ("@" if isinstance(value, list) else "contexts")
            passages = (passage(settings, entry) for entry in entries(reply, "contexts", path))
            top_k = settings.top_k if isinstance(settings, Retriever) else None
            output = replace(output, contexts=tuple(filter(None, passages))[:top_k])
        if settings.session and answers:
            session = _single("session", _find(reply, "session", settings.session))
            output = replace(output, service_session=as_text(session))
        given, written = (
            _count(name, getattr(settings, name), value) for name in ("input_tokens", "output_tokens")
        )
        # A sum over no counts is 0, which must not pass for a free answer.
        return replace(output, input_tokens=given, output_tokens=written) if given or written else output
    except ValueError as error:
        raise _misfit(str(error)) from None


def holds_answer(settings: Service, reply: Received) -> bool:
    try:
        return bool(_answer(settings, reply).answer)
    except (ValueError, Rejected):
        return False


def reported_error(path: str | None, reply: Received) -> str | None:
    """Return the error that a reply reports in place of a result, if it does."""
    if not path or not (found := search("error", path, reply.value)):
        return None
    while isinstance(found, list) and len(found) == 1:
        (found,) = found
    return valid_text(found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)) or "error"


def entries(reply: Received, name: str, path: str) -> list[Any]:
    """Return the passages at a path, as they were sent."""
    found = _find(reply, name, path)
    found = found if isinstance(found, list) else [found]
    return _flat(found) if reply.is_events else found


def passage(settings: Service, entry: Any) -> Context | None:
    """Read one passage. A blank one without a source gives None."""
    paths = {key: path for key in ("text", "source", "score") if (path := getattr(settings, key))}
    named = {}
    if _is_scored_pair(entry) and not any(path.startswith("[") for path in paths.values()):
        entry, named["score"] = entry
    for key, path in paths.items():
        named[key] = _find(Received(entry), key, path) if key == "text" else search(key, path, entry)
    whole = _as_sent((entry if isinstance(entry, dict) else {"text": entry}) | named)
    if not (found := plain_contexts([whole if named or entry is not None else None])):
        return None
    source = found[0].source
    if source and settings.source_pattern and (match := re.search(settings.source_pattern, source)):
        source = match[1] or source
    return Context(valid_text(found[0].text), source, found[0].score)


def _answer(settings: Service, reply: Received) -> SystemOutput:
    path, first = settings.answer or _usual_answer_path(reply), None
    found = _find(reply, "answer", path)
    if found != found:
        raise ValueError("has NaN for an answer.")
    try:
        text = "".join(as_text(_as_sent(piece)) or "" for piece in _flat([found]))
    except ValueError:
        raise ValueError(f'has no text at answer = "{path}".{_advice(reply, "answer")}') from None
    if reply.times is not None:
        pieces = zip(reply.value, reply.times, strict=True)
        first = next((seconds for piece, seconds in pieces if _begins_answer(path, piece)), None)
    return SystemOutput(valid_text(text), first_token=first)


def _usual_answer_path(reply: Received) -> str:
    if reply.is_events or reply.times is None:
        return "@" if isinstance(reply.value, str) else "answer"
    return "@" if all(isinstance(piece, str) for piece in reply.value) else "[].answer || [].content"


def _begins_answer(path: str, piece: Any) -> bool:
    try:
        return any(found not in (None, "") for found in _flat([jmespath.search(path, [piece])]))
    except (ValueError, TypeError):
        return False


def _find(reply: Received, name: str, path: str) -> Any:
    found = search(name, path, reply.value)
    if found is None or (found == [] and path != "@" and (name != "contexts" or _misses(reply, path))):
        raise ValueError(f'has nothing at {name} = "{path}".{_advice(reply, name)}')
    return found


def _misses(reply: Received, path: str) -> bool:
    """Return whether a path gave an empty list because it does not fit, and not because nothing was found.

    `hits[*].text` is empty both where there are no hits and where none of them has a text. Likewise, a path
    through events is empty where no event has that name or key.
    """
    if "|" in path:
        return False
    listed = re.fullmatch(r"(.*)\[\*?\](\.[^()]+)?", path)
    if not listed:
        return reply.is_events and path.count("[?") < 2
    outer = jmespath.search(listed[1] or "@", reply.value)
    if reply.is_events:
        return not outer or bool(listed[2] and _flat(outer))
    return bool(listed[2] and outer)


def _advice(reply: Received, name: str) -> str:
    value = reply.value
    if not reply.is_events and isinstance(value, dict):
        keys = f" Its keys are: {', '.join(list(value)[:20])}."
    else:
        keys = ""
    return keys + (f' Try {name} = "{path}".' if (path := suggest(value, reply.is_events).get(name)) else "")


def _count(name: str, path: str | None, value: Any) -> int | None:
    if not path or (found := _single(name, search(name, path, value))) is None:
        return None
    if not re.fullmatch(r"\d{1,15}(\.0*)?", str(found)):
        raise ValueError(f'has no count of tokens at {name} = "{path}".')
    return int(float(found))


def _single(name: str, found: Any) -> Any:
    """Return the value that a path found, which a stream may repeat in several events."""
    values = _flat([found])
    if any(value != values[0] for value in values):
        raise ValueError(f"has several values for {name}. End the path with `| [-1]`, or put it in sum().")
    return values[0] if values else None


def _flat(values: list[Any]) -> list[Any]:
    return [inner for value in values for inner in (value if isinstance(value, list) else [value])]


def _is_scored_pair(entry: Any) -> bool:
    return isinstance(entry, list) and len(entry) == 2 and isinstance(entry[1], int | float)


def _as_sent(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_sent(entry) for key, entry in value.items()}
    return value.text if isinstance(value, _Fraction) else value


def _misfit(what: str) -> Rejected:
    return Rejected(f"the reply cannot be read: it {what}")
