"""Calls in bulk: how many go at once, when to retry, and when to stop the run."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

from ragtide.calls.concurrency import AdaptiveConcurrency, Sent
from ragtide.errors import (
    CallFailed,
    CutOff,
    Rejected,
    Stopped,
    Throttled,
    TimedOut,
    Transient,
    Unreachable,
    Unreadable,
)

T = TypeVar("T")

TRIES: dict[type[CallFailed], int] = {Transient: 5, Unreadable: 5, CutOff: 4, TimedOut: 3, Unreachable: 3}
"""A call is tried this many times for each kind of failure. Any other kind is final."""
MAX_THROTTLED_SECONDS = 90.0
"""The run stops after this long with only throttling. A per-minute quota refills sooner."""
_STREAK: dict[type[CallFailed], int] = {
    Transient: 20,
    Rejected: 20,
    Unreadable: 100,
    CutOff: 100,
}
"""After this many calls in a row fail in one way, the endpoint is taken to be at fault, not the items."""
_GRACE = 5.0


class Pool:
    """Runs the calls to one server. This is the only place where calls are retried."""

    def __init__(self, name: str, max_concurrency: int) -> None:
        self.name = name
        self._most = max_concurrency
        self._throttle = AdaptiveConcurrency(max_concurrency)
        self._throttled_since: float | None = None
        self._successes = 0
        self._streak = 0
        self._down: str | None = None
        self._stopped = False
        self._turn, self._queue = asyncio.Lock(), asyncio.Lock()
        self._freed = asyncio.Event()

    async def each(self, jobs: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Run `work` on every job.

        On a stop or Ctrl-C, calls already sent get a moment to return, because they are paid for. A second
        batch begins as the last jobs of the first are handed out, so no slot stands idle.
        """
        await self._turn.acquire()
        queue, handing_out = iter(jobs), True

        async def worker() -> None:
            nonlocal handing_out
            for job in queue:
                await work(job)
            if handing_out:
                handing_out = False
                self._turn.release()

        # There are more workers than slots, so that workers waiting to retry leave no slot idle.
        workers = [asyncio.create_task(worker()) for _ in range(max(64, 4 * self._most))]
        try:
            done, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        except BaseException:
            self._stopped = True
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE):
                    while self._throttle.open:
                        await asyncio.sleep(0.01)
            raise
        finally:
            for task in workers:
                task.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def call(self, once: Callable[[], Awaitable[T]], failed_before: bool = False) -> T:
        """Call `once` until it gives a result.

        A call that failed in an earlier run (`failed_before`) does not count against the endpoint's health.
        """
        failures: Counter[type[CallFailed]] = Counter()
        successes = self._successes
        while True:
            try:
                return await self._in_slot(once, failures)
            except Throttled as error:
                await asyncio.sleep(error.wait or random.uniform(0.25, 0.75))
            except CallFailed as error:
                kind = type(error)
                self._streak += (kind in _STREAK or kind is TimedOut) and not failures and not failed_before
                if kind is TimedOut:
                    self._timed_out(error)
                failures[kind] += 1
                if failures[kind] >= TRIES.get(kind, 1):
                    self._give_up(error, alone=successes < self._successes)
                    raise
                if not isinstance(error, Unreadable):
                    await asyncio.sleep(2 ** failures[kind] * random.uniform(0.1, 0.2))

    async def _in_slot(self, once: Callable[[], Awaitable[T]], failures: Counter[type[CallFailed]]) -> T:
        throttle = self._throttle
        # Calls queue for this lock, so that a freed slot wakes only one of them.
        async with self._queue:
            while delay := math.inf if self._stopped else throttle.delay(failures[Transient]):
                self._freed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if delay == math.inf else delay):
                        await self._freed.wait()
            sent = throttle.send()
        try:
            if self._down and not failures:
                raise Stopped(self._down)
            result = await once()
        except Throttled as error:
            self._slow_down(error, sent)
            raise
        except Transient:
            # Many servers say that they are overloaded with a 500, 503 or 529.
            throttle.refused(sent, None, least=1)
            raise
        except Stopped:
            self._stopped = True
            raise
        else:
            self._successes += 1
            self._streak, self._down, self._throttled_since = 0, None, None
            throttle.succeeded()
            return result
        finally:
            throttle.open -= 1
            self._freed.set()

    def _slow_down(self, error: Throttled, sent: Sent) -> None:
        now = monotonic()
        self._throttled_since = self._throttled_since or now
        if now - self._throttled_since + (error.wait or 0) > MAX_THROTTLED_SECONDS:
            raise Stopped(f"{self.name} admits no calls: {error} Check the account's quota.")
        self._throttle.refused(sent, error.wait)

    def _timed_out(self, error: CallFailed) -> None:
        self._throttle.timed_out()
        if self._streak >= min(20, 2 + 2 * self._most):
            self._down = f"{self.name} does not answer: {error} A lower max_concurrency may help too."

    def _give_up(self, error: CallFailed, alone: bool) -> None:
        """Decide whether a call's final failure means that the endpoint is down.

        `alone` means that other calls succeeded in the meantime.
        """
        if isinstance(error, Unreachable) and not alone:
            raise Stopped(f"{self.name} cannot be reached: {error} Start the server, or correct its address.")
        # Failures come back sooner than results, so each call still open counts against the streak.
        if type(error) in _STREAK and self._streak >= _STREAK[type(error)] + 10 * self._throttle.open:
            advice = error.advice if isinstance(error, Rejected) else None
            what = advice or f"failed {self._streak} calls in a row. The last:"
            self._down = f"{self.name} {what} {error}"


def run_async(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run the coroutine and return its result, even from inside an event loop, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        loop = asyncio.new_event_loop()
        task = loop.create_task(coroutine)
        try:
            with ThreadPoolExecutor(1) as thread:
                try:
                    return thread.submit(loop.run_until_complete, task).result()
                finally:
                    loop.call_soon_threadsafe(task.cancel)
        finally:
            loop.close()
    return asyncio.run(coroutine)
