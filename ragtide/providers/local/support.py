"""Whether evidence backs one claim."""

from ragtide.language.words import length, simplified, terms
from ragtide.providers.local.entailment import infer
from ragtide.providers.local.evidence import Evidence, wording
from ragtide.providers.local.finding import CERTAIN, HOPELESS, Finding, log_odds
from ragtide.providers.local.quantities import missing


def support(claim: str, evidence: Evidence) -> Finding:
    if not evidence.sentences:
        return Finding(HOPELESS, claim)
    if wording(claim) in evidence.wordings:
        return Finding(CERTAIN, claim)
    premise = evidence.text(evidence.by_words(claim) or evidence.by_meaning(claim))
    if length(claim) < 4 and wording(claim) in wording(premise):
        return Finding(CERTAIN, claim)
    if missing(claim, evidence.numbers):
        return Finding(HOPELESS, claim, conflict=True)
    inference = infer(simplified(premise), simplified(claim))
    wanted = set(terms(claim))
    share = len(wanted & evidence.terms) / max(1, len(wanted))
    return Finding(log_odds(inference.entailed) + 2 * share - 1, claim, inference.contradicted > 0.5)
