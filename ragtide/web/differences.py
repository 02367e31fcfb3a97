"""Two texts, with the words that differ marked."""

import regex
from markupsafe import Markup, escape
from rapidfuzz.distance import Indel

from ragtide.language.words import UNSPACED

_TOKEN = regex.compile(rf"(?V1s)\d+(?:[.,]\d+)*|[\p{{L}}--[{UNSPACED}]]+|.")


def differences(old: str, new: str) -> tuple[Markup, Markup]:
    """Return both texts as HTML. A word or number is marked whole, and Chinese by the character."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    left, right = [], []
    for step in Indel.opcodes(before, after):
        left.append(_marked(before[step.src_start : step.src_end], step.tag))
        right.append(_marked(after[step.dest_start : step.dest_end], step.tag))
    return Markup().join(left), Markup().join(right)


def _marked(tokens: list[str], tag: str) -> Markup:
    text = escape("".join(tokens))
    return Markup("<mark>{}</mark>").format(text) if text and tag != "equal" else text
