"""Paid calls: taken from the journal where they are in it, else made and journalled."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from ragtide.calls.budget import call_cost
from ragtide.calls.journal import Call
from ragtide.calls.rate import working_time
from ragtide.calls.retries import Pool
from ragtide.errors import CallFailed, Throttled, Unreachable
from ragtide.records import Reply
from ragtide.run.context import Run

T = TypeVar("T")


class Job(NamedTuple, Generic[T]):
    """One thing to ask a model."""

    key: str
    ask: Callable[[int], Awaitable[Reply]]
    """Takes the number of earlier replies that were cut off."""
    read: Callable[[Reply], T]
    tokens: tuple[int, int] = (0, 0)
    """The estimated input and output."""
    item_id: str | None = None
    metric: str | None = None


class Calls:
    """One stage's calls to one model."""

    def __init__(self, run: Run, stage: str, model: str, pool: Pool) -> None:
        self._run, self.pool = run, pool
        self._blank = Call(run.attempt.state.run_id, f"{stage}_again" if run.repeat else stage, model, "")
        self._under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def known(self, key: str, earlier: Call | None = None) -> Call | None:
        """This run's call under that key or another run's, `earlier`. One with a result comes first."""
        found = filter(None, [self._run.attempt.journal.find(self._blank.stage, key), earlier])
        return min(found, key=lambda call: call.error is not None, default=None)

    async def get(self, job: Job[T], earlier: Call | None = None) -> tuple[T, Call]:
        """What the job reads in the reply. One that it cannot read is kept, counted and asked for again."""
        if self._run.repeat:
            job = job._replace(key=f"{job.key}/{self._run.repeat}")

        async def once(cutoffs: int) -> tuple[T, Call]:
            async with self._run.budget.hold(self._blank.model, job.tokens):
                return await self._make(job, cutoffs)

        # Two shards can hold the same question, which is paid for once.
        async with self._under_way.setdefault(job.key, asyncio.Lock()):
            known = self.known(job.key, earlier)
            if known and known.error is None:
                # A kept reply that can no longer be read is asked for again.
                with suppress(CallFailed):
                    result = job.read(known.as_reply())
                    self._run.note(known.notice)
                    if known is earlier and known.id:
                        # An unfinished run's journal will not last, so the verdict is kept with this run too.
                        kept = replace(known, run_id=self._blank.run_id, item_id=job.item_id, restored=True)
                        self._run.attempt.journal.append(kept)
                    return result, replace(known, restored=True)
            return await self.pool.call(once, failed_before=bool(known and known.error))

    async def _make(self, job: Job[T], cutoffs: int) -> tuple[T, Call]:
        call = replace(
            self._blank,
            id=secrets.token_hex(8),
            key=job.key,
            item_id=job.item_id,
            metric=job.metric,
            expected_tokens=job.tokens,
        )
        start = working_time()
        try:
            reply = await job.ask(cutoffs)
            call = replace(
                call,
                reply=reply.text,
                finish_reason=reply.finish_reason,
                latency=working_time() - start,
                input_tokens=reply.input_tokens,
                output_tokens=reply.output_tokens,
                notice=reply.notice,
            )
            result = job.read(reply)
        except (Throttled, Unreachable):
            raise
        except CallFailed as error:
            self._record(replace(call, error=str(error)))
            raise
        self._record(call)
        return result, call

    def _record(self, call: Call) -> None:
        self._run.attempt.journal.append(replace(call, cost=call_cost(self._run.suite, call)))
        self._run.budget.charge(call)
        self._run.note(call.notice)
