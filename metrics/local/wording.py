"""The words of two texts, compared without a model."""

from collections.abc import Set
from functools import lru_cache

import regex

from ragtide.language.words import fold, is_chinese, terms

_TOKEN = regex.compile(r"\p{Han}|(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d\p{Han}]+|[%$€£¥<>≤≥+#]")
# Spreadsheets write the reference 12 as 12.0.
_NO_FRACTION = regex.compile(r"(?<=(?<![\d.])\d+)\.0(?!\.?\d)")
_CLAUSE = regex.compile(
    r"[;，；]|,(?!\d)|\b(?:and|but|which|while|because|as well as|plus)\b"
    r"|而且|[并並]且|以及|同[时時]|[且和及、]"
)
_FRAME = regex.compile(
    r"^(?:(?:if|when|unless|after|before|in|on|at|for|with)\b|如|若|当|假如|只要|对于|在)|(?:[时后前内的]|的话)$"
)
_JOINT = regex.compile(
    r"(?<=;\s|[，；])|(?<=,\s)(?=(?:and|but|so|while|whereas|though|although|which|plus)\b)"
)


def plain(text: str) -> str:
    """Return the text in the spelling that this package's patterns expect."""
    return " ".join(fold(text).replace("’", "'").split())


@lru_cache(maxsize=20_000)
def wording(text: str) -> str:
    """Return the words alone, spaced so that a substring test matches only whole words."""
    return f" {' '.join(_TOKEN.findall(_NO_FRACTION.sub('', fold(text))))} "


@lru_cache(maxsize=20_000)
def words(text: str) -> frozenset[str]:
    """Return the content words. Chinese has its characters and their pairs, which tell their order."""
    return frozenset(terms(text))


def share(wanted: Set[str], known: Set[str]) -> float:
    return len(wanted & known) / len(wanted) if wanted else 0.0


def size(text: str) -> float:
    """Return the number of content words. A Chinese word gives about three and a half terms."""
    return len(words(text)) / (3.5 if is_chinese(text) else 1)


def clauses(sentence: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE.split(sentence) if clause.strip()] or [sentence]


def is_frame(clause: str) -> bool:
    """Return whether the clause is a condition or a setting, which states nothing by itself."""
    return bool(_FRAME.search(fold(clause)))


def assertions(sentence: str) -> list[str]:
    """Return the parts of a sentence that can each be true or false. A condition joins its result."""
    parts = [""]
    for part in _JOINT.split(sentence):
        last = _JOINT.split(parts[-1].rstrip(",;，； "))[-1]
        if size(parts[-1]) >= 3 and size(part) >= 2 and not (is_chinese(last) and is_frame(last)):
            parts.append("")
        parts[-1] += part
    return [part.rstrip(",;，； ") for part in parts] if len(parts) > 1 else [sentence]
