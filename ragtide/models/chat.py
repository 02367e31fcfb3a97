"""What chat models of every vendor share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from ragtide.errors import CallFailed, Unreadable
from ragtide.language.words import length
from ragtide.records import Reply, Request
from ragtide.suite.literals import with_environment
from ragtide.suite.settings import ChatModel

_DOWNGRADES = {
    "temperature": "The {} refuses temperature, so it ran at its own default.",
    "json_schema": "The {} takes no JSON schema, so the prompt alone shaped its replies.",
}


class AdaptiveChat(ABC):
    """A chat model that learns from refusals which parts of a request its server takes."""

    def __init__(self, section: str, settings: ChatModel) -> None:
        self.section, self.settings = section, settings
        self.extra_body: dict[str, Any] = with_environment(section, settings.extra_body)
        self.refused: set[str] = set()

    async def __call__(self, request: Request, cutoffs: int = 0) -> Reply:
        while True:
            body = self.body(request, self._max_tokens(request, cutoffs))
            notices = [
                text.format(self.section) for name, text in _DOWNGRADES.items() if name in self.refused
            ]
            try:
                return replace(await self.send(body), notice=" ".join(notices) or None)
            except CallFailed as error:
                # Each pass gives up one more part of the request, so this ends.
                self.refused.add(self.rejected_parameter(error, body))

    @abstractmethod
    def body(self, request: Request, max_tokens: int | None) -> dict[str, Any]:
        """Return the request's body, without the parts in `refused`."""

    @abstractmethod
    async def send(self, body: dict[str, Any]) -> Reply: ...

    @abstractmethod
    def rejected_parameter(self, error: CallFailed, body: dict[str, Any]) -> str:
        """Return the part of the request to drop, or raise. A part that the user chose is never dropped."""

    def _max_tokens(self, request: Request, cutoffs: int) -> int | None:
        """Return the token limit. The default grows with the judgments wanted; each cut-off doubles it."""
        tokens = self.settings.max_tokens
        if tokens and "max_tokens" not in self.settings.model_fields_set:
            tokens = max(tokens, 150 * request.judgments)
        return tokens and tokens << cutoffs


def check_finished(reply: Reply) -> None:
    """Raise if the server itself marks the reply as unusable."""
    if reply.finish_reason == "content_filter":
        raise CallFailed("the server's content filter withheld the reply.")
    if reply.finish_reason == "context_window":
        raise CallFailed("the input is too long for the model's context window.")
    if reply.finish_reason == "malformed":
        raise Unreadable("the model's output was malformed.")


def check_read_whole(request: Request, reply: Reply) -> None:
    """Raise if the server seems to have read only part of the prompt.

    Ollama cuts a long prompt down to its context size, a power of two, and says so only in its log.
    """
    tokens = reply.input_tokens or 0
    filled = any(abs(tokens - 2**power) <= 4 for power in range(11, 18))
    if filled and sum(length(message["content"]) for message in request.messages) > tokens:
        raise CallFailed(f"the server read only {tokens:,} tokens of the prompt. Raise its context size.")
