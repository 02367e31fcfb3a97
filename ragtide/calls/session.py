"""The one way to make a paid call: reuse it if possible, or else limit, budget and journal it."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar
from uuid import UUID
from weakref import WeakValueDictionary

from ragtide.calls.budget import Budget
from ragtide.calls.journal import Call, Journal
from ragtide.calls.rate import working_time
from ragtide.calls.retries import Pool
from ragtide.errors import CallFailed, Rejected, Stopped, Throttled, Unreachable
from ragtide.records import Reply, digest

T = TypeVar("T")
FindEarlier = Callable[[Collection[str]], dict[str, Call]]
"""Such a function takes keys and returns the earlier calls that have them."""


@dataclass(frozen=True, slots=True)
class CallRequest(Generic[T]):
    """One thing to ask of a model or a system."""

    key: str
    """The key is a hash of all that can change the reply. Requests with equal keys are paid for once."""
    send: Callable[[], Awaitable[Reply]]
    """This makes the call."""
    read: Callable[[Reply], T]
    """This turns a reply into a result, and raises `CallFailed` if the reply holds none."""
    tokens: tuple[int, int] = (0, 0)
    """These are the estimated input and output tokens."""
    item_id: str | None = None
    metric: str | None = None
    likely: Callable[[], Reply] | None = None
    """This makes a reply of the usual size, from which a dry run measures the calls that depend on it."""


@dataclass(frozen=True)
class CallSession:
    """The shared state of a set of paid calls. It needs only a journal, an id and a budget.

    session = CallSession(Journal(path), "my-id", Budget(None, {}))
    caller = session.caller("judge", "openai/gpt-4o", Pool("The judge", 8))
    result, call = await caller.get(request)
    """

    journal: Journal
    id: str
    """Each call is journalled under this id."""
    budget: Budget
    seed: str = ""
    """Conversation ids are derived from the seed, which stays the same for the life of the journal."""
    earlier: Callable[[], AbstractContextManager[FindEarlier]] = lambda: nullcontext(lambda _: {})
    """This opens the calls of other sessions, for reuse."""
    on_notice: Callable[[str | None], None] = lambda _: None
    planned: dict[tuple[str, str], Call] | None = None
    """If this is given, the session only counts: each call is put here by stage and key, and not made."""
    repeat: int = 0
    """Above 0, the calls repeat earlier ones, and share no result or conversation with them."""
    scope: str = ""
    """Calls share a result or a conversation only within one scope. A sweep gives each setting its own."""
    stops_if_refused: bool = True
    """If this is false, a model that refuses every call leaves failed items, and does not stop the run."""
    may_batch: bool = True
    """If this is false, every call is made at once, whatever the model's settings say."""

    @property
    def only_counts(self) -> bool:
        return self.planned is not None

    def caller(self, stage: str, model: str, pool: Pool, batch: bool = False) -> "Caller":
        """Return a caller. With `batch`, its planned calls are counted at the batch price."""
        blank = Call(self.id, f"{stage}_again" if self.repeat else stage, model, "")
        return Caller(self, blank, pool, batch)

    def conversation(self, conversation_id: str, restarts: int = 0) -> str:
        """Return a UUID that is new for each journal, so that a service with a memory recalls no other."""
        return str(
            UUID(digest(self.seed + self.scope + "again" * self.repeat, conversation_id, restarts)[:32])
        )

    def record(self, call: Call) -> None:
        """Journal a call that was just paid for, and charge it to the budget."""
        self.journal.append(replace(call, cost=self.budget.cost(call)))
        self.budget.charge(call)
        self.on_notice(call.notice)

    def count_spending(self) -> None:
        self.budget.recount(self.journal.paid_by(self.id))


class Caller:
    """One stage's calls to one model or system."""

    def __init__(self, session: CallSession, blank: Call, pool: Pool, batch: bool) -> None:
        self._session, self._blank, self.pool, self._batch = session, blank, pool, batch
        self._given_up: dict[str, CallFailed] = {}
        self._under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._refusals: dict[str, Rejected] = {}
        """This holds one refusal of each wording."""
        self._only_refusals = True

    async def get(self, request: CallRequest[T], earlier: Call | None = None) -> tuple[T, Call]:
        """Return the request's result and its call. `earlier` is another session's call with the same key.

        A reply that cannot be read is kept, counted and asked for again.
        """
        try:
            found = await self._get(request, earlier)
        except Rejected as error:
            # Request ids and times differ from one refusal to the next.
            self._refusals[re.sub(r"[\w-]*\d[\w-]*|\b[a-f]{4,}\b", "", str(error))] = error
            raise
        except CallFailed:
            self._only_refusals = False
            raise
        self._only_refusals = False
        return found

    def must_ask(self, request: CallRequest[T], earlier: Call | None) -> bool:
        """Return whether `get` would make a call."""
        found = self._found(request, earlier)
        return request.key not in self._given_up and not self._reuse_any(request, found, earlier)

    def give_up(self, request: CallRequest[T], error: CallFailed) -> None:
        """Make `get` raise this error for the request, in place of making a call."""
        self._given_up[request.key] = error

    def planned(self, request: CallRequest[T]) -> Call:
        return replace(self._new_call(request), batch=self._batch)

    def stop_if_all_refused(self) -> None:
        """Raise if every request was refused in the same words, as a wrong key, model or setting is."""
        may_stop = self._session.stops_if_refused and not self._session.repeat
        if may_stop and self._only_refusals and len(self._refusals) == 1:
            (error,) = self._refusals.values()
            advice = error.advice or "refuses every call. Check its key, model, settings and account."
            raise Stopped(f"{self.pool.name} {advice} {error}")

    async def _get(self, request: CallRequest[T], earlier: Call | None) -> tuple[T, Call]:
        session = self._session
        if session.scope:
            request = replace(request, key=digest(request.key, session.scope))
        if session.repeat:
            request = replace(request, key=f"{request.key}/{session.repeat}")

        async def once() -> tuple[T, Call]:
            async with session.budget.hold(self._blank.model, request.tokens):
                return await self._make(request)

        # Two shards can hold the same question, which is paid for once.
        async with self._under_way.setdefault(request.key, asyncio.Lock()):
            found = self._found(request, earlier)
            if reused := self._reuse_any(request, found, earlier):
                return reused
            if request.key in self._given_up:
                raise self._given_up[request.key]
            if session.planned is None:
                return await self.pool.call(once, failed_before=any(call.error for call in found))
            call = session.planned[self._blank.stage, request.key] = self.planned(request)
            if request.likely is None:
                raise CallFailed("a dry run makes no call.")
            return request.read(request.likely()), call

    def _found(self, request: CallRequest[T], earlier: Call | None) -> list[Call]:
        own = self._session.journal.find(self._blank.stage, request.key)
        return [call for call in (own, earlier) if call]

    def _reuse_any(
        self, request: CallRequest[T], found: list[Call], earlier: Call | None
    ) -> tuple[T, Call] | None:
        for known in (call for call in found if call.error is None):
            # A kept reply that can no longer be read is asked for again.
            with suppress(CallFailed):
                return self._reuse(request, known, is_own=known is not earlier)
        return None

    def _reuse(self, request: CallRequest[T], known: Call, is_own: bool) -> tuple[T, Call]:
        result, restored = request.read(known.as_reply()), replace(known, restored=True)
        self._session.on_notice(known.notice)
        if known.id and not is_own:
            # The call comes from an unfinished run's journal, which will not last, so it is copied.
            self._session.journal.append(replace(restored, run_id=self._session.id, item_id=request.item_id))
        return result, restored

    def _new_call(self, request: CallRequest[T]) -> Call:
        return replace(
            self._blank,
            id=secrets.token_hex(8),
            key=request.key,
            item_id=request.item_id,
            metric=request.metric,
            expected_tokens=request.tokens,
        )

    async def _make(self, request: CallRequest[T]) -> tuple[T, Call]:
        call, start = self._new_call(request), working_time()
        try:
            reply = await request.send()
            call = call.with_reply(reply, latency=working_time() - start)
            result = request.read(reply)
        except (Throttled, Unreachable):
            raise
        except CallFailed as error:
            self._session.record(
                replace(call, error=str(error), latency=call.latency or working_time() - start)
            )
            raise
        self._session.record(call)
        return result, call
