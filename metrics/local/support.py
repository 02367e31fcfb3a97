"""Whether evidence backs one claim.

Entailment and word overlap are weighed together, since each errs where the other does not. Overlap is
blind to a small change in a copied sentence, so a few rules let the entailment model overrule it.
"""

import math

from ragtide.language.words import is_chinese, length, terms
from ragtide.metrics.local.claims import clauses
from ragtide.metrics.local.denial import affirms, denies
from ragtide.metrics.local.evidence import Evidence, share, wording
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding, log_odds
from ragtide.metrics.local.meaning import closeness
from ragtide.metrics.local.quantities import implied, missing
from ragtide.models.onnx.entailment import Inference, infer

_BIAS, _ENTAILMENT, _NEW_WORDS = 2.0, 0.25, 1.7
_PER_CLAIM, _MOST_CLAIMS = 0.45, 10
_SURE, _DOUBTED = 0.9, 0.1
_SHORT = 10  # content words; the model is dependable up to about here
_NEAR_COPY = 0.6
_SAME_SUBJECT = 0.6


def support(claim: str, evidence: Evidence, question: str, *, among: int = 1) -> Finding:
    """Return a finding on whether the evidence supports the claim.

    The question lends its words and numbers, which an answer may repeat, but no facts.
    A claim `among` many gets more benefit of the doubt, or chance alone would fail every long answer.
    """
    if not evidence.sentences:
        return Finding(MIN_MARGIN, claim)
    if wording(claim) in evidence.wordings:
        return Finding(MAX_MARGIN, claim)
    places = evidence.by_words(claim) or evidence.by_meaning(claim)
    premise, nearest = evidence.text(places), evidence.text(places[:1])
    if missing(claim, evidence.numbers | implied(question)):
        changed = bool(missing(nearest, implied(claim))) and _same_subject(claim, nearest)
        return Finding(MIN_MARGIN, claim, conflict=changed)
    if affirms(nearest, claim):
        return Finding(MAX_MARGIN, claim)
    if length(claim) < 3 and wording(claim) in wording(nearest) and not denies(nearest, claim):
        return Finding(MAX_MARGIN, claim)

    first = second = infer(premise, claim)
    if first.entailed < _SURE:
        # Shared words can pick the wrong sentences, and several at once can confuse the model.
        nearest = evidence.text(evidence.by_meaning(claim)[:1])
        second = infer(nearest, claim)
    entailed = max(first.entailed, second.entailed)
    if _contradicted(first, second, share(claim, set(terms(nearest)))):
        return Finding(MIN_MARGIN, claim, conflict=_same_subject(claim, nearest))
    if is_chinese(claim) != is_chinese(nearest):
        return Finding(log_odds(entailed), claim)
    bias = _BIAS + _PER_CLAIM * math.log(min(among, _MOST_CLAIMS))
    return _weighed(claim, nearest, entailed, evidence, question, bias)


def _weighed(
    claim: str, nearest: str, entailed: float, evidence: Evidence, question: str, bias: float
) -> Finding:
    # A Chinese word gives about three and a half terms: its characters and their pairs.
    size = len(set(terms(claim))) / (3.5 if is_chinese(claim) else 1)
    odds = log_odds(entailed)
    margin = bias + _ENTAILMENT * odds - _NEW_WORDS * (1 - share(claim, evidence.terms)) * size**0.5
    if entailed >= _DOUBTED:
        # A paraphrase shares few words. The longer it is, the surer the model has to be.
        return Finding(max(margin, odds - (size - 7) / 2), claim)
    known = evidence.terms | set(terms(question))
    copied = share(claim, set(terms(nearest)))
    added = any(terms(clause) and not share(clause, known) for clause in clauses(claim)[1:])
    altered = copied >= _NEAR_COPY and size <= _SHORT and share(claim, known) < 1
    reordered = share(claim, set(terms(nearest)), pairs=False) == 1 and wording(claim) not in wording(nearest)
    if added or altered or reordered or size <= _SHORT / 2:
        replaced = altered and _NEAR_COPY <= share(nearest, set(terms(claim))) < 1
        return Finding(min(margin, odds / 2), claim, conflict=reordered or replaced)
    return Finding(margin, claim)


def _contradicted(first: Inference, second: Inference, copied: float) -> bool:
    return second.contradicted > 0.5 and (first.contradicted > 0.5 or (copied > 0.5 and first.entailed < 0.5))


def _same_subject(claim: str, sentence: str) -> bool:
    """Return whether both are about the same subject.

    The model also calls unrelated sentences contradictory, which must not count as a conflict.
    """
    return share(claim, set(terms(sentence))) >= 0.5 or closeness(claim, [sentence])[0] >= _SAME_SUBJECT
