"""Citation marks in an answer: [1], [1, 3], [2-4], [^1] and 【1】."""

import re
from collections.abc import Sequence

from ragtide.language.sentences import sentences
from ragtide.records import Citation, Context

_NUMBER = r"(?:100|[1-9]\d?)"
_MARK = rf"[\[【［]\^?{_NUMBER}(?:\s*[,，、;–-]\s*{_NUMBER})*[\]】］]"
# Code is matched first and kept, so that `rows[1]` is not read as a citation.
_MARKS = re.compile(rf"(?P<code>```.*?```|`[^`\n]*`)|[ \t]?{_MARK}(?:[ \t,]{{0,2}}{_MARK})*", re.DOTALL)
_RANGE = re.compile(r"(\d+)(?:\s*[–-]\s*(\d+))?")


def without_marks(answer: str) -> str:
    return _MARKS.sub(lambda match: match["code"] or "", answer)


def read_citations(answer: str, contexts: Sequence[Context]) -> list[Citation]:
    """One citation per mark and passage, for the sentence that the mark follows."""
    citations, start = [], 0
    for match in _MARKS.finditer(answer):
        if match["code"]:
            continue
        claim = (sentences(answer[start : match.start()]) or [""])[-1]
        start = match.end()
        spans = [range(int(first), int(last or first) + 1) for first, last in _RANGE.findall(match[0])]
        for rank in dict.fromkeys(rank for span in spans for rank in span):
            if rank <= len(contexts):
                citations.append(Citation(claim, contexts[rank - 1].text, rank, contexts[rank - 1].source))
            else:
                citations.append(Citation(claim, ""))
    return citations
