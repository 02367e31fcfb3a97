"""Whether an answer agrees with a reference: it gives the main point, and conflicts with no other."""

from ragtide.language.words import terms
from ragtide.metrics.local.claims import claims
from ragtide.metrics.local.denial import denies
from ragtide.metrics.local.evidence import Evidence, share, wording
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding
from ragtide.metrics.local.reference import is_span, reference_recall, stance
from ragtide.metrics.local.support import support
from ragtide.metrics.local.yes_no import is_bare, yes_or_no


def answered(question: str, reference: str, answer: str, *, fully: bool) -> list[Finding]:
    """Return the findings of `reference_recall`, with what only the answer as a whole can show."""
    if wording(answer) == wording(reference) and (wording(answer).strip() or answer == reference):
        return [Finding(MAX_MARGIN, reference)]
    expected, given = yes_or_no(reference), yes_or_no(answer)
    if expected is not None and given is not None:
        if expected != given:
            return [Finding(MIN_MARGIN, reference, conflict=True)]
        if is_bare(reference) or (is_bare(answer) and not fully):
            return [Finding(MAX_MARGIN, reference)]
    if is_bare(answer) and not fully and not is_span(reference):
        return [stance(question, answer, Evidence([reference]))._replace(text=reference)]
    evidence = Evidence([answer])
    findings = reference_recall(question, reference, evidence, fully=fully)
    if is_span(reference):
        return findings
    return [
        Finding(MIN_MARGIN, finding.text, conflict=True)
        if denies(evidence.around(finding.text), finding.text)
        else finding
        for finding in findings
    ]


def correctness(question: str, reference: str, answer: str) -> list[Finding]:
    """Return the findings that decide: the conflicts if there are any, else the one on the main point."""
    findings = answered(question, reference, answer, fully=False)
    if not any(finding.conflict for finding in findings) and not is_span(reference):
        # An answer can hold the reference and its opposite too.
        evidence = Evidence([reference])
        alike = [claim for claim in claims(answer) if share(claim, evidence.terms) >= 0.75]
        findings += [found for claim in alike if (found := support(claim, evidence, question)).conflict]
    if any(finding.conflict for finding in findings):
        return [finding for finding in findings if finding.conflict or finding.margin >= 0]
    asked = set(terms(question))
    return [max(findings, key=lambda finding: len(asked & set(terms(finding.text))))]
