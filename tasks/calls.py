"""Paid calls: taken from the journal where they are in it, else made and journalled."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from itertools import chain
from time import perf_counter
from typing import TypeVar

from ragtide.errors import CallFailed, Throttled, Unreachable
from ragtide.history.attempt import Attempt
from ragtide.history.journal import Call
from ragtide.providers.pool import Pool
from ragtide.records import Reply

T = TypeVar("T")


class Calls:
    """One stage's calls to one model. `earlier` are other runs' calls that may be reused."""

    def __init__(self, attempt: Attempt, stage: str, pool: Pool, earlier: Iterable[Call] = ()) -> None:
        self._attempt, self._stage, self.pool = attempt, stage, pool
        self._done: dict[str, Call] = {}
        self._failed: set[str] = set()
        for call in chain(earlier, (call for call in attempt.journal if call.stage == stage)):
            if call.error is None:
                self._done[call.key] = call
            else:
                self._failed.add(call.key)
        self.made = 0
        self.reused = 0

    async def get(
        self,
        key: str,
        ask: Callable[[int], Awaitable[Reply]],
        read: Callable[[Reply], T],
        item_id: str | None = None,
        metric: str | None = None,
    ) -> tuple[T, Call]:
        """What `read` makes of the reply. One that it cannot read is kept, counted and asked for again."""
        if known := self._done.get(key):
            self.reused += 1
            return read(known.as_reply()), known

        async def once(cutoffs: int) -> tuple[T, Call]:
            call = Call(self._attempt.state.run_id, self._stage, key, item_id, metric)
            start = perf_counter()
            try:
                reply = await ask(cutoffs)
                call = replace(
                    call,
                    reply=reply.text,
                    finish_reason=reply.finish_reason,
                    latency=perf_counter() - start,
                    input_tokens=reply.input_tokens,
                    output_tokens=reply.output_tokens,
                )
                result = read(reply)
            except (Throttled, Unreachable):
                raise
            except CallFailed as error:
                self._record(replace(call, error=str(error)))
                raise
            self._record(call)
            return result, call

        return await self.pool.call(once, failed_before=key in self._failed)

    def _record(self, call: Call) -> None:
        self._attempt.journal.append(call)
        self.made += 1
