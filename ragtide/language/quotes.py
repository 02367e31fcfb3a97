"""Whether quoted words stand in a text, whatever its letter case, spacing, emphasis and quotation marks."""

import re
import unicodedata
from collections.abc import Sequence

import regex

from ragtide.language.words import INVISIBLE, UNSPACED

_ALIKE = str.maketrans("‘’“”「」『』‐–—−|", '\'\'""""""---- ', "*`#")
_CJK = "\u3000-\u30ff\u3400-\u9fff"
_SPACE_BY_CJK = re.compile(f" (?:(?=[{_CJK}])|(?<=[{_CJK}] ))")
_EDGES = " .,;:!?\"'。、…"
_LEADING = re.compile(rf"\A(?:(?!\.\d)[{_EDGES}])+")
"""The point of ".5" is part of the number."""
_LETTER = rf"[\p{{L}}--[{UNSPACED}]]"
_NUMERAL = "[零一二三四五六七八九十百千万萬两兩]"
_INSIDE_A_WORD = regex.compile(
    rf"(?V1)(?<={_LETTER}){_LETTER}|(?<=\d)[.,]?\d|(?<=\d[.,])\d|(?<={_NUMERAL}){_NUMERAL}"
)


def normal(text: str) -> str:
    """Return the form in which a text is searched."""
    if text.isascii():
        return " ".join(text.lower().translate(_ALIKE).split())
    text = unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).casefold().translate(_ALIKE)
    return _SPACE_BY_CJK.sub("", " ".join(text.split()))


def as_quote(text: str) -> str:
    """Return the form in which words are searched for. It is empty if they are only punctuation."""
    return _LEADING.sub("", normal(text)).rstrip(_EDGES)


def find_quote(quote: str, text: str) -> int:
    """Return where a quote stands in a normal text as whole words, or -1. "5 days" is not in "15 days"."""
    at = text.find(quote) if quote else -1
    while at >= 0 and (_INSIDE_A_WORD.match(text, at) or _INSIDE_A_WORD.match(text, at + len(quote))):
        at = text.find(quote, at + 1)
    return at


def stands_in(quote: str, text: str) -> bool:
    return find_quote(quote, text) >= 0


def spans(quote: str, passages: Sequence[str]) -> bool:
    """Return whether the quote stands in one of these normal passages, or runs on from one into others.

    Its start must end a passage, and each further piece must begin one. Passages may overlap.
    """
    if any(stands_in(quote, passage) for passage in passages):
        return True
    # A cut takes the space at it away.
    whole, pieces = quote.replace(" ", ""), [passage.replace(" ", "") for passage in passages]
    reached = max((_overlap(piece, whole) for piece in pieces), default=0)
    if reached == len(whole):
        return False
    while 0 < reached < len(whole):
        ends = [
            min(len(whole), start + len(piece))
            for piece in pieces
            for start in range(1, reached + 1)
            if piece.startswith(whole[start:]) or whole.startswith(piece, start)
        ]
        if max(ends, default=0) <= reached:
            return False
        reached = max(ends)
    return reached > 0


def _overlap(passage: str, quote: str) -> int:
    """Return the length of the longest start of the quote that ends the passage."""
    return next((n for n in range(min(len(quote), len(passage)), 0, -1) if passage.endswith(quote[:n])), 0)
