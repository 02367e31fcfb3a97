"""Any chat model as a judge."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from ragtide.calls.server import Server
from ragtide.calls.session import CallRequest
from ragtide.calls.tokens import request_tokens
from ragtide.errors import CallFailed, CutOff
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.judged.room import Room, Tries
from ragtide.metrics.registry import JUDGES
from ragtide.models.chat import AdaptiveChat
from ragtide.models.registry import Chat, chat_identity, chat_key, find_vendor, open_chat
from ragtide.models.whole import check_finished, check_read_whole
from ragtide.records import Case, Judgment, Reply, Request
from ragtide.suite.settings import JudgeSettings


class ChatJudge:
    follows_prompts = True

    def __init__(self, section: str, settings: JudgeSettings) -> None:
        find_vendor(section, settings)
        self._section, self.settings = section, settings
        self.max_concurrency = settings.max_concurrency
        self._room = Room(settings)

    @property
    def identity(self) -> str:
        return chat_identity(self.settings)

    @property
    def server(self) -> Server:
        return self._chat.server

    def can_judge(self, metric: str) -> bool:
        return True

    def prepare(self, load: bool) -> None:
        pass

    def request(self, metric: JudgedMetric, case: Case) -> CallRequest[Judgment]:
        request = metric.request(case)
        tries = Tries(self._room, self._chat, request)

        def read(reply: Reply) -> Judgment:
            if reply.finish_reason == "length":
                raise CutOff("the reply was cut off at the token limit. Raise judge.max_tokens.")
            if reply.finish_reason in ("blocked", "masked"):
                raise CallFailed("a guardrail changed the reply.")
            check_finished(reply)
            check_read_whole(request, reply)
            return metric.read(case, reply.text)

        # A reply is cached as text and parsed again, so a changed threshold or name costs no call.
        key = chat_key(self._chat, self.settings, request)
        return CallRequest(key, tries.send, read, request_tokens(request))

    def batch_body(self, metric: JudgedMetric, case: Case, cuts: int) -> dict[str, Any]:
        """Return the request's body for a batch, with twice the room for each reply that was cut off."""
        return self._adaptive.learnt_body(self._with_room(metric.request(case), cuts))

    @property
    def notice(self) -> str | None:
        """Return the notice of the parts that `batch_body` leaves out."""
        return self._adaptive.learnt_notice

    def can_adapt(self, error: CallFailed, metric: JudgedMetric, case: Case, cuts: int) -> bool:
        """Return whether a direct call might get round the error that a line of a batch met."""
        return self._adaptive.can_adapt(error, self._with_room(metric.request(case), cuts))

    def _with_room(self, request: Request, cuts: int) -> Request:
        return replace(request, max_tokens=self._room.tokens(request, self._room.after(cuts)))

    @property
    def _adaptive(self) -> AdaptiveChat:
        # Only the vendor `openai` takes batches.
        return cast(AdaptiveChat, self._chat)

    @cached_property
    def _chat(self) -> Chat:
        return open_chat(self._section, self.settings)


JUDGES.add("chat", ChatJudge)
