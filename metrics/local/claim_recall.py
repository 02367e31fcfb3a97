"""Claim recall: how much of a long reference an answer gives. Nobody repeats such a text in every detail."""

from ragtide.language.words import is_chinese, length, terms
from ragtide.metrics.local.claims import claims
from ragtide.metrics.local.denial import denies
from ragtide.metrics.local.evidence import Evidence, share, wording
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding
from ragtide.metrics.local.meaning import closeness
from ragtide.metrics.local.quantities import implied, missing
from ragtide.models.onnx.entailment import infer

_LONG = 40  # words
_THRESHOLD, _STEEPNESS = 0.4, 5.0
_NEAR_COPY = 0.7


def is_long(reference: str) -> bool:
    return length(reference) > _LONG


def claim_recall(reference: str, answer: str) -> list[Finding]:
    """Return a finding for each claim of the reference. The answer need only give a claim's main point."""
    evidence = Evidence([answer])
    return [_recall_one(claim, evidence) for claim in claims(reference) or [reference]]


def _recall_one(claim: str, evidence: Evidence) -> Finding:
    if not evidence.sentences or denies(evidence.around(claim), claim):
        return Finding(MIN_MARGIN, claim)
    if wording(claim) in evidence.wordings:
        return Finding(MAX_MARGIN, claim)
    nearest = evidence.text(evidence.by_meaning(claim)[:1])
    meaning = float(closeness(claim, [nearest])[0])
    # Two languages share no words, and their vectors stand in at the usual discount.
    words = share(claim, evidence.terms) if is_chinese(claim) == is_chinese(nearest) else meaning - 0.2
    margin = _STEEPNESS * ((words + meaning) / 2 - _THRESHOLD)
    if margin < 0:
        return Finding(margin, claim)
    changed = missing(claim, evidence.numbers) and missing(nearest, implied(claim))
    # The model sees contradictions between sentences that merely differ, so only a near-copy can conflict.
    copied = min(share(claim, set(terms(nearest))), share(nearest, set(terms(claim)))) >= _NEAR_COPY
    if changed or infer(nearest, claim).contradicted > (0.5 if copied else 0.9):
        return Finding(MIN_MARGIN, claim, conflict=copied)
    return Finding(margin, claim)
