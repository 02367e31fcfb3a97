"""What chat models of every vendor share: learning from refusals which requests a server takes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import replace
from typing import Any

from ragtide.errors import CallFailed, Rejected
from ragtide.models.whole import with_known_reason
from ragtide.records import Reply, Request
from ragtide.suite.literals import with_environment
from ragtide.suite.settings import ChatModel

NO_TEMPERATURE = "refuses temperature, so it ran at its own default."
"""A reply's notice holds these words if the request's temperature was dropped."""
_NOTICES = {
    "temperature": NO_TEMPERATURE,
    "json_schema": "takes no JSON schema, so the prompt alone shaped its replies.",
}
_TOKEN_LIMIT = re.compile(r"max\w*[_ ](?:\w+[_ ])?tokens|maxTokens", re.I)
_NUMBER = re.compile(r"(?<![\w-])\d{3,6}(?![\w-])")
_LEAST_LIMIT = 512
"""A lower number in a refusal is a status code, or some other count."""


class AdaptiveChat(ABC):
    """A chat model that gives up the parts of a request which its server does not take.

    A refusal only suggests which part is at fault, since a server may echo the user's text in it. The part is
    given up for the run once the same request succeeds without it.
    """

    def __init__(self, section: str, settings: ChatModel) -> None:
        self.section, self.settings = section, settings
        self.extra_body: dict[str, Any] = with_environment(section, settings.extra_body)
        self._always_dropped: frozenset[str] | None = None
        """Every request that succeeded went without these parts. It is None until one has."""
        self._most_tokens: int | None = None

    async def __call__(self, request: Request) -> Reply:
        dropped, most = self._always_dropped or frozenset(), self._most_tokens
        while True:
            capped = _capped(request, most)
            body = self.body(capped, dropped)
            try:
                reply = await self.send(body)
                break
            except CallFailed as error:
                # Each pass gives up one more part or lowers the limit, so this ends.
                if part := self.refused_part(error, body):
                    if part == "temperature" and self._is_taken(part):
                        raise
                    dropped |= {part}
                elif not (most := self._named_limit(error, capped)):
                    raise self._with_advice(error) from None
        # A part that the server took in any other request stays in the next.
        self._always_dropped = dropped & (dropped if self._always_dropped is None else self._always_dropped)
        self._most_tokens = most or self._most_tokens
        return with_known_reason(replace(reply, notice=self._notice(dropped)))

    def learnt_body(self, request: Request) -> dict[str, Any]:
        """Return the request's body in the form that the server has taken so far."""
        return self.body(_capped(request, self._most_tokens), self._always_dropped or frozenset())

    @property
    def learnt_notice(self) -> str | None:
        return self._notice(self._always_dropped or frozenset())

    def can_adapt(self, error: CallFailed, request: Request) -> bool:
        """Return whether a call would try another form of the request after this error."""
        limit = self._named_limit(error, _capped(request, self._most_tokens))
        return bool(limit or self.refused_part(error, self.learnt_body(request)))

    def _notice(self, dropped: Set[str]) -> str | None:
        notices = [f"The {self.section} {text}" for part, text in _NOTICES.items() if part in dropped]
        return " ".join(notices) or None

    @abstractmethod
    def body(self, request: Request, dropped: Set[str]) -> dict[str, Any]:
        """Return the request's body, without the `dropped` parts."""

    @abstractmethod
    async def send(self, body: dict[str, Any]) -> Reply: ...

    @abstractmethod
    def refused_part(self, error: CallFailed, body: dict[str, Any]) -> str | None:
        """Return the part of the body that the error seems to refuse, unless the user chose it."""

    def _is_taken(self, part: str) -> bool:
        return self._always_dropped is not None and part not in self._always_dropped

    def _named_limit(self, error: CallFailed, request: Request) -> int | None:
        """Return the model's limit on output tokens, if the error names one below what was asked for."""
        if not (isinstance(error, Rejected) and request.max_tokens and _TOKEN_LIMIT.search(str(error))):
            return None
        chosen = self.settings.max_tokens if "max_tokens" in self.settings.model_fields_set else None
        numbers = map(int, _NUMBER.findall(str(error)))
        return max((n for n in numbers if (chosen or _LEAST_LIMIT) <= n < request.max_tokens), default=None)

    def _with_advice(self, error: CallFailed) -> CallFailed:
        chosen = self.settings.model_fields_set & {"temperature", "top_p", "max_tokens", "guardrail"}
        said = str(error).lower().replace("_", "")
        named = [
            name for name in (*sorted(chosen), *self.extra_body) if name.lower().replace("_", "") in said
        ]
        if named and isinstance(error, Rejected):
            error.advice = f'refuses "{named[0]}". Change or remove it in [{self.section}].'
        return error


def _capped(request: Request, most: int | None) -> Request:
    return replace(request, max_tokens=min(filter(None, [request.max_tokens, most]), default=None))
