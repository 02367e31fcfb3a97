"""Paid calls: taken from the journal where they are in it, else made and journalled."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from ragtide.errors import CallFailed, Throttled, Unreachable
from ragtide.history.journal import Call
from ragtide.providers.pacer import working_time
from ragtide.providers.pool import Pool
from ragtide.records import Reply
from ragtide.tasks.run import Run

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
    """One stage's calls to one model. `earlier` are other runs' calls that may be reused."""

    def __init__(self, run: Run, stage: str, model: str, pool: Pool, earlier: Iterable[Call] = ()) -> None:
        self._run, self.pool = run, pool
        self._blank = Call(run.attempt.state.run_id, stage, model, "")
        self.done: dict[str, Call] = {}
        self._failed: set[str] = set()
        for call in chain(earlier, (call for call in run.attempt.journal if call.stage == stage)):
            if call.error is None:
                self.done[call.key] = call
            else:
                self._failed.add(call.key)
        self.made = 0
        self.reused = 0

    async def get(self, job: Job[T]) -> tuple[T, Call]:
        """What the job reads in the reply. One that it cannot read is kept, counted and asked for again."""
        if known := self.done.get(job.key):
            # A kept reply that can no longer be read is asked for again.
            with suppress(CallFailed):
                result = job.read(known.as_reply())
                self.reused += 1
                self._run.note(known.notice)
                return result, replace(known, restored=True)

        async def once(cutoffs: int) -> tuple[T, Call]:
            async with self._run.budget.hold(self._blank.model, job.tokens):
                return await self._make(job, cutoffs)

        return await self.pool.call(once, failed_before=job.key in self._failed)

    async def _make(self, job: Job[T], cutoffs: int) -> tuple[T, Call]:
        call = replace(
            self._blank, key=job.key, item_id=job.item_id, metric=job.metric, expected_tokens=job.tokens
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
        self._run.attempt.journal.append(call)
        self._run.budget.charge(call)
        self._run.note(call.notice)
        self.made += 1
