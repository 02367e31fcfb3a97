"""What a question's words show: its script, and whether it copies its evidence or points at a passage."""

from difflib import SequenceMatcher
from functools import cache

import regex

from ragtide.language.words import UNSPACED, fold, is_chinese, language_tag, length, simplifications, terms

_WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[\w--[{UNSPACED}]]+")
_HAN = regex.compile(r"\p{Han}")
_TEXT = r"""(?:the|this|that)\s(?:(?:given|above|provided|following)\s)?
    (?:passage|text|excerpt|document|article|paragraph|context|table)s?"""
_POINTS = regex.compile(
    rf"""\b(?:according\sto|based\son|in|from|per)\s{_TEXT}(?=\s*(?:[,?.:]|$)|\s(?:above|below|wh|how\b))
    | \b{_TEXT}\s(?:say|state|mention|describe|discuss|suggest|list)s?\b
    | \b(?:mentioned|described|stated|listed)\sabove\b | \b(?:this|the\sabove)\s(?:passage|excerpt)\b
    | (?:^|[\W据照在从按])(?:[本上该此原]?文[中里]|[本上]文(?![件化档学字明]))
    | [据照](?:文章|文本|段落|短文|原文|材料|文档)(?:[,中所]|的?内容)
    | [这该本](?:一?段(?:文字|话|落)|篇文章)""",
    regex.VERBOSE,
)
_LONGEST_RUN = 8
"""A question that has this many of its evidence's words in a row copies it."""
_MOST_COPIED, _SHORT = 0.8, 7
"""So does one that takes more than this share of its content words from it, unless it is this short."""


def copied_share(question: str, evidence: str) -> float:
    """Return the share of the question's content words that the evidence has too.

    English words count by their stems, and Chinese by characters and pairs of them.
    """
    own = set(terms(question))
    return len(own & set(terms(evidence))) / len(own) if own else 0.0


def copies(question: str, evidence: str) -> bool:
    words, source = _WORD.findall(fold(question)), _WORD.findall(fold(evidence))
    start, _, size = SequenceMatcher(None, words, source, autojunk=False).find_longest_match()
    if length(" ".join(words[start : start + size])) >= _LONGEST_RUN:
        return True
    # A short question may have no words but its subject's name.
    return length(question) > _SHORT and copied_share(question, evidence) > _MOST_COPIED


def points_at_passage(question: str) -> bool:
    """Return whether the question plainly speaks of its source. The second look finds subtler cases."""
    return bool(_POINTS.search(fold(question)))


def chinese_script(text: str) -> str | None:
    """Return "Simplified" or "Traditional", "" if the text could be either, or None if it is not Chinese."""
    if not is_chinese(text) or language_tag(text) == "ja":
        return None
    counts = {name: sum(map(own.__contains__, text)) for name, own in _own_characters().items()}
    return max(counts, key=counts.__getitem__) if len(set(counts.values())) > 1 else ""


def in_other_language(question: str, passage: str) -> bool:
    """Tell Chinese from other languages, and its two scripts apart. Other languages are not told apart."""
    script = chinese_script(passage)
    if script is None:
        return is_chinese(question) and not _HAN.search(passage)
    foreign = set(question) - set(passage)
    others = (own for name, own in _own_characters().items() if script and name != script)
    return not _HAN.search(question) or any(foreign & own for own in others)


@cache
def _own_characters() -> dict[str, set[str]]:
    """Return the characters that only one script uses. Some, such as 后 and 里, belong to both."""
    pairs = simplifications()
    return {
        "Simplified": {one for one in pairs.values() if not one.encode("big5", "ignore")},
        "Traditional": {one for one in pairs if not one.encode("gb2312", "ignore")},
    }
