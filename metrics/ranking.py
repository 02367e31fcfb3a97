"""Ranking metrics. K counts passages, and a gold source earns credit once, at its first rank."""

import math
import re
from collections.abc import Collection, Sequence

from ragtide.metrics.base import ComputedMetric, Vectors
from ragtide.records import Case

NAMES = ("recall@5", "precision@5", "ndcg@5", "mrr")


def hits(sources: Sequence[str | None], gold: Collection[str]) -> list[int]:
    """The ranks, from 1, at which a gold source first appears."""
    return sorted(sources.index(source) + 1 for source in set(gold) if source in sources)


def recall(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    return len(hits(sources[:k], gold)) / len(set(gold))


def precision(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    """Divided by K even where fewer passages came back, as in trec_eval."""
    return len(hits(sources[:k], gold)) / k


def ndcg(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    """Binary gains with a log2 discount, over the best that K ranks can hold."""
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(k, len(set(gold))) + 1))
    return sum(1 / math.log2(rank + 1) for rank in hits(sources[:k], gold)) / ideal


def reciprocal_rank(sources: Sequence[str | None], gold: Collection[str], k: int) -> float:
    return next((1 / rank for rank in hits(sources[:k], gold)), 0.0)


def ranking_rule(name: str) -> ComputedMetric | None:
    match = re.fullmatch(r"(recall|precision|ndcg)@([1-9]\d{0,3})|mrr", name)
    if not match:
        return None
    depth = int(match[2]) if match[2] else None
    function, threshold = {
        "recall": (recall, 1.0),
        "precision": (precision, round(1 / (depth or 1), 9)),
        "ndcg": (ndcg, 0.5),
        None: (reciprocal_rank, 0.5),
    }[match[1]]

    def measure(case: Case, _: Vectors) -> float:
        sources = [context.source for context in case.contexts or ()]
        return function(sources, case.gold_ids, depth or len(sources))

    return ComputedMetric(
        name=name,
        needs=[["gold_ids", "contexts", "sources"]],
        threshold=threshold,
        signature=f"{name}|rev:1",
        measure=measure,
        depth=depth,
    )
