"""The vendor `openai`: models on any OpenAI-compatible server."""

import re
from typing import Any

from ragtide.errors import CallFailed, Rejected, Stopped, Transient
from ragtide.models.chat import AdaptiveChat
from ragtide.models.openai_embedder import OpenAIEmbedder
from ragtide.models.openai_server import OpenAIServer, token_count
from ragtide.models.registry import VENDORS, Vendor
from ragtide.records import Reply, Request, valid_text
from ragtide.suite.settings import ChatModel

_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|object|mode)|structured output|guided|grammar", re.I
)


class OpenAIChat(AdaptiveChat):
    def __init__(self, section: str, settings: ChatModel) -> None:
        super().__init__(section, settings)
        self.server = OpenAIServer(section, settings)

    async def send(self, body: dict[str, Any]) -> Reply:
        return _reply(await self.server.post("chat/completions", body))

    def body(self, request: Request, max_tokens: int | None) -> dict[str, Any]:
        settings, refused = self.settings, self.refused
        limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body: dict[str, Any] = {
            "model": self.server.model,
            "messages": request.messages,
            "temperature": None if "temperature" in refused else settings.temperature,
            "top_p": settings.top_p,
            "stop": settings.stop or None,
            limit: max_tokens,
        }
        if request.schema and "json_schema" not in refused:
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in refused:
            body["response_format"] = {"type": "json_object"}
        return self.extra_body | {key: value for key, value in body.items() if value is not None}

    def rejected_parameter(self, error: CallFailed, body: dict[str, Any]) -> str:
        said, section = str(error), self.section
        # Some servers refuse a schema with a 5xx.
        if not (
            isinstance(error, Rejected)
            or (isinstance(error, Transient) and re.search("response_format|json_schema", said))
        ):
            raise error
        chosen = {*self.settings.model_fields_set & {"temperature", "top_p"}, *self.settings.extra_body}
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


def _reply(body: dict[str, Any]) -> Reply:
    try:
        choice = body["choices"][0]
        message = choice.get("message") or {}
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        text = valid_text(content)
    except (LookupError, TypeError, AttributeError):
        raise Transient("the server's reply holds no message.") from None
    given, written = (token_count(body, key) for key in ("prompt_tokens", "completion_tokens"))
    return Reply(text, choice.get("finish_reason"), given, written)


VENDORS.add("openai", Vendor(OpenAIChat, OpenAIEmbedder))
