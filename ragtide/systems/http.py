"""A user's RAG service over HTTP. Values are encoded to suit the URL or body, never pasted in."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from yarl import URL

from ragtide.calls.http import Connection
from ragtide.errors import BadInput, CallFailed, Rejected, SessionLost, Stopped
from ragtide.language.template import environment, fill, variables
from ragtide.models.whole import check_finished
from ragtide.records import Reply, SystemInput, SystemOutput
from ragtide.suite.platforms import find_preset
from ragtide.suite.suite import Suite
from ragtide.suite.systems import GENERATORS, RETRIEVERS, Http, HttpGenerator, HttpRetriever, SystemKind
from ragtide.systems.events import BROKE_OFF, CLOSED, ERRORS, UNCLOSED, after_closing, read_events
from ragtide.systems.own import arguments
from ragtide.systems.platforms import continued, finished, with_route
from ragtide.systems.replies import Received, holds_answer, parse_json, read_output, reported_error, search

_FINISH_REASONS = {False: "choices[:1].finish_reason", True: "[].data.choices[0].finish_reason"}
"""These paths are for a whole reply and for a stream."""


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
        self._preset = find_preset(settings.preset) if settings.preset else None
        self._app_id = settings.app_id and fill(settings.app_id, self._secrets)
        self._sessions: set[str | None] = {None}
        """These sessions have been used since the system was opened, and not only by a stopped run."""

    async def __call__(self, given: SystemInput) -> SystemOutput:
        try:
            output = self.read(given, await self.fetch(given))
        except Rejected as error:
            # Services say in many ways that they have forgotten a session, so any refusal may mean it.
            if given.service_session not in self._sessions:
                raise SessionLost(str(error)) from None
            raise
        self._sessions.add(output.service_session)
        return output

    async def fetch(self, given: SystemInput) -> Received:
        settings, preset = self._settings, self._preset
        values = arguments(settings, continued(preset, given) if preset else given)
        values |= self._secrets | {"app_id": self._app_id}
        texts = {name: _as_text(value) for name, value in values.items()}
        # Dots are encoded too, or a question of ".." would climb the path.
        encoded = {name: quote(text, safe="").replace("..", "%2E%2E") for name, text in texts.items()}
        url = URL(quote(self._start + fill(self._rest, encoded), safe="%/:=&?~+!$,;'@()*[]"), encoded=True)
        url = with_route(url, fill(preset.route, encoded)) if preset else url
        headers = {name: text for name, value in settings.headers.items() if (text := fill(value, texts))}
        method = settings.method or ("GET" if settings.body is None else "POST")
        response = await self.server.send(method, url, headers, _filled(settings.body, values, texts))
        # A 403 may be a firewall refusing one question. If all get it, the pool stops the run.
        if response.status == 401 or 300 <= response.status < 400:
            said = f"HTTP {response.status}: {self.server.quoted(response.text)}"
            raise Stopped(f"{self.server.name} refuses or redirects the call. Check its url and key. {said}")
        if response.status >= 400:
            raise self.server.by_status(response)
        if response.chunks is not None:
            return read_events(response.chunks)
        try:
            return Received(parse_json(response.text))
        except (ValueError, RecursionError):
            # A login page or a broken reply must not be scored as the answer.
            if not response.headers.get("content-type", "").startswith("text/plain"):
                raise Rejected(
                    f"the reply is neither JSON nor text/plain: {self.server.quoted(response.text)}"
                ) from None
            return Received(response.text)

    def read(self, given: SystemInput, reply: Received) -> SystemOutput:
        settings = self._settings
        for path in (settings.error, ERRORS if reply.is_events else None):
            if said := reported_error(path, reply):
                raise Rejected(f"the service reports an error: {self.server.quoted(said)}")
        if reply.is_events and settings.done and not search("done", settings.done, reply.value):
            raise Rejected(BROKE_OFF)
        try:
            # Many services pass on their model's reply, with the reason for which it ended.
            for reason in search("finish_reason", _FINISH_REASONS[reply.is_events], reply.value) or ():
                check_finished(Reply("", str(reason)))
            output = read_output(settings, reply)
        except CallFailed as error:
            raise Rejected(self.server.quoted(str(error))) from None
        if reply.is_events:
            rest = after_closing(reply.value)
            # A step of a workflow may say that it is complete before the answer begins.
            closes = settings.done or (
                rest is not None and not holds_answer(settings, Received(rest, is_events=True))
            )
            output = replace(output, finish_reason=CLOSED if closes else UNCLOSED)
        return finished(self._preset, settings, given, reply, output) if self._preset else output


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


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
    """Fill in a JSON template. A string that is just one variable becomes its value, such as a list.

    A key whose session or id does not exist is left out.
    """
    if isinstance(template, dict):
        unset = [f"${{{name}}}" for name in ("session", "app_id") if values[name] is None]
        return {key: _filled(entry, values, texts) for key, entry in template.items() if entry not in unset}
    if isinstance(template, list):
        return [_filled(entry, values, texts) for entry in template]
    if not isinstance(template, str):
        return template
    return next(
        (value for name, value in values.items() if template == f"${{{name}}}"), fill(template, texts)
    )


RETRIEVERS.add("http", SystemKind(HttpRetriever, HttpSystem))
GENERATORS.add("http", SystemKind(HttpGenerator, HttpSystem))
