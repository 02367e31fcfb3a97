"""HTTP to an OpenAI-compatible server, with each failure classed once."""

import json
import os
import re
import time
import urllib.request
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Self

import aiohttp
from yarl import URL

from ragtide.errors import (
    BadInput,
    CallFailed,
    Rejected,
    Stopped,
    Throttled,
    TimedOut,
    Transient,
    Unreachable,
)
from ragtide.suite.settings import Endpoint, check_url

_OPENAI = "https://api.openai.com/v1"
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|range of input length|maximum context|too many (input )?tokens"
    r"|(prompt|input) is too (long|large)|string_above_max_length",
    re.I,
)
_FILTERED = re.compile(r"data_?inspection_?failed|content_filter|content_policy|invalid_prompt", re.I)
_UNPAID = re.compile(
    r"Arrearage|BillOverdue|CommodityNotPurchased|credit_balance|billing_|free allocated quota",
    re.I,
)
_NO_MODEL = re.compile(r"model_not_found|invalid model|model\b.{0,80}\b(not found|does not exist)", re.I)


class OpenAIServer:
    """One section's endpoint. Making it checks the settings; `async with` opens the connections."""

    def __init__(self, section: str, settings: Endpoint) -> None:
        self._section, self._settings = section, settings
        self.model = settings.model.removeprefix("openai/")
        try:
            url = settings.base_url or check_url(os.environ.get("OPENAI_BASE_URL") or _OPENAI)
        except ValueError as error:
            raise BadInput(f"OPENAI_BASE_URL: {error}") from None
        self.url = URL(url.rstrip("/"))
        self.name = f"The {section} ({settings.model} at {self.url})"
        self._key = os.environ.get(settings.api_key_env, "").strip()
        # A server on the user's own machine needs no key.
        wanted = self.url == URL(_OPENAI) or settings.api_key_env != "OPENAI_API_KEY"
        if wanted and not self._key:
            raise BadInput(
                f"{section}: the environment variable that api_key_env names (by default OPENAI_API_KEY) is "
                "empty. Put the key in it, or set base_url to a server that needs none."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadInput(
                f"{section}: {settings.api_key_env} holds characters that no key has. Set it again."
            )

    async def __aenter__(self) -> Self:
        host = self.url.host or ""
        direct = host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=aiohttp.ClientTimeout(total=self._settings.timeout, sock_connect=5),
            proxy=None if direct else urllib.request.getproxies().get(self.url.scheme),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post(self, path: str, body: Mapping[str, object]) -> dict[str, Any]:
        url = (self.url / path).with_query(self.url.query)
        try:
            async with self._session.post(url, json=body, allow_redirects=False) as response:
                text = await response.text("utf-8", errors="replace")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(f"{error}.") from None
        except TimeoutError:
            seconds = self._settings.timeout
            raise TimedOut(
                f"no reply in {seconds:g} s. If it needs longer, raise {self._section}.timeout."
            ) from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection broke ({type(error).__name__}).") from None
        if response.status != 200:
            raise self._failure(response.status, response.headers, text)
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or reply.get("error"):
            raise Transient(f"the server sent no result: {self._quoted(text)}")
        return reply

    def _quoted(self, text: str) -> str:
        # Servers echo the key that they refuse. A stand-in key such as "x" is not worth garbling the text.
        hidden = text.replace(self._key, "[key]") if len(self._key) > 6 else text
        return " ".join(hidden.split())[:500]

    def _failure(self, status: int, headers: Mapping[str, str], text: str) -> Exception:
        said = f"HTTP {status}: {self._quoted(text)}"
        # DashScope gives its per-minute token limit the code that OpenAI gives an empty account.
        dashscope = re.search(
            "aliyun|alibabacloud|dashscope|qwen|allocated quota", f"{self.name} {text}", re.I
        )
        if status == 413 or (_TOO_LONG.search(text) if status != 429 else "Request too large" in text):
            return CallFailed(f"the input is too long for the model's context window. {said}")
        if status < 500 and _FILTERED.search(text):
            return CallFailed(f"the server's content filter refused it. {said}")
        if status == 402 or _UNPAID.search(text) or ("insufficient_quota" in text and not dashscope):
            return Stopped(f"{self.name} refuses the account. Check its billing. {said}")
        if status in (401, 403):
            return Stopped(f"{self.name} refuses the key. Check {self._settings.api_key_env}. {said}")
        if status < 400 or status in (404, 405) or _NO_MODEL.search(text):
            return Stopped(f"{self.name} was not found. Check model, and base_url with its /v1. {said}")
        wait = _retry_after(headers)
        if status == 429 or (status == 503 and (wait or re.search("server busy|loading model", text, re.I))):
            return Throttled(said, wait)
        return Transient(said) if status in (408, 409) or status >= 500 else Rejected(said)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        after = headers.get("retry-after", "")
        return max(
            0.0,
            float(after) if after[:1].isdigit() else parsedate_to_datetime(after).timestamp() - time.time(),
        )
    except ValueError:
        return None


def token_count(reply: Mapping[str, Any], key: str) -> int | None:
    usage = reply.get("usage")
    count = usage.get(key) if isinstance(usage, dict) else None
    return count if isinstance(count, int) else None
