"""Server-sent events, as a list of `{"event": NAME, "data": VALUE}`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import httpx
from httpx_sse import EventSource

from ragtide.errors import Rejected
from ragtide.systems.replies import Received, parse_json

ERRORS = """
[?event=='error' || data.event=='error' || data.type=='error' || data.error
  || data.type=='response.failed' || event=='response.failed'].data"""
"""This path finds the error events of a service that names no `error` path of its own."""
CLOSED, UNCLOSED = "stop", "unclosed"
"""These are the finish reasons of a stream with and without a closing event."""
BROKE_OFF = "the stream broke off before its closing event."
_DONE = "[DONE]"
_CLOSING = (
    "done",
    "end",
    "message_end",
    "message_stop",
    "finish",
    "complete",
    "completed",
    "response.completed",
)
_OBJECT = re.compile(r'\s*\[?\s*\{\s*"')


def read_events(chunks: Sequence[tuple[float, bytes]]) -> Received:
    """Read a stream from its chunks, each with its time of arrival. Raise if it ends inside an event."""
    now = 0.0

    def content() -> Iterator[bytes]:
        nonlocal now
        for seconds, chunk in chunks:
            now = seconds
            yield chunk
        # Many servers leave out the blank line after their last event.
        yield b"\n\n"

    response = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=content())
    response.encoding = "utf-8-sig"
    sent = [(one, now) for one in EventSource(response).iter_sse() if one.data or one.event != "message"]
    # A token such as 42 or [1] is valid JSON too, so it stays text where others of its event are not.
    plain = {one.event for one, _ in sent if one.data not in (_DONE, "") and _parsed(one.data) is one.data}
    events = [
        {
            "event": one.event,
            "data": one.data if one.event in plain and not _OBJECT.match(one.data) else _parsed(one.data),
        }
        for one, _ in sent
    ]
    objects = {event["event"] for event in events if isinstance(event["data"], dict)}
    texts = (event for event in events if isinstance(event["data"], str) and event["event"] in objects)
    if any(_OBJECT.match(event["data"]) for event in texts):
        raise Rejected("the stream broke off in the middle of an event.")
    last_byte, last = (chunks[-1][1][-1:] if chunks else b"\n"), (events[-1]["data"] if events else None)
    ends_whole = (last == _DONE or isinstance(last, dict | list)) and last_byte in b"]}"
    if last_byte not in b"\r\n" and not ends_whole:
        raise Rejected("the stream broke off in the middle of an event.")
    return Received(events, [seconds for _, seconds in sent], is_events=True)


def after_closing(events: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
    """Return the events after the last one that closes the stream in a usual way, or None if none does."""
    for position, event in reversed(list(enumerate(events))):
        data = event["data"] if isinstance(event["data"], dict) else {}
        names = (event["event"], data.get("event"), data.get("type"))
        if event["data"] == _DONE or data.get("done") is True or any(name in _CLOSING for name in names):
            return events[position + 1 :]
    return None


def _parsed(data: str) -> Any:
    try:
        value = parse_json(data)
    except (ValueError, RecursionError):
        return data
    # The space before a number is part of the token.
    return value if isinstance(value, dict | list) or data == data.strip() else data
