"""Whether one cited passage backs up anything that an answer states."""

import regex

from ragtide.language.words import fold, is_chinese, length
from ragtide.metrics.local.claims import claims, clauses
from ragtide.metrics.local.evidence import Evidence, share
from ragtide.metrics.local.meaning import closeness
from ragtide.metrics.local.reference import stance
from ragtide.metrics.local.support import support

_TRIED = 3
_STATEMENT = 3  # words; a shorter clause only names a topic
# A condition or a setting states nothing by itself.
_FRAME = regex.compile(r"^(?:(?:if|when|unless|after|before|in|on|at|for|with)\b|如果|若|当|假如)|[时后前]$")


def backs(passage: str, answer: str, question: str) -> bool:
    """Return whether the passage supports one of the few statements closest to it.

    A bare yes or no is read with the question.
    """
    evidence, stated = Evidence([passage]), claims(answer)
    if not stated:
        return stance(question, answer, evidence).margin >= 0
    # One sentence may join the facts of several passages.
    stated += [clause for claim in stated for clause in _halves(claim)]

    def nearness(claim: str) -> float:
        if is_chinese(claim) != is_chinese(passage):
            return float(closeness(claim, [passage])[0])
        return share(claim, evidence.terms)

    nearest = sorted(dict.fromkeys(stated), key=nearness, reverse=True)[:_TRIED]
    return any(support(claim, evidence, question).margin >= 0 for claim in nearest)


def _halves(claim: str) -> list[str]:
    found = clauses(claim)
    return [
        clause
        for clause in found
        if len(found) > 1 and length(clause) >= _STATEMENT and not _FRAME.search(fold(clause))
    ]
