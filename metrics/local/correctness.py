"""Whether an answer agrees with a reference: it gives the main point, and conflicts with no other."""

from dataclasses import dataclass

from ragtide.metrics.local.alternatives import at_bars, at_slashes
from ragtide.metrics.local.claims import Claim, read
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding
from ragtide.metrics.local.fitted import Classifier, Features
from ragtide.metrics.local.meaning import closeness
from ragtide.metrics.local.reference import agreement_features, given_share, is_span, stance
from ragtide.metrics.local.statements import Statement, statements
from ragtide.metrics.local.wording import wording, words
from ragtide.metrics.local.yes_no import is_bare, yes_or_no


def points(reference: str, classify: Classifier) -> list[Claim]:
    """Return what a reference says."""
    found = [] if is_span(reference) and yes_or_no(reference) is None else read(reference, classify).claims
    return found or [Claim(one) for one in statements(reference)] or [Claim(Statement(reference))]


def as_evidence(answer: str, classify: Classifier, reference: str = "") -> Evidence:
    """Return what an answer claims or, if that is nothing, all that it says."""
    known = Evidence.of([reference]).wording
    claims = [claim.statement for claim in read(answer, classify, known).claims]
    return Evidence(claims or statements(answer))


def nearest_reference(question: str, references: list[str], answer: str) -> str:
    """Return the accepted answer that the answer comes closest to. A list of aliases can run to hundreds."""
    accepted = [one for reference in references for part in at_bars(reference) for one in at_slashes(part)]
    evidence, said = Evidence.of([answer]), wording(answer)
    fits = [
        (wording(one) == said, wording(one) in said, given_share(question, one, evidence)) for one in accepted
    ]
    tied = [one for one, fit in zip(accepted, fits, strict=True) if fit == max(fits)]
    return tied[int(closeness(answer[:500], tied).argmax())] if len(tied) > 1 else tied[0]


def plain_finding(question: str, reference: str, answer: str) -> Finding | None:
    """Return the finding where the two are the same, or either is just a yes or a no."""
    if wording(answer) == wording(reference) and (wording(answer).strip() or answer == reference):
        return Finding(MAX_MARGIN, reference)
    said, meant = Evidence.of([answer]), Evidence.of([reference])
    if not (said.statements and meant.statements):
        return Finding(MIN_MARGIN, reference)
    given, expected = (yes_or_no(text.statements[0].text) for text in (said, meant))
    if None not in (given, expected) and given != expected:
        return Finding(MIN_MARGIN, reference, conflict=True)
    if is_bare(reference):
        return Finding(MAX_MARGIN, reference) if given == expected else stance(question, reference, said)
    if is_bare(answer) and (given == expected or not is_span(reference)):
        agreed = Finding(MAX_MARGIN, answer) if given == expected else stance(question, answer, meant)
        return agreed._replace(text=reference)
    return None


@dataclass(frozen=True)
class Comparison:
    """An answer and a reference, as statements."""

    question: str
    main: Claim
    others: list[Claim]
    evidence: Evidence
    same_yes_or_no: bool

    def features(self) -> Features:
        return agreement_features(self.question, self.main.statement, self.evidence, self.same_yes_or_no)


def compared(question: str, reference: str, answer: str, classify: Classifier) -> Comparison:
    """Pick the reference's main point: its first, unless another repeats much more of the question."""
    found, asked = points(reference, classify), words(question)
    shared = [len(asked & words(point.statement.text)) for point in found]
    main = found[0 if 2 * shared[0] >= max(shared) else shared.index(max(shared))]
    opening = [yes_or_no(one[0].text) for one in map(statements, (reference, answer)) if one]
    evidence = as_evidence(answer, classify, reference)
    others = [point for point in found if point is not main]
    return Comparison(question, main, others, evidence, opening in ([True, True], [False, False]))
