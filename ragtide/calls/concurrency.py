"""How many calls a server takes, and how fast, as learnt from its refusals."""

import math
from collections import deque
from time import monotonic
from typing import NamedTuple


class Sent(NamedTuple):
    at: float
    gap: float
    """The next paced call waits this many seconds after this one."""
    paced: bool
    """The call was allowed only by the rate, not by the limit on open calls."""


class AdaptiveConcurrency:
    """Learns from a server's refusals how many calls to send.

    A refusal does not say whether the server limits open calls or calls per second. So a call may go if
    either holds: fewer are open than the server held at its last refusal, or calls are going only a little
    faster than it has lately admitted them.
    """

    def __init__(self, most: int) -> None:
        self.open = 0
        self._most, self._limit = most, float(most)
        self._admitted: deque[float] = deque()
        """These are the send times of the last second's calls that were not refused."""
        self._rate = 0
        """This many calls were admitted in the second before the last refusal."""
        self._pacing = False
        self._too_fast_at = self._next = self._paused_until = -math.inf

    def delay(self, faults: int = 0) -> float:
        """Return the seconds until the next call may go, unless an open call returns sooner.

        A call that has met `faults` server errors has few tries left. It is not used to probe for a higher
        limit, and its last tries go at half the load, so that overload alone does not fail it.
        """
        now = monotonic()
        if now < self._paused_until:
            return self._paused_until - now
        if faults:
            return 0 if self.open < max(1, int(self._limit / (1 if faults < 3 else 2))) else math.inf
        if self.open < int(self._limit):
            return 0
        return max(0, self._next - now) if self._pacing and self.open < self._most else math.inf

    def send(self) -> Sent:
        now, paced = monotonic(), self.open >= int(self._limit)
        self.open += 1
        self._admitted.append(now)
        push = 1.15 if now - self._too_fast_at < 2 else 3
        gap = 1 / (push * max(self._rate, self._count(now)))
        self._next = max(self._next, now - 0.002) + gap
        return Sent(now, gap, paced)

    def succeeded(self) -> None:
        self._limit = min(self._most, self._limit + 1 / max(1, self._limit))

    def refused(self, sent: Sent, wait: float | None, least: int = 0) -> None:
        if sent.at in self._admitted:
            self._admitted.remove(sent.at)
        now, self._pacing = monotonic(), True
        self._limit, self._rate = max(least, min(self._limit, self.open - 1)), self._count(now)
        if sent.paced:
            self._too_fast_at = now
        else:
            self._next -= sent.gap
        # A wait of one second may be a shorter one rounded up, so it delays only the refused call.
        if self._limit < 1 and wait and wait > 1:
            self._paused_until = now + wait

    def timed_out(self) -> None:
        """Lower the limit. A server that queues calls, such as Ollama, shows its limit only by timeouts."""
        self._limit, self._pacing = max(1.0, self._limit * 0.95), False

    def _count(self, now: float) -> int:
        while self._admitted and self._admitted[0] < now - 1:
            self._admitted.popleft()
        return len(self._admitted)
