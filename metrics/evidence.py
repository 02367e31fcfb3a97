"""`evidence_recall@K`: how much of the quoted evidence is in the first K passages, however they were cut."""

from collections import defaultdict
from collections.abc import Sequence

from ragtide.language.quotes import as_quote, normal, spans
from ragtide.metrics.base import ComputedMetric, in_question_language
from ragtide.metrics.registry import METRICS, MetricContext
from ragtide.records import Case, Context, Score, Signature


def evidence_recall(evidence: Sequence[str], contexts: Sequence[Context]) -> float:
    """Return the share of the quotes that stand whole in a passage, or in adjoining ones of one source."""
    by_source = defaultdict(list)
    for context in contexts:
        by_source[context.source].append(normal(context.text))
    found = [any(spans(as_quote(text), own) for own in by_source.values()) for text in evidence]
    return sum(found) / len(found)


class _EvidenceRecall(ComputedMetric):
    def inapplicable(self, case: Case) -> Score | None:
        if case.contexts and not any(context.text for context in case.contexts):
            reason = in_question_language(case, "The contexts have no text.", "上下文沒有文字。")
            return Score(status="not_applicable", reason=reason)
        return super().inapplicable(case)


def _define(name: str, _: MetricContext) -> ComputedMetric:
    depth = int(name.partition("@")[2])
    return _EvidenceRecall(
        name=name,
        needs=[["evidence", "contexts"]],
        threshold=1.0,
        signature=Signature(name),
        measure=lambda case, _: evidence_recall(case.evidence, (case.contexts or ())[:depth]),
        depth=depth,
    )


METRICS.add("evidence_recall@K", _define)
