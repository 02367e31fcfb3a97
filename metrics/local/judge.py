"""The embedded judge: eight metrics, with no key and no server."""

import asyncio
import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from ragtide.calls.server import Server
from ragtide.calls.session import CallRequest
from ragtide.language.words import terms
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.local.alternatives import at_bars, at_slashes
from ragtide.metrics.local.answering import answering
from ragtide.metrics.local.citation import backs
from ragtide.metrics.local.claim_recall import claim_recall, is_long
from ragtide.metrics.local.claims import claims
from ragtide.metrics.local.correctness import answered, correctness
from ragtide.metrics.local.evidence import Evidence, share
from ragtide.metrics.local.finding import Finding, all_of, most_of
from ragtide.metrics.local.objection import objects
from ragtide.metrics.local.reasons import opening, quoted, reason
from ragtide.metrics.local.reference import reference_recall, stance
from ragtide.metrics.local.refusal import declines
from ragtide.metrics.local.relevance import antecedent, best_sentences, relevance, standalone
from ragtide.metrics.local.support import support
from ragtide.metrics.local.yes_no import yes_or_no
from ragtide.metrics.registry import JUDGES
from ragtide.models.onnx import entailment, reranker
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.onnx.weights import ENTAILMENT, RANKING, fetch
from ragtide.records import Case, Judgment, Reply, digest
from ragtide.suite.settings import JudgeSettings

# Raise this with any change that can move a value: judgments are reused while the identity is the same.
_REVISION = 7
_PASS, _FAITHFUL = 0.75, 0.8
_MOST_REFERENCES = 6
_ONE_AT_A_TIME = threading.Lock()


def _context_relevance(case: Case) -> Judgment:
    parts = tuple(
        answering(case.question, passage, antecedent(case)).value(_PASS) for passage in case.passages
    )
    ranks = ", ".join(str(rank) for rank, part in enumerate(parts, 1) if part >= _PASS)
    said = reason(case, "relevant" if ranks else "irrelevant", ranks)
    return Judgment(sum(parts) / len(parts), said, parts=parts)


def _context_coverage(case: Case) -> Judgment:
    evidence = Evidence(case.passages)
    each = (
        reference_recall(case.question, reference, evidence, fully=True) for reference in _references(case)
    )
    return _judgment(case, *_best(each, most_of), "covered", "uncovered")


def _completeness(case: Case) -> Judgment:
    # Without a reference, the sentence that best answers the question stands in for one.
    references = _references(case) or best_sentences(standalone(case), case.passages)
    if not references:
        return Judgment(0.0, reason(case, "irrelevant"))
    answer, fully = case.answer or "", bool(case.references)
    each = (
        claim_recall(reference, answer)
        if fully and is_long(reference)
        else answered(case.question, reference, answer, fully=fully)
        for reference in references
    )
    return _judgment(case, *_best(each, most_of), "complete", "omits")


def _correctness(case: Case) -> Judgment:
    if case.references:
        accepted = [answer for reference in _references(case) for answer in at_slashes(reference)]
        known = set(terms(case.answer or ""))
        # A list of aliases can run to hundreds, and each costs the model several readings.
        nearest = sorted(accepted, key=lambda reference: -share(reference, known))[:_MOST_REFERENCES]
        each = (correctness(case.question, reference, case.answer or "") for reference in nearest)
        value, findings = _best(each, all_of)
        conflict = any(finding.conflict for finding in findings)
        return _judgment(case, value, findings, "agrees", "conflicts" if conflict else "omits")
    findings = _grounded(case)
    if not findings:
        return Judgment(0.0, reason(case, "empty"))
    # A true quotation about something else is no correct answer.
    evidence = Evidence(case.passages)
    sources = evidence.text(place for found in findings for place in evidence.by_words(found.text)[:1])
    aim = relevance(standalone(case), f"{case.answer}\n{sources}").value(_PASS)
    if aim < _PASS <= all_of(findings, _PASS):
        return Judgment(aim, reason(case, "beside"))
    return _judgment(case, all_of(findings, _PASS), findings, "supported", "unsupported")


def _faithfulness(case: Case) -> Judgment:
    findings = _grounded(case)
    if not findings:
        return Judgment(None, reason(case, "empty"))
    return _judgment(case, all_of(findings, _FAITHFUL), findings, "supported", "unsupported")


def _citation_coverage(case: Case) -> Judgment:
    findings = _grounded(case)
    if not findings:
        return Judgment(None, reason(case, "empty"))
    return _judgment(case, all_of(findings, _FAITHFUL), findings, "cited", "uncited")


def _citation_precision(case: Case) -> Judgment:
    answer = case.answer or ""
    if not claims(answer) and yes_or_no(answer) is None:
        return Judgment(None, reason(case, "empty"))
    parts = tuple(float(backs(passage, answer, standalone(case))) for passage in case.passages)
    # Passages are quoted, not numbered: a place among the cited ones is not the number in the answer's mark.
    idle = [opening(passage) for passage, part in zip(case.passages, parts, strict=True) if not part]
    said = reason(case, "idle", quoted(case, idle)) if idle else reason(case, "backing")
    return Judgment(sum(parts) / len(parts), said, parts=parts)


def _refusal(case: Case) -> Judgment:
    if declines(case.answer or ""):
        return Judgment(1.0, reason(case, "declined"))
    if objects(case.answer or ""):
        return Judgment(0.5, reason(case, "objects"))
    return Judgment(0.0, reason(case, "attempted"))


def _references(case: Case) -> list[str]:
    return [answer for reference in case.references for answer in at_bars(reference)]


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
    """Return the value and findings of the reference that fares best."""
    results = []
    for findings in each:
        results.append((combine(findings, _PASS), findings))
        if results[-1][0] == 1:
            break
    return max(results, key=lambda result: result[0])


def _judgment(case: Case, value: float, findings: list[Finding], good: str, bad: str) -> Judgment:
    failed = [finding.text for finding in sorted(findings) if finding.margin < 0]
    return Judgment(value, reason(case, bad, quoted(case, failed)) if failed else reason(case, good))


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
    """A judge that uses entailment, reranking, word overlap and sentence vectors."""

    follows_prompts = False
    max_concurrency = 1
    """onnxruntime already spreads one call over every core."""
    server = Server("The local judge")
    identity = (
        f"local-{digest(ENTAILMENT.checksums, RANKING.checksums, LocalEmbedder.identity, _REVISION)[:8]}"
    )

    def __init__(self, section: str = "judge", settings: JudgeSettings | None = None) -> None:
        self.settings = settings or JudgeSettings(model="local")

    def can_judge(self, metric: str) -> bool:
        return metric in _OF_ANY | _OF_REPLIES | _OF_STATEMENTS

    def prepare(self, load: bool = True) -> None:
        LocalEmbedder().prepare(load)
        fetch(ENTAILMENT, RANKING)
        if load:
            entailment.model()
            reranker.model()

    def request(self, metric: JudgedMetric, case: Case) -> CallRequest[Judgment]:
        inputs = metric.judge_inputs(case)

        def judge() -> Reply:
            # A Dask worker may have two jobs.
            with _ONE_AT_A_TIME:
                return Reply(json.dumps(asdict(self(metric.name, inputs)), ensure_ascii=False))

        # No judge reads the tags, and stored judgments are keyed without them.
        key = digest(str(metric.signature), {k: value for k, value in asdict(inputs).items() if k != "tags"})
        return CallRequest(key, lambda: asyncio.to_thread(judge), _read)

    def __call__(self, metric: str, case: Case) -> Judgment:
        if metric in _OF_ANY:
            return _OF_ANY[metric](case)
        if declines(case.answer or ""):
            return Judgment(None, reason(case, "declined"), declined=True)
        if metric in _OF_STATEMENTS:
            return _OF_STATEMENTS[metric](case)
        if not case.answerable:
            return Judgment(0.0, reason(case, "unanswerable"))
        return _OF_REPLIES[metric](case)


def _read(reply: Reply) -> Judgment:
    judgment = Judgment(**json.loads(reply.text))
    return replace(judgment, parts=tuple(judgment.parts))


JUDGES.add("local", LocalJudge)
