"""A chat model on an OpenAI-compatible server."""

import re
from collections.abc import Callable
from typing import Any

from ragtide.errors import CallFailed, Rejected, Stopped, Transient
from ragtide.language.words import length
from ragtide.providers.openai_server import OpenAIServer, token_count
from ragtide.records import Reply, Request, digest
from ragtide.suite.settings import ChatModel

_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|object|mode)|structured output|guided|grammar", re.I
)


def chat_identity(settings: ChatModel) -> str:
    """The model and the settings that can change its verdicts, for a signature."""
    parts = [settings.model, f"temp:{settings.temperature:g}" if settings.temperature is not None else ""]
    if settings.top_p is not None or settings.extra_body:
        parts.append(f"settings:{digest(settings.top_p, settings.extra_body)[:6]}")
    return "|".join(filter(None, parts))


class OpenAIChat:
    """Learns from refusals which parameters the server takes, and tells `note` what it gave up."""

    def __init__(self, section: str, settings: ChatModel, note: Callable[[str], None]) -> None:
        self.server = OpenAIServer(section, settings)
        self._section, self._settings, self._note = section, settings, note
        self._refused: set[str] = set()

    def key(self, request: Request) -> str:
        return digest(str(self.server.url), chat_identity(self._settings), request.messages, request.schema)

    async def __call__(self, request: Request, cutoffs: int = 0) -> Reply:
        """Each earlier cut-off doubles the room for the reply."""
        while True:
            body = self._body(request, cutoffs)
            try:
                return _reply(await self.server.post("chat/completions", body))
            except Rejected as error:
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
            limit: settings.max_tokens and settings.max_tokens * 2**cutoffs,
        }
        if request.schema and "json_schema" not in refused:
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in refused:
            body["response_format"] = {"type": "json_object"}
        return settings.extra_body | {key: value for key, value in body.items() if value is not None}

    def _blame(self, error: Rejected, body: dict[str, Any]) -> str:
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
            self._note(f"The {section} refuses temperature, so it ran at its own default.")
            return "temperature"
        if "response_format" in body and _FORMAT.search(said):
            self._note(
                f"The {section}'s server takes no JSON schema, so the prompt alone shaped its replies."
            )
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
        content = choice["message"].get("content") or choice["message"].get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        # A JSON escape can make half a character, which parquet cannot hold.
        text = content.encode(errors="replace").decode()
    except (LookupError, TypeError, AttributeError):
        raise Transient("the server's reply holds no message.") from None
    tokens = (token_count(body, key) for key in ("prompt_tokens", "completion_tokens"))
    return Reply(text, choice.get("finish_reason"), *tokens)
