"""Removal of a request's secrets from messages, since servers echo the values that they refuse."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, unquote_plus

from ragtide.language.template import environment
from ragtide.suite.literals import literal_texts, request_texts
from ragtide.suite.settings import Section


class Scrubber:
    """Hides a section's literal values, the variables that it reads, and any further `secrets`."""

    def __init__(self, section: str, settings: Section, secrets: Iterable[str] = ()) -> None:
        given = settings.model_dump(mode="json")
        variables = [*secrets, *environment(section, request_texts(given)).values()]
        # A server may echo just one part of "Bearer TOKEN" or of a URL.
        composed = [*variables, *literal_texts({"headers": given.get("headers")})]
        parts = [part for text in composed for part in re.split(r"\s+|[?&](?:[^&=]*=)?", text)]
        values = [*variables, *literal_texts(given), *parts]
        values += [decode(value) for value in values for decode in (unquote, unquote_plus)]
        forms = {
            form
            for value in values
            for escaped in [json.dumps(value)[1:-1]]
            for form in (value, quote(value, safe=""), escaped, escaped.replace("/", "\\/"))
        }
        # A stand-in key such as "x" is not worth garbling every message for.
        self._secrets = sorted((form for form in forms if len(form) > 6), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """Return a server's words without the secrets, on one line of at most 500 characters."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return " ".join(text.split())[:500]
