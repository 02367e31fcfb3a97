"""Citation marks in an answer: [1], [1, 3], [2-4], [^1] and 【1】."""

import re
from collections.abc import Sequence

from ragtide.language.sentences import sentences
from ragtide.records import Citation, Context

MOST = 100
"""An answer can cite at most this many passages."""

_NUMBER = r"(?:100|[1-9]\d?)"
_MARK = rf"[\[【［]\^?{_NUMBER}(?:\s*[,，、;–-]\s*{_NUMBER})*[\]】］]"
# Code is matched first and passed over, so that `rows[1]` is not read as a citation.
_MARKS = re.compile(rf"(?P<code>```.*?```|`[^`\n]*`)|[ \t]?{_MARK}(?:[ \t,]{{0,2}}{_MARK})*", re.DOTALL)
_OPENS = re.compile(r"[\[【［]")
"""This is searched for first, as it is much quicker than the whole pattern."""
_RANGE = re.compile(r"(\d+)(?:\s*[–-]\s*(\d+))?")
_BEFORE_VALUE = re.compile(r"(?:\b(?:is|are|was|were|be|equals|returns|range|interval)|[=是為为]|等[於于])$")
_SENTENCE_END = re.compile(r"[ \t]*(?:[.。!！?？\n]|$)")


def has_brackets(text: str) -> bool:
    return bool(_OPENS.search(text)) and any(not match["code"] for match in _MARKS.finditer(text))


def without_marks(answer: str, passages: int) -> str:
    pieces, start = [], 0
    for match, _ in _marks(answer, passages):
        pieces.append(answer[start : match.start()])
        start = match.end()
    return "".join([*pieces, answer[start:]])


def read_citations(answer: str, contexts: Sequence[Context]) -> list[Citation]:
    """Return one citation per mark and passage, for the sentence that the mark follows."""
    citations, start = [], 0
    for match, ranks in _marks(answer, len(contexts)):
        claim = (sentences(answer[start : match.start()]) or [""])[-1]
        start = match.end()
        for rank in ranks:
            cited = contexts[rank - 1] if rank <= len(contexts) else Context("")
            citations.append(Citation(claim, cited.text, rank, cited.source))
    return citations


def _marks(answer: str, passages: int) -> list[tuple[re.Match[str], list[int]]]:
    """Return the brackets that cite, with their ranks. Data, as in "The range is [1, 5]", is skipped."""
    if not _OPENS.search(answer):
        return []
    found = []
    for match in _MARKS.finditer(answer):
        before = answer[max(0, match.start() - 12) : match.start()]
        if match["code"] or match[0].strip() == answer.strip() or _BEFORE_VALUE.search(before):
            continue
        spans = [range(int(first), int(last or first) + 1) for first, last in _RANGE.findall(match[0])]
        ranks = list(dict.fromkeys(rank for span in spans for rank in span))
        closes = _SENTENCE_END.match(answer, match.end()) or before.endswith((*".。!！?？",))
        found.append((match, ranks, closes and not re.search(r"\d\s*[,，、;–-]", match[0])))
    # A passage that does not exist can be cited too: beside real ones, or where a citation would stand.
    cites = any(min(ranks, default=MOST) <= passages for _, ranks, _ in found)
    return [(match, ranks) for match, ranks, in_place in found if ranks and (cites or in_place)]
