"""Claim recall: how much of a long reference an answer gives. Nobody repeats such a text in every detail."""

from ragtide.language.words import is_chinese, length
from ragtide.metrics.local.denial import denies
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding
from ragtide.metrics.local.quantities import mentions
from ragtide.metrics.local.statements import Statement
from ragtide.metrics.local.wording import share, wording, words
from ragtide.models.onnx.entailment import infer

_LONG = 40  # words
_THRESHOLD, _STEEPNESS = 0.4, 5.0
_NEAR_COPY = 0.7


def is_long(reference: str) -> bool:
    return length(reference) > _LONG


def recall_of(point: Statement, evidence: Evidence) -> Finding:
    """Return a finding on one claim of the reference. The answer need only give its main point."""
    claim = point.text
    if denies(evidence.text(place + step for place in evidence.naming(claim) for step in (0, 1)), claim):
        return Finding(MIN_MARGIN, claim)
    if wording(claim) in evidence.wordings:
        return Finding(MAX_MARGIN, claim)
    place, meaning = evidence.nearest(claim)
    nearest = evidence.text([place])
    # Two languages share no words, and their vectors stand in at the usual discount.
    shared = (
        share(words(claim), evidence.words) if is_chinese(claim) == is_chinese(nearest) else meaning - 0.2
    )
    margin = _STEEPNESS * ((shared + meaning) / 2 - _THRESHOLD)
    if margin < 0:
        return Finding(margin, claim)
    lacking = [one for one in mentions(point) if not any(map(one.equals, evidence.mentions))]
    given = mentions(evidence.statements[place])
    changed = lacking and any(not any(map(one.equals, mentions(point, True))) for one in given)
    # The model sees contradictions between sentences that merely differ, so only a near-copy can conflict.
    copied = min(share(words(claim), words(nearest)), share(words(nearest), words(claim))) >= _NEAR_COPY
    if changed or infer(nearest, claim).contradicted > (0.5 if copied else 0.9):
        return Finding(MIN_MARGIN, claim, conflict=copied)
    return Finding(margin, claim)
