"""The pages' words in the reader's language, from gettext catalogues.

    with speaking("zh-Hant"):
        tr("{count:,} items", count=1200)

Outside `speaking` the language is English, which the terminal, JSON and the store always use. A sentence
that is stored, such as a finding, is made with `stored`, and `retranslate` later finds its message.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from string import Formatter
from typing import Literal, NamedTuple

Language = Literal["en", "zh-Hans", "zh-Hant"]
LANGUAGES: dict[Language, str] = {"en": "English", "zh-Hans": "简体中文", "zh-Hant": "繁體中文"}
_NESTED = ("what", "why", "against", "reason")
"""In a stored sentence, a placeholder of one of these names holds another message."""
_LONGEST = 2000
_language: ContextVar[Language] = ContextVar("language", default="en")


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def current_language() -> Language:
    return _language.get()


def tr(message: str, /, **values: object) -> str:
    """Return the message in the current language, with its `{placeholders}` filled in."""
    text = catalogue(current_language()).get(message, message)
    return text.format(**values) if values else text


def stored(message: str, /, **values: object) -> str:
    """Return the message in English, and mark it for `tr` or `retranslate` to translate later."""
    return message.format(**values) if values else message


def retranslate(text: str) -> str:
    """Return a sentence that `stored` made in the current language. Any other text comes back as it is."""
    known = catalogue(current_language())
    if text in known or not known or len(text) > _LONGEST:
        return known.get(text, text)
    for pattern in _patterns(current_language()):
        if all(words in text for words in pattern.words) and (match := re.fullmatch(pattern.regex, text)):
            values = {
                name: retranslate(own) if name in _NESTED else own for name, own in match.groupdict().items()
            }
            # The values are texts that have been formatted already.
            return "".join(
                words + values.get(name or "", "") for words, name, *_ in Formatter().parse(pattern.text)
            )
    return text


@cache
def catalogue(language: Language) -> dict[str, str]:
    """Return the language's translations by their English messages."""
    if language == "en":
        return {}
    from babel.messages.pofile import read_po

    content = (files("ragtide.language") / "catalogues" / f"{language}.po").read_bytes()
    return {str(one.id): str(one.string) for one in read_po(io.BytesIO(content)) if one.id and one.string}


class _Pattern(NamedTuple):
    words: list[str]
    regex: str
    text: str


@cache
def _patterns(language: Language) -> list[_Pattern]:
    """Return a pattern for each message that has placeholders, those with the most fixed words first."""
    found = []
    for message, text in catalogue(language).items():
        parts, regex, seen = list(Formatter().parse(message)), "(?s)", set()
        for words, name, *_ in parts:
            regex += re.escape(words) + (
                f"(?P={name})" if name in seen else f"(?P<{name}>.*?)" if name else ""
            )
            seen |= {name} - {None}
        # A message with hardly any words of its own would match users' text.
        if seen and sum(len(words.strip()) for words, *_ in parts) >= 12:
            found.append(_Pattern([words for words, *_ in parts], regex, text))
    return sorted(found, key=lambda pattern: -sum(map(len, pattern.words)))


def preferred(accept_language: str) -> Language:
    """Return the first of a browser's languages that the pages speak, or else English."""
    for entry in accept_language.lower().split(","):
        language, *rest = entry.partition(";")[0].strip().split("-")
        if language == "en":
            break
        if language == "zh":
            # A script comes before a region, and decides.
            return "zh-Hant" if rest and rest[0] in ("hant", "tw", "hk", "mo") else "zh-Hans"
    return "en"
