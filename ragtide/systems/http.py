"""A user's RAG service over HTTP. Values are encoded to suit the URL or body, never pasted in."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from yarl import URL

from ragtide.calls.http import Connection
from ragtide.errors import BadInput, Rejected, Stopped
from ragtide.language.template import environment, fill, variables
from ragtide.records import SystemInput, SystemOutput
from ragtide.suite.suite import Suite
from ragtide.suite.systems import GENERATORS, RETRIEVERS, Http, HttpGenerator, HttpRetriever, SystemKind
from ragtide.systems.own import arguments, read_output


class HttpSystem:
    def __init__(self, section: str, suite: Suite) -> None:
        settings: Http = getattr(suite, section)
        self._settings, self._secrets = settings, environment(section, settings.templates)
        start, self._rest = settings.url_parts
        # A variable here holds a host or a whole address, so its value is not encoded.
        self._start = fill(start, self._secrets)
        if self._rest.startswith("/"):
            self._start = self._start.rstrip("/")
        origin = _origin(section, start, self._start)
        secrets = (
            [*self._secrets.values(), origin.raw_host or ""] if variables(start) else self._secrets.values()
        )
        name = f"The {section} ({start if variables(start) else origin})"
        self.server = Connection(name, origin, section, settings, secrets)

    async def __call__(self, given: SystemInput) -> SystemOutput:
        settings = self._settings
        values = arguments(settings, given) | self._secrets
        texts = {
            name: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for name, v in values.items()
        }
        # Dots are encoded too, or a question of ".." would climb the path.
        encoded = {name: quote(text, safe="").replace("..", "%2E%2E") for name, text in texts.items()}
        url = URL(quote(self._start + fill(self._rest, encoded), safe="%/:=&?~+!$,;'@()*[]"), encoded=True)
        headers = {name: fill(value, texts) for name, value in settings.headers.items()}
        method = settings.method or ("GET" if settings.body is None else "POST")
        response = await self.server.send(method, url, headers, _filled(settings.body, values, texts))
        # A 403 may be a firewall refusing one question. If all get it, the pool stops the run.
        if response.status == 401 or 300 <= response.status < 400:
            said = f"HTTP {response.status}: {self.server.quoted(response.text)}"
            raise Stopped(f"{self.server.name} refuses or redirects the call. Check url and headers. {said}")
        if response.status >= 400:
            raise self.server.by_status(response)
        try:
            # Numbers stay as they were sent: a source of 1.10 is not 1.1.
            reply = json.loads(response.text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            # A login page or a broken reply must not be scored as the answer.
            if not response.headers.get("content-type", "").startswith("text/plain"):
                raise Rejected(
                    f"the reply is neither JSON nor text/plain: {self.server.quoted(response.text)}"
                ) from None
            reply = response.text
        return read_output(settings, reply)


def _origin(section: str, template: str, url: str) -> URL:
    with suppress(ValueError):
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and "@" not in parsed.raw_authority:
            return parsed.origin()
    raise BadInput(
        f"{section}.url: {template} does not give an address such as https://host, without a password. "
        "Correct it."
    )


def _filled(template: Any, values: Mapping[str, Any], texts: Mapping[str, str]) -> Any:
    """Fill in a JSON template. A string that is just one variable becomes its value, such as a list."""
    if isinstance(template, dict):
        return {key: _filled(entry, values, texts) for key, entry in template.items()}
    if isinstance(template, list):
        return [_filled(entry, values, texts) for entry in template]
    if not isinstance(template, str):
        return template
    return next(
        (value for name, value in values.items() if template == f"${{{name}}}"), fill(template, texts)
    )


RETRIEVERS.add("http", SystemKind(HttpRetriever, HttpSystem))
GENERATORS.add("http", SystemKind(HttpGenerator, HttpSystem))
