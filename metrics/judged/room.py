"""How many tokens a judge may write. A reasoning model can need many times what a judgment takes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from ragtide.errors import CallFailed, CutOff, Rejected
from ragtide.records import Reply, Request
from ragtide.suite.settings import JudgeSettings

_MOST = 8
"""The room grows to at most this many times the limit."""
_TOKENS_A_JUDGMENT = 150


class Room:
    """One judge's room, as a multiple of its token limit. What has worked is kept for the run."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self.worked, self.cut_at = 1, 0
        self.is_refused = False
        """The server refused a trial, as it does when the room would overflow its context."""
        self.trial = asyncio.Lock()
        """More room is tried with one call at a time, as each reply that is cut off is paid for."""

    def after(self, cuts: int) -> int:
        """Return the multiple for a request whose reply has been cut off this many times."""
        return min(_MOST, self.worked << cuts)

    def tokens(self, request: Request, multiple: int) -> int | None:
        tokens = self._settings.max_tokens
        if tokens and "max_tokens" not in self._settings.model_fields_set:
            tokens = max(tokens, _TOKENS_A_JUDGMENT * request.judgments)
        return tokens and tokens * multiple


class Tries:
    """The tries of one request, each with more room than the last that was cut off."""

    def __init__(self, room: Room, chat: Callable[[Request], Awaitable[Reply]], request: Request) -> None:
        self._room, self._chat, self._request = room, chat, request
        self._cut_at = 0

    async def send(self) -> Reply:
        room = self._room
        async with room.trial:
            if room.worked <= room.cut_at < _MOST and (self._cut_at or not room.is_refused):
                try:
                    return await self._send(2 * room.cut_at)
                except CallFailed as error:
                    if self._cut_at or type(error) not in (CallFailed, Rejected):
                        raise
                    room.is_refused = True
        return await self._send(max(room.worked, room.cut_at if self._cut_at else 1))

    async def _send(self, multiple: int) -> Reply:
        room = self._room
        try:
            reply = await self._chat(replace(self._request, max_tokens=room.tokens(self._request, multiple)))
        except CutOff:
            self._cut_at, room.cut_at = multiple, max(room.cut_at, multiple)
            raise
        if reply.finish_reason == "length":
            self._cut_at, room.cut_at = multiple, max(room.cut_at, multiple)
        else:
            room.worked = max(room.worked, multiple)
        return reply
