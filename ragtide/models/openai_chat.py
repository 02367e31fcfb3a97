"""A chat model on an OpenAI-compatible server."""

import re
from dataclasses import replace
from typing import Any

from ragtide.errors import CallFailed, Rejected, Stopped, Transient
from ragtide.language.words import length
from ragtide.models.chat import downgrade_notice, room
from ragtide.models.openai_server import OpenAIServer, token_count
from ragtide.records import Reply, Request
from ragtide.suite.literals import with_environment
from ragtide.suite.settings import ChatModel

_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|object|mode)|structured output|guided|grammar", re.I
)


class OpenAIChat:
    """Learns from refusals which parameters the server takes."""

    def __init__(self, section: str, settings: ChatModel) -> None:
        self.server = OpenAIServer(section, settings)
        self._section, self._settings = section, settings
        self._extra_body: dict[str, Any] = with_environment(section, settings.extra_body)
        self._refused: set[str] = set()

    async def __call__(self, request: Request, cutoffs: int = 0) -> Reply:
        while True:
            body, notice = self._body(request, cutoffs), downgrade_notice(self._section, self._refused)
            try:
                return replace(_reply(await self.server.post("chat/completions", body)), notice=notice)
            except (Rejected, Transient) as error:
                # Some servers refuse a schema with a 5xx.
                if isinstance(error, Transient) and not re.search("response_format|json_schema", str(error)):
                    raise
                # Each pass gives up one more of four parameters, so this ends.
                self._refused.add(self._blame(error, body))

    def _body(self, request: Request, cutoffs: int) -> dict[str, Any]:
        settings, refused = self._settings, self._refused
        limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body: dict[str, Any] = {
            "model": self.server.model,
            "messages": request.messages,
            "temperature": None if "temperature" in refused else settings.temperature,
            "top_p": settings.top_p,
            "stop": settings.stop or None,
            limit: room(settings, request, cutoffs),
        }
        if request.schema and "json_schema" not in refused:
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in refused:
            body["response_format"] = {"type": "json_object"}
        return self._extra_body | {key: value for key, value in body.items() if value is not None}

    def _blame(self, error: CallFailed, body: dict[str, Any]) -> str:
        """The parameter to do without. One that the user chose is never dropped."""
        said, section = str(error), self._section
        chosen = {*self._settings.model_fields_set & {"temperature", "top_p"}, *self._settings.extra_body}
        for name in chosen:
            if name in said:
                raise Stopped(
                    f'{self.server.name} refuses "{name}". Change or remove it in [{section}]. {said}'
                )
        if "max_tokens" in body and "max_completion_tokens" in said:
            return "max_tokens"
        if "temperature" in body and "temperature" in said:
            return "temperature"
        if "response_format" in body and _FORMAT.search(said):
            return str(body["response_format"]["type"])
        if "enable_thinking" in said:
            advice = f"Set extra_body = {{ enable_thinking = false }} in [{section}]."
            raise Stopped(f"{self.server.name} needs a setting. {advice} {said}")
        raise error


def check_read_whole(request: Request, reply: Reply) -> None:
    """Ollama cuts a long prompt down to its context size, a power of two, and says so only in its log."""
    tokens = reply.input_tokens or 0
    filled = any(abs(tokens - 2**power) <= 4 for power in range(11, 18))
    if filled and sum(length(message["content"]) for message in request.messages) > tokens:
        raise CallFailed(f"the server read only {tokens:,} tokens of the prompt. Raise its context size.")


def _reply(body: dict[str, Any]) -> Reply:
    try:
        choice = body["choices"][0]
        message = choice.get("message") or {}
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        # A JSON escape can make half a character, which parquet cannot hold.
        text = content.encode(errors="replace").decode()
    except (LookupError, TypeError, AttributeError):
        raise Transient("the server's reply holds no message.") from None
    given, written = (token_count(body, key) for key in ("prompt_tokens", "completion_tokens"))
    return Reply(text, choice.get("finish_reason"), given, written)
