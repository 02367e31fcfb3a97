"""The values that a suite writes into requests. Any may be a secret, so only their hashes are kept."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ragtide.language.template import environment, fill, variables
from ragtide.records import digest

_VALUES, _URLS = ("headers", "body", "extra_body"), ("url", "base_url")
_QUERY_VALUE = re.compile(r"([?&](?:[^&=]*=)?)([^&]+)")
_SHOWN = re.compile(r"(?:\$\{[^{}]*\}|\s)*|\[hash [0-9a-f]{8}\]")
"""This matches text that holds nothing but variables, or that is a hash already."""


def hidden(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a suite's or a section's settings with a hash in place of each literal value of a request."""
    return _replaced(settings, hashed)


def request_texts(settings: Mapping[str, Any]) -> list[str]:
    """Return each text that these settings write into a header, a query or a body."""
    found: list[str] = []

    def collect(value: Any) -> Any:
        found.extend(texts_in(value))
        return value

    _replaced(settings, collect)
    return found


def literal_texts(settings: Mapping[str, Any]) -> list[str]:
    return [text for text in request_texts(settings) if not _SHOWN.fullmatch(text)]


def with_environment(section: str, value: Any) -> Any:
    """Return a JSON value with each `${env:NAME}` in it filled in. All other text stays as it is."""

    def filled(leaf: Any) -> Any:
        if not isinstance(leaf, str) or not (values := environment(section, [leaf])):
            return leaf
        return fill(leaf, {name: f"${{{name}}}" for name in variables(leaf)} | values)

    return _each_leaf(value, filled)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from texts_in(entry)


def _replaced(settings: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    result = dict(settings)
    for key, value in settings.items():
        if key == "dimensions":
            result[key] = {name: _replaced(definition, change) for name, definition in value.items()}
        elif key in ("retriever", "rerank", "generator", "judge", "embedder") and isinstance(value, dict):
            result[key] = _replaced(value, change)
        elif key in _VALUES:
            result[key] = _each_leaf(value, change)
        elif key in _URLS and isinstance(value, str) and "?" in value:
            start = value.index("?")
            result[key] = value[:start] + _QUERY_VALUE.sub(lambda m: m[1] + change(m[2]), value[start:])
    return result


def _each_leaf(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each_leaf(entry, change) for key, entry in value.items()}
    return [_each_leaf(entry, change) for entry in value] if isinstance(value, list) else change(value)


def hashed(value: Any) -> Any:
    if value is None or isinstance(value, bool) or (isinstance(value, str) and _SHOWN.fullmatch(value)):
        return value
    return f"[hash {digest(value)[:8]}]"
