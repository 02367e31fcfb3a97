"""Several acceptable answers that were written into one reference."""

import regex

from ragtide.language.words import length

_LONGEST = 8  # words an answer, on average; beyond that a slash is taken for part of the prose
_LIST = 4  # so many answers are a list even if one of them is a sentence
_UNIT = (
    r"(?:[kcm]?[gmlL][23²³]?|d[lL]|s|sec|min|hr?|hour|day|night|week|mo|month|yr|year|lb|oz|ft|kWh"
    r"|person|user|unit|item|piece|page)(?![^\s/.,;)^²])"
    r"|(?:小[时時]|分[钟鐘]?|公[斤里升]|千克|平方米|[秒天日晚周週月年人次件个個位份台斤升米坪股])(?![^\s/。，])"
)
_WHOLE = regex.compile(
    r"(?<!\d)(?:\d{4}/\d\d?(?:/\d\d?|(?!\s\p{Lu}))(?!\d)|\d{1,3}(?:/\d+)+)"  # 2024/25, 24/7, 1/2, dates
    rf"|(?<=\w)(?:/(?:{_UNIT}))+"  # km/h
    r"|\b[A-Z]{1,4}(?:/[A-Z]{1,4}\d?)+\b|\b[a-z]/[a-z]\b"  # AC/DC, w/o
    r"|(?i:\b(?:and/or|either/or|on/off|yes/no|s?he/s?he|his/her|input/output|read/write)\b)"
    r"|\S*(?:://|\.[a-z]{2,4}/)\S*|(?<!\S)[~.]*/\w\S*|\S*/[\w-]+\.[a-z]{2,4}\b"  # addresses and paths
)
_SENTENCE = regex.compile(r"[。！？]|\s\p{Ll}+[.!?](?:\s|$)|\n")


def at_bars(reference: str) -> list[str]:
    """Return the answers that " | " separates. A table is left whole."""
    if "\n" in reference.strip() or reference.lstrip().startswith("|"):
        return [reference]
    return [part.strip() for part in reference.split(" | ") if part.strip()] or [reference]


def at_slashes(reference: str) -> list[str]:
    """Return the short answers that "/" separates.

    A slash in a sentence, number, unit or acronym separates nothing.
    """
    inside = {place for match in _WHOLE.finditer(reference) for place in range(*match.span())}
    cuts = [place for place, sign in enumerate(reference) if sign == "/" and place not in inside]
    parts = [reference[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, len(reference)], strict=True)]
    prose = len(parts) < _LIST and _SENTENCE.search(reference)
    if prose or sum(map(length, parts)) > _LONGEST * len(parts):
        return [reference]
    return list(dict.fromkeys(part for part in parts if length(part))) or [reference]
