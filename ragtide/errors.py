"""Failures that a user is told about, and the kinds of failure of one call to a model or system."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class RagtideError(Exception):
    """An error that is shown as a plain message, without a traceback."""

    exit_status = 3

    def __str__(self) -> str:
        return printable(super().__str__())


class BadInput(RagtideError):
    """The user's files or settings are wrong. This is raised before the first paid call."""

    exit_status = 2


class DamagedRun(BadInput):
    """A run that was asked for by its id cannot be read whole."""


class EmptyWindow(BadInput):
    """A log has no row as recent as `read.since` asks. A later run may find some."""


class Stopped(RagtideError):
    """The run cannot go on, as with a refused key. What was finished stays in the journal."""


class OutOfBudget(Stopped):
    """The next call would pass the suite's budget."""


class CallFailed(Exception):
    """One call gave no result. Unless a subclass says otherwise, that is final for the item."""


class Transient(CallFailed):
    """A fault of the server that the next try may not meet."""


class Rejected(CallFailed):
    """The server refused the request, for a reason that may hold for every item."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(message)
        self.advice = advice
        """This says what is wrong and what to do, should every call be refused in this way."""


class SessionLost(CallFailed):
    """The service no longer knows the conversation."""


class Throttled(CallFailed):
    """The server asks for fewer calls."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class TimedOut(CallFailed):
    """No reply came before the deadline."""


class Unreachable(CallFailed):
    """No connection could be made."""


class Unreadable(CallFailed):
    """A reply came, and was paid for, but holds no result."""


class CutOff(Unreadable):
    """The reply ended at the token limit."""


def nearest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Return the advice for an unknown name: the closest known one, or else all of them."""
    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1):
        return f'Did you mean "{close[0]}"?'
    return otherwise or f"Choose from: {', '.join(choices)}."


def some(names: Sequence[str]) -> str:
    """Return the first three names, and how many more there are."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def printable(text: str) -> str:
    """Return users' text without the characters that would move the cursor or recolour a terminal."""
    return _CONTROL.sub(" ", text)
