"""HTTP to an OpenAI-compatible server, with each failure classified once."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from yarl import URL

from ragtide.calls.http import Connection, Response, retry_after
from ragtide.calls.server import TOO_LONG
from ragtide.errors import (
    BadInput,
    CallFailed,
    CutOff,
    Rejected,
    Stopped,
    Throttled,
    Transient,
)
from ragtide.suite.literals import with_environment
from ragtide.suite.settings import Endpoint, check_url

_OPENAI = "https://api.openai.com/v1"
_FILTERED = re.compile(
    r"data_?inspection_?failed|content_filter|content_policy|invalid_prompt|flagged_input"
    r"|\b(input|prompt|content|message|text)s? (was|were|is|are|has been|have been) flagged",
    re.I,
)
"""This matches a filter's codes, and words that blame the text. An account or a key can be flagged too."""
_UNPAID = re.compile(
    r"Arrearage|BillOverdue|CommodityNotPurchased|credit_balance|billing_|free allocated quota",
    re.I,
)
_CUT_OFF = re.compile(r"(max_tokens|output limit)\b.{0,40}\breached", re.I)
_NO_MODEL = re.compile(r"model_not_found|invalid model|model\b.{0,80}\b(not found|does not exist)", re.I)


def default_base_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or _OPENAI


def key_variable(settings: Endpoint, default_url: str) -> str | None:
    """Return the name of the variable whose key this server may be sent.

    A suite can come from someone else, so the default key goes only to the servers that it is meant for.
    """
    if settings.api_key_env:
        return settings.api_key_env
    url = (settings.base_url or default_url).partition("?")[0].rstrip("/")
    meant_for = URL(url) in (URL(default_url.partition("?")[0].rstrip("/")), URL(_OPENAI))
    return "OPENAI_API_KEY" if meant_for else None


class OpenAIServer(Connection):
    """One section's endpoint. Making it checks the settings; `async with` opens the connections."""

    def __init__(self, section: str, settings: Endpoint) -> None:
        self.model = settings.model.removeprefix("openai/")
        try:
            address, _, query = (settings.base_url or check_url(default_base_url())).partition("?")
        except ValueError as error:
            raise BadInput(f"OPENAI_BASE_URL: {error}") from None
        values = [(name, with_environment(section, value)) for name, value in URL(f"?{query}").query.items()]
        self._key_name = key_variable(settings, default_base_url())
        key = os.environ.get(self._key_name or "", "").strip()
        url = URL(address.rstrip("/"))
        name, secrets = f"The {section} ({settings.model} at {url})", [key, *(value for _, value in values)]
        super().__init__(name, url.with_query(values), section, settings, secrets)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._has_headers = bool(settings.headers)
        for header, value in with_environment(section, settings.headers).items():
            if not (value.strip().isascii() and value.strip().isprintable()):
                raise BadInput(
                    f"{section}.headers: {header} holds characters that no header has. Set it again."
                )
            self._headers[header.title() if header.lower() == "authorization" else header] = value.strip()
        # A server on the user's own machine needs no key.
        if (
            not key
            and not settings.headers
            and (url == URL(_OPENAI) or self._key_name not in (None, "OPENAI_API_KEY"))
        ):
            raise BadInput(
                f"{section}: the environment variable that api_key_env names (by default OPENAI_API_KEY) is "
                "empty. Put the key in it, or set base_url to a server that needs none."
            )
        if not (key.isascii() and key.isprintable()):
            raise BadInput(f"{section}: {self._key_name} holds characters that no key has. Set it again.")

    async def post(self, path: str, body: Mapping[str, object]) -> dict[str, Any]:
        return self.result(await self.request("POST", path, body))

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] = {},
        is_file: bool = False,
    ) -> Response:
        url = (self.url / path).with_query(self.url.query).update_query(query)
        return await self.send(method, url, self._headers, body, is_file)

    def result(self, response: Response) -> dict[str, Any]:
        """Return the response's JSON, or raise its failure."""
        text = response.text
        if response.status != 200:
            raise self.failure(response)
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or reply.get("error"):
            raise Transient(f"the server sent no result: {self.quoted(text)}")
        return reply

    def failure(self, response: Response) -> Exception:
        status, text = response.status, response.text
        said = f"HTTP {status}: {self.quoted(text)}"
        # DashScope gives its per-minute token limit the code that OpenAI gives an empty account.
        dashscope = re.search(
            "aliyun|alibabacloud|dashscope|qwen|allocated quota", f"{self.name} {text}", re.I
        )
        if status == 413 or (
            TOO_LONG.search(text) if status not in (429, 504) else "Request too large" in text
        ):
            return CallFailed(f"the input is too long for the model's context window. {said}")
        if status < 500 and _FILTERED.search(text):
            return CallFailed(f"the server's content filter refused it. {said}")
        if status == 400 and _CUT_OFF.search(text):
            return CutOff(f"the reply was cut off at the token limit. Raise {self.section}.max_tokens.")
        # OpenRouter holds credit for each open call, and frees it as they return.
        if status == 402 and (wait := retry_after(response.headers)) is not None:
            return Throttled(said, wait)
        if status == 402 or _UNPAID.search(text) or ("insufficient_quota" in text and not dashscope):
            return Stopped(f"{self.name} refuses the account. Check its billing. {said}")
        advice = self._advice(status, text)
        if status < 400 or status in (401, 404, 405):
            return Stopped(f"{self.name} {advice} {said}")
        # Any other refusal may be of this one item. The run stops if all are refused alike.
        return Rejected(said, advice) if advice else self.by_status(response)

    def _advice(self, status: int, text: str) -> str | None:
        if status in (401, 403):
            if self._has_headers:
                return f"refuses the key. Check {self.section}.headers."
            if self._key_name:
                return f"refuses the key. Check {self._key_name}."
            return (
                f"was sent no key, and refuses the call. Name the variable that holds its key, in "
                f'[{self.section}]:\napi_key_env = "OPENAI_API_KEY"\n'
            )
        if status < 400 or status in (404, 405) or (status != 429 and _NO_MODEL.search(text)):
            return "was not found. Check model, and base_url with its /v1."
        if status == 400 and "enable_thinking" in text:
            return f"needs a setting. Set extra_body = {{ enable_thinking = false }} in [{self.section}]."
        return None


def token_count(reply: Mapping[str, Any], *keys: str) -> int | None:
    """Return the first of these counts that the reply's usage, or its details of the prompt, holds."""
    usage = reply.get("usage")
    places = [usage, usage.get("prompt_tokens_details")] if isinstance(usage, dict) else []
    counts = (place.get(key) for key in keys for place in places if isinstance(place, dict))
    return next((count for count in counts if isinstance(count, int)), None)
