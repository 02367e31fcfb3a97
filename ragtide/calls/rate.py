"""A rate limiter, and a clock that leaves out the time spent waiting for it."""

import asyncio
from contextvars import ContextVar
from time import perf_counter

_waited = ContextVar("waited", default=0.0)


def working_time() -> float:
    """Return a clock reading that leaves out this task's rate-limit waits, which are not latency."""
    return perf_counter() - _waited.get()


class RateLimiter:
    def __init__(self, per_second: float | None) -> None:
        self._gap = 1 / per_second if per_second else 0.0
        self._next = 0.0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        if not self._gap:
            return
        start = perf_counter()
        async with self._turn:
            await asyncio.sleep(self._next - perf_counter())
            self._next = perf_counter() + self._gap
        _waited.set(_waited.get() + perf_counter() - start)
