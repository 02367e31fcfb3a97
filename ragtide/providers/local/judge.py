"""The embedded judge: five metrics, with no key and no server."""

from ragtide.providers.local import entailment
from ragtide.providers.local.claims import claims
from ragtide.providers.local.embedder import LocalEmbedder
from ragtide.providers.local.evidence import Evidence
from ragtide.providers.local.finding import Finding, all_of, most_of
from ragtide.providers.local.reasons import quoted, reason
from ragtide.providers.local.reference import agreement, conveyed
from ragtide.providers.local.refusal import declines
from ragtide.providers.local.relevance import relevance
from ragtide.providers.local.support import support
from ragtide.providers.local.weights import ENTAILMENT
from ragtide.records import Case, Verdict, digest

_REVISION = 1
_PASS, _FAITHFUL = 0.75, 0.8


def _context_relevance(case: Case) -> Verdict:
    parts = tuple(relevance(case.question, passage).value(_PASS) for passage in case.passages)
    ranks = ", ".join(str(rank) for rank, part in enumerate(parts, 1) if part >= _PASS)
    return Verdict(
        sum(parts) / len(parts), reason(case, "relevant" if ranks else "irrelevant", ranks), parts=parts
    )


def _context_coverage(case: Case) -> Verdict:
    return _recall(case, Evidence(case.passages), "covered", "uncovered")


def _completeness(case: Case) -> Verdict:
    if not case.references:
        return _correctness(case)
    return _recall(case, Evidence([case.answer or ""]), "complete", "omits")


def _correctness(case: Case) -> Verdict:
    if not case.references:
        verdict = _faithfulness(case)
        return Verdict(verdict.value or 0.0, verdict.reason)
    best = max(agreement(case.question, reference, case.answer or "") for reference in case.references)
    return _verdict(case, best.value(_PASS), [best], "agrees", "omits")


def _faithfulness(case: Case) -> Verdict:
    evidence = Evidence(case.passages)
    findings = [support(claim, evidence) for claim in claims(case.answer or "")]
    if not findings:
        return Verdict(None, reason(case, "empty"))
    return _verdict(case, all_of(findings, _FAITHFUL), findings, "supported", "unsupported")


def _recall(case: Case, evidence: Evidence, good: str, bad: str) -> Verdict:
    each = (conveyed(case.question, reference, evidence) for reference in case.references)
    findings = max(each, key=lambda found: most_of(found, _PASS))
    return _verdict(case, most_of(findings, _PASS), findings, good, bad)


def _verdict(case: Case, value: float, findings: list[Finding], good: str, bad: str) -> Verdict:
    failed = [finding.text for finding in sorted(findings) if finding.margin < 0]
    return Verdict(value, reason(case, bad, quoted(case, failed)) if failed else reason(case, good))


_OF_CONTEXTS = {"context_relevance": _context_relevance, "context_coverage": _context_coverage}
_OF_ANSWERS = {"correctness": _correctness, "completeness": _completeness, "faithfulness": _faithfulness}


class LocalJudge:
    """Judges with an entailment model, word overlap and sentence vectors. Not for several threads at once."""

    METRICS = frozenset(_OF_CONTEXTS | _OF_ANSWERS)
    identity = f"local-{digest(ENTAILMENT.checksums, LocalEmbedder.identity, _REVISION)[:8]}"

    def prepare(self) -> None:
        LocalEmbedder().prepare()
        entailment.network()

    def __call__(self, metric: str, case: Case) -> Verdict:
        if metric in _OF_CONTEXTS:
            return _OF_CONTEXTS[metric](case)
        if declines(case.answer or ""):
            return Verdict(None, reason(case, "declined"), declined=True)
        if metric != "faithfulness" and not case.answerable:
            return Verdict(0.0, reason(case, "unanswerable"))
        return _OF_ANSWERS[metric](case)
