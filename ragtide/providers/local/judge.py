"""The embedded judge: eight metrics, with no key and no server."""

from collections.abc import Callable, Iterable

from ragtide.providers.local import entailment
from ragtide.providers.local.citation import backs
from ragtide.providers.local.claims import claims
from ragtide.providers.local.correctness import answered, correctness
from ragtide.providers.local.embedder import LocalEmbedder
from ragtide.providers.local.evidence import Evidence
from ragtide.providers.local.finding import Finding, all_of, most_of
from ragtide.providers.local.reasons import opening, quoted, reason
from ragtide.providers.local.reference import conveyed, stance
from ragtide.providers.local.refusal import declines
from ragtide.providers.local.relevance import best_sentences, relevance, standalone
from ragtide.providers.local.support import support
from ragtide.providers.local.weights import ENTAILMENT
from ragtide.providers.local.yes_no import yes_or_no
from ragtide.records import Case, Verdict, digest

# Raise it with any change that can move a value: stored verdicts are reused while the identity stands.
_REVISION = 5
_PASS, _FAITHFUL = 0.75, 0.8


def _context_relevance(case: Case) -> Verdict:
    question = standalone(case)
    parts = tuple(relevance(question, passage).value(_PASS) for passage in case.passages)
    ranks = ", ".join(str(rank) for rank, part in enumerate(parts, 1) if part >= _PASS)
    said = reason(case, "relevant" if ranks else "irrelevant", ranks)
    return Verdict(sum(parts) / len(parts), said, parts=parts)


def _context_coverage(case: Case) -> Verdict:
    evidence = Evidence(case.passages)
    each = (conveyed(case.question, reference, evidence, fully=True) for reference in case.references)
    return _verdict(case, *_best(each, most_of), "covered", "uncovered")


def _completeness(case: Case) -> Verdict:
    # Without a reference, the sentence that best answers the question stands in for one.
    references = case.references or best_sentences(standalone(case), case.passages)
    if not references:
        return Verdict(0.0, reason(case, "irrelevant"))
    fully = bool(case.references)
    each = (answered(case.question, reference, case.answer or "", fully=fully) for reference in references)
    return _verdict(case, *_best(each, most_of), "complete", "omits")


def _correctness(case: Case) -> Verdict:
    if case.references:
        each = (correctness(case.question, reference, case.answer or "") for reference in case.references)
        value, findings = _best(each, all_of)
        conflict = any(finding.conflict for finding in findings)
        return _verdict(case, value, findings, "agrees", "conflicts" if conflict else "omits")
    findings = _grounded(case)
    if not findings:
        return Verdict(0.0, reason(case, "empty"))
    # A true quotation about something else is no correct answer.
    evidence = Evidence(case.passages)
    sources = evidence.text(place for found in findings for place in evidence.by_words(found.text)[:1])
    aim = relevance(standalone(case), f"{case.answer}\n{sources}").value(_PASS)
    if aim < _PASS <= all_of(findings, _PASS):
        return Verdict(aim, reason(case, "beside"))
    return _verdict(case, all_of(findings, _PASS), findings, "supported", "unsupported")


def _faithfulness(case: Case) -> Verdict:
    findings = _grounded(case)
    if not findings:
        return Verdict(None, reason(case, "empty"))
    return _verdict(case, all_of(findings, _FAITHFUL), findings, "supported", "unsupported")


def _citation_coverage(case: Case) -> Verdict:
    findings = _grounded(case)
    if not findings:
        return Verdict(None, reason(case, "empty"))
    return _verdict(case, all_of(findings, _FAITHFUL), findings, "cited", "uncited")


def _citation_precision(case: Case) -> Verdict:
    answer = case.answer or ""
    if not claims(answer) and yes_or_no(answer) is None:
        return Verdict(None, reason(case, "empty"))
    parts = tuple(float(backs(passage, answer, standalone(case))) for passage in case.passages)
    # Quoted and not numbered: a place among the cited passages is not the number in the answer's mark.
    idle = [opening(passage) for passage, part in zip(case.passages, parts, strict=True) if not part]
    said = reason(case, "idle", quoted(case, idle)) if idle else reason(case, "backing")
    return Verdict(sum(parts) / len(parts), said, parts=parts)


def _refusal(case: Case) -> Verdict:
    declined = declines(case.answer or "")
    return Verdict(float(declined), reason(case, "declined" if declined else "attempted"))


def _grounded(case: Case) -> list[Finding]:
    answer, evidence = case.answer or "", Evidence(case.passages)
    stated = claims(answer)
    findings = [support(claim, evidence, standalone(case), among=len(stated)) for claim in stated]
    if not findings and yes_or_no(answer) is not None:
        return [stance(case.question, answer, evidence)]
    return findings


def _best(
    each: Iterable[list[Finding]], combine: Callable[[list[Finding], float], float]
) -> tuple[float, list[Finding]]:
    """The value and findings of the reference that fares best."""
    results = []
    for findings in each:
        results.append((combine(findings, _PASS), findings))
        if results[-1][0] == 1:
            break
    return max(results, key=lambda result: result[0])


def _verdict(case: Case, value: float, findings: list[Finding], good: str, bad: str) -> Verdict:
    failed = [finding.text for finding in sorted(findings) if finding.margin < 0]
    return Verdict(value, reason(case, bad, quoted(case, failed)) if failed else reason(case, good))


_OF_ANY = {
    "context_relevance": _context_relevance,
    "context_coverage": _context_coverage,
    "refusal": _refusal,
}
_OF_REPLIES = {"correctness": _correctness, "completeness": _completeness}
_OF_STATEMENTS = {
    "faithfulness": _faithfulness,
    "citation_coverage": _citation_coverage,
    "citation_precision": _citation_precision,
}


class LocalJudge:
    """Judges with an entailment model, word overlap and sentence vectors. Not for several threads at once."""

    METRICS = frozenset(_OF_ANY | _OF_REPLIES | _OF_STATEMENTS)
    identity = f"local-{digest(ENTAILMENT.checksums, LocalEmbedder.identity, _REVISION)[:8]}"

    def prepare(self) -> None:
        LocalEmbedder().prepare()
        entailment.network()

    def __call__(self, metric: str, case: Case) -> Verdict:
        if metric in _OF_ANY:
            return _OF_ANY[metric](case)
        if declines(case.answer or ""):
            return Verdict(None, reason(case, "declined"), declined=True)
        if metric in _OF_STATEMENTS:
            return _OF_STATEMENTS[metric](case)
        if not case.answerable:
            return Verdict(0.0, reason(case, "unanswerable"))
        return _OF_REPLIES[metric](case)
