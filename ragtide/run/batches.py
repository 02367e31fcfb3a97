"""A batch's life: submitting it, waiting for it, journalling its results, and giving it up."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from ragtide.calls.batch_journal import Batch
from ragtide.calls.journal import Call
from ragtide.calls.retries import Pool, run_async
from ragtide.calls.session import CallRequest, CallSession
from ragtide.errors import CallFailed, Stopped, Throttled, TimedOut, Transient, Unreachable
from ragtide.history.attempt import Attempt, attempts, locked
from ragtide.history.store import Store
from ragtide.models.openai_batches import BatchServer, Outcome, Status, server_of
from ragtide.progress import notice
from ragtide.records import Judgment, Reply, digest
from ragtide.suite.settings import JudgeSettings

FIRST_POLL_SECONDS = 1.0
"""The time between two polls doubles from this, up to a minute."""
_MOST_FAILED_POLLS = 15
_KEPT = timedelta(days=30)
"""The providers keep a batch for this long."""


@dataclass
class Ended:
    """A batch that will give no more results. `status` is None if the provider has no such batch."""

    batch: Batch
    server: BatchServer
    status: Status | None
    outcomes: dict[str, Outcome] = field(default_factory=dict)


class Results:
    """The results of a run's ended batches, on their way into its journal."""

    def __init__(self, session: CallSession, ended: list[Ended]) -> None:
        self._session, self.ended = session, ended
        self._left = {key: (one.batch, outcome) for one in ended for key, outcome in one.outcomes.items()}
        # A crash may have cut an earlier collection short.
        self._journalled = {call.id for call in session.journal if call.batch} if ended else set()

    def record(self, key: str, request: CallRequest[Judgment] | None = None) -> CallFailed | Stopped | None:
        """Journal the result under this key, if there is one, and return its failure, if it is one."""
        if key not in self._left:
            return None
        batch, outcome = self._left.pop(key)
        call = Call(self._session.id, "judge", batch.connection["model"], key, batch=True)
        call = replace(call, id=digest(batch.key, key)[:16])
        if request:
            call = replace(
                call, item_id=request.item_id, metric=request.metric, expected_tokens=request.tokens
            )
        failure = None if isinstance(outcome, Reply) else outcome
        if isinstance(outcome, Reply):
            said = " ".join(filter(None, [batch.notice, outcome.notice]))
            call = call.with_reply(replace(outcome, notice=said or None), latency=None)
            try:
                if request:
                    request.read(outcome)
            except CallFailed as error:
                failure = error
        if call.id not in self._journalled:
            self._session.record(replace(call, error=None if failure is None else str(failure)))
        return failure

    def record_rest(self) -> None:
        """Journal the results that no request has claimed, since a later run may use them."""
        for key in list(self._left):
            self.record(key)


async def submit(attempt: Attempt, server: BatchServer, batch: Batch, path: Path) -> CallFailed | None:
    """Submit a file of requests. Return the failure, if it is unknown whether the server took it."""
    attempt.state.has_submitted = True
    attempt.save()
    attempt.batches.save(batch)

    async def step(name: str) -> str:
        try:
            return await (server.upload(batch, path) if name == "upload" else server.create(batch))
        except (Transient, TimedOut) as error:
            # The server may have done it, so the pool must not try again. Collecting finds out.
            raise _Unknown(str(error)) from None

    try:
        batch.file_id = await Pool(server.name, 1).call(partial(step, "upload"))
        attempt.batches.save(batch)
        batch.id = await Pool(server.name, 1).call(partial(step, "create"))
    except _Unknown as error:
        return error
    except (CallFailed, Stopped) as error:
        await _close(attempt, server, batch, None)
        if isinstance(error, Stopped):
            raise
        raise Stopped(
            f"{server.name} refuses the batch. Check the account, or set batch = false. {error}"
        ) from None
    attempt.batches.save(batch)
    return None


class _Unknown(CallFailed):
    """A request failed in a way that leaves open whether the server carried it out."""


@asynccontextmanager
async def collecting(
    attempt: Attempt, session: CallSession, judges: Sequence[JudgeSettings]
) -> AsyncIterator[Results]:
    """Wait for the run's batches and yield their results. The files go once all are journalled."""
    async with AsyncExitStack() as stack:
        ended = []
        with _naming_the_run(attempt):
            for batch in attempt.batches.read():
                server = await stack.enter_async_context(server_of(batch, judges))
                status = await _wait(attempt, server, batch)
                ended.append(Ended(batch, server, status, await server.outcomes(status) if status else {}))
        results = Results(session, ended)
        yield results
        results.record_rest()
        for one in ended:
            await _close(attempt, one.server, one.batch, one.status)


async def have_ended(attempt: Attempt, judges: Sequence[JudgeSettings]) -> bool:
    """Return whether the run's batches can be collected without waiting."""
    with _naming_the_run(attempt):
        for batch in attempt.batches.read():
            async with server_of(batch, judges) as server:
                status = await server.status(batch) if await _exists(attempt, server, batch) else None
            if status and not status.has_ended:
                return False
    return True


def give_up_batches(store: Store, run_ids: Collection[str]) -> None:
    """Cancel the batches of stopped runs that are to be deleted, and delete their files."""

    async def give_up(attempt: Attempt, batch: Batch) -> None:
        async with server_of(batch, []) as server:
            status = await server.status(batch) if await _exists(attempt, server, batch) else None
            if status and not status.has_ended:
                await server.cancel(batch)
                status = await server.status(batch)
            await server.delete_files(batch, status)
        if status and not status.has_ended:
            notice(f"The batch {batch.id} is being cancelled. Delete its result files at the provider.")

    for attempt in attempts(store):
        if attempt.state.run_id not in run_ids or not attempt.batches:
            continue
        with locked(attempt) as free:
            for batch in attempt.batches.read() if free else ():
                try:
                    run_async(give_up(attempt, batch))
                except (CallFailed, Stopped) as error:
                    notice(f"Cancel the batch {batch.id or batch.key} and delete its files by hand. {error}")
                attempt.batches.remove(batch)


async def _exists(attempt: Attempt, server: BatchServer, batch: Batch) -> bool:
    """Return whether the batch was created. If a crash lost its id, it is looked up."""
    if batch.file_id and not batch.id:
        # A request to create it may still be under way at the server.
        await asyncio.sleep(5 * FIRST_POLL_SECONDS)
        batch.id = await server.find(batch)
        attempt.batches.save(batch)
    return batch.id is not None


async def _wait(attempt: Attempt, server: BatchServer, batch: Batch) -> Status | None:
    if not await _exists(attempt, server, batch):
        return None
    notice(
        f"Waiting for the batch {batch.id} of {batch.lines:,} requests, which can take 24 hours. "
        "If this command is stopped, the suite's next run collects it."
    )
    seconds, failures = FIRST_POLL_SECONDS, 0
    while True:
        try:
            status, failures = await server.status(batch), 0
        except (Transient, Throttled, TimedOut, Unreachable):
            failures += 1
            if failures == _MOST_FAILED_POLLS:
                raise
        else:
            if status is None and datetime.now(UTC) - batch.submitted_at < _KEPT:
                raise Stopped(f"{server.name} does not know the batch {batch.id}. Use the key that made it.")
            if status is None or status.has_ended:
                return status
        await asyncio.sleep(max(seconds, server.least_poll_seconds))
        seconds = min(60, 2 * seconds)


async def _close(attempt: Attempt, server: BatchServer, batch: Batch, status: Status | None) -> None:
    try:
        await server.delete_files(batch, status)
    except (CallFailed, Stopped) as error:
        attempt.note(f"The files of the batch {batch.id or batch.key} are still at the provider. {error}")
    attempt.batches.remove(batch)


@contextmanager
def _naming_the_run(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except (CallFailed, Stopped) as error:
        run_id = attempt.state.run_id
        raise Stopped(
            f"The batch of run {run_id} is not collected yet: {error} "
            f"To give it up instead: ragtide delete {run_id}"
        ) from None
