"""How much of a long reference an answer gives. Nobody repeats such a text in every detail."""

from ragtide.language.words import is_chinese, length
from ragtide.providers.local.claims import claims
from ragtide.providers.local.denial import denies
from ragtide.providers.local.entailment import infer
from ragtide.providers.local.evidence import Evidence, share, wording
from ragtide.providers.local.finding import CERTAIN, HOPELESS, Finding
from ragtide.providers.local.meaning import closeness
from ragtide.providers.local.quantities import implied, missing

_LONG = 40  # words
_LINE, _STEEPNESS = 0.5, 5.0


def is_long(reference: str) -> bool:
    return length(reference) > _LONG


def points(reference: str, answer: str) -> list[Finding]:
    """One finding for each claim of the reference, whose gist is enough. None is a conflict of the whole."""
    evidence = Evidence([answer])
    return [_point(claim, evidence) for claim in claims(reference) or [reference]]


def _point(claim: str, evidence: Evidence) -> Finding:
    if not evidence.sentences or denies(evidence.around(claim), claim):
        return Finding(HOPELESS, claim)
    if wording(claim) in evidence.wordings:
        return Finding(CERTAIN, claim)
    nearest = evidence.text(evidence.by_meaning(claim)[:1])
    meaning = float(closeness(claim, [nearest])[0])
    # Two languages share no words, and their vectors stand in at the usual discount.
    words = share(claim, evidence.terms) if is_chinese(claim) == is_chinese(nearest) else meaning - 0.2
    margin = _STEEPNESS * ((words + meaning) / 2 - _LINE)
    changed = missing(claim, evidence.numbers) and missing(nearest, implied(claim))
    if margin >= 0 and (changed or infer(nearest, claim).contradicted > 0.5):
        return Finding(HOPELESS, claim)
    return Finding(margin, claim)
