"""Ranking metrics. K counts passages, and a gold source earns credit once, at its first rank."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ragtide.metrics.base import ComputedMetric, Vectors
from ragtide.metrics.registry import METRICS, MetricContext
from ragtide.records import Case, Signature


def hits(sources: Sequence[str | None], gold: Collection[str]) -> list[int]:
    """Return the ranks, from 1, at which a gold source first appears."""
    return sorted(sources.index(source) + 1 for source in set(gold) if source in sources)


def recall(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    return len(hits(sources[:k], gold)) / len(set(gold))


def precision(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    """Return the hits divided by K, even where fewer passages came back, as in trec_eval."""
    return len(hits(sources[:k], gold)) / k


def ndcg(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    """Return the gains with a log2 discount, divided by the best that K ranks can hold.

    If `gold` maps ids to grades, those are the gains, as in trec_eval. Otherwise each gain is 1.
    """
    gains: Mapping[Any, float] = gold if isinstance(gold, Mapping) else dict.fromkeys(gold, 1)
    best = sorted(gains.values(), reverse=True)[:k]
    ideal = sum(gain / math.log2(rank + 1) for rank, gain in enumerate(best, start=1))
    return sum(gains[sources[rank - 1]] / math.log2(rank + 1) for rank in hits(sources[:k], gold)) / ideal


def reciprocal_rank(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    return next((1 / rank for rank in hits(sources[:k], gold)), 0.0)


def _define(name: str, context: MetricContext) -> ComputedMetric:
    kind, _, k = name.partition("@")
    depth = int(k) if k else None
    function, threshold = {
        "recall": (recall, 1.0),
        "precision": (precision, round(1 / (depth or 1), 9)),
        "ndcg": (ndcg, 0.5),
        "mrr": (reciprocal_rank, 0.5),
    }[kind]

    def measure(case: Case, _: Vectors) -> float:
        graded = dict(zip(case.gold_ids, case.gold_grades, strict=False))
        return function(case.sources, graded or case.gold_ids, depth or len(case.sources))

    return ComputedMetric(
        name=name,
        needs=[["gold_ids", "contexts", "sources"]],
        threshold=threshold,
        signature=Signature(name),
        measure=measure,
        depth=depth,
    )


for _name in ("recall@K", "precision@K", "ndcg@K", "mrr"):
    METRICS.add(_name, _define)
