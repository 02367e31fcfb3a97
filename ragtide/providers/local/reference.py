"""Whether a text gives what a reference answer says."""

from ragtide.providers.local.claims import claims
from ragtide.providers.local.evidence import Evidence
from ragtide.providers.local.finding import Finding
from ragtide.providers.local.support import support


def conveyed(question: str, reference: str, evidence: Evidence) -> list[Finding]:
    return [support(claim, evidence) for claim in claims(reference) or [reference]]


def agreement(question: str, reference: str, answer: str) -> Finding:
    return max(conveyed(question, reference, Evidence([answer])))
