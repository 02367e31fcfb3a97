"""The vendor `openai`: models on any OpenAI-compatible server."""

import re
from collections.abc import Set
from typing import Any

from ragtide.errors import CallFailed, Rejected, Transient
from ragtide.models.chat import AdaptiveChat
from ragtide.models.openai_embedder import OpenAIEmbedder
from ragtide.models.openai_server import OpenAIServer, token_count
from ragtide.models.registry import VENDORS, Vendor
from ragtide.records import Reply, Request, valid_text
from ragtide.suite.settings import ChatModel

_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|object|mode)|structured output|guided|grammar", re.I
)
_CACHE_READ = ("cached_tokens", "prompt_cache_hit_tokens")
"""The first is OpenAI's and DashScope's name, and the second DeepSeek's."""
_CACHE_WRITE = ("cache_write_tokens", "cache_creation_input_tokens")
"""The first is OpenAI's name, and the second DashScope's."""


class OpenAIChat(AdaptiveChat):
    def __init__(self, section: str, settings: ChatModel) -> None:
        super().__init__(section, settings)
        self.server = OpenAIServer(section, settings)

    async def send(self, body: dict[str, Any]) -> Reply:
        return read_reply(await self.server.post("chat/completions", body))

    def body(self, request: Request, dropped: Set[str]) -> dict[str, Any]:
        settings = self.settings
        limit = "max_completion_tokens" if "max_tokens" in dropped else "max_tokens"
        body: dict[str, Any] = {
            "model": self.server.model,
            "messages": request.messages,
            "temperature": None if "temperature" in dropped else settings.temperature,
            "top_p": settings.top_p,
            "stop": settings.stop or None,
            # OpenAI refuses a request that has both limits.
            limit: None if "max_completion_tokens" in self.extra_body else request.max_tokens,
        }
        if request.schema and "json_schema" not in dropped:
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in dropped:
            body["response_format"] = {"type": "json_object"}
        return self.extra_body | {key: value for key, value in body.items() if value is not None}

    def refused_part(self, error: CallFailed, body: dict[str, Any]) -> str | None:
        said, own = str(error), body.keys() - self.extra_body.keys()
        # Some servers refuse a schema with a 5xx.
        is_schema_fault = isinstance(error, Transient) and re.search("response_format|json_schema", said)
        if not (isinstance(error, Rejected) or is_schema_fault):
            return None
        if "max_tokens" in own and "max_completion_tokens" in said:
            return "max_tokens"
        if "temperature" in own - self.settings.model_fields_set and "temperature" in said:
            return "temperature"
        if "response_format" in own and _FORMAT.search(said):
            return str(body["response_format"]["type"])
        return None


def read_reply(body: dict[str, Any]) -> Reply:
    try:
        choice = body["choices"][0]
        message = choice.get("message") or {}
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        text = valid_text(content)
    except (LookupError, TypeError, AttributeError):
        raise Transient("the server's reply holds no message.") from None
    given, written, total = (
        token_count(body, f"{part}_tokens") for part in ("prompt", "completion", "total")
    )
    # Gemini bills its thinking, and counts it only in the total.
    if given is not None and total is not None:
        written = max(written or 0, total - given)
    reason = "error" if choice.get("error") else choice.get("finish_reason")
    return Reply(
        text,
        None if reason is None else valid_text(str(reason)),
        given,
        written,
        cache_read_tokens=token_count(body, *_CACHE_READ),
        cache_write_tokens=token_count(body, *_CACHE_WRITE),
    )


VENDORS.add("openai", Vendor(OpenAIChat, OpenAIEmbedder))
