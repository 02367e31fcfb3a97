"""Checking the items that a dataset marks as `must_pass` against the gated metrics."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ragtide.metrics.base import Metric, Need
from ragtide.records import Row

ByMetric = dict[str, list[str]]


def unmet(metrics: Sequence[Metric], items: Iterable[Row]) -> tuple[ByMetric, ByMetric]:
    """Return, by metric, the ids of the items that fail it and of those that have no score on it."""
    failed: ByMetric = defaultdict(list)
    unscored: ByMetric = defaultdict(list)
    for item in sorted(items, key=lambda item: item["item_id"]):
        scores = item["scores"]
        is_measured = any(scores[metric.name]["status"] == "scored" for metric in metrics)
        for metric in metrics:
            if scores[metric.name]["passed"] is False:
                failed[metric.name].append(item["item_id"])
            elif scores[metric.name]["status"] != "scored" and not (
                is_measured and _is_excused(metric, item)
            ):
                unscored[metric.name].append(item["item_id"])
    return failed, unscored


def _is_excused(metric: Metric, item: Row) -> bool:
    """Return whether the dataset, and not the system, is why the metric does not apply to the item."""
    given: dict[Need, object] = {
        "reference": item["reference"],
        "gold_ids": item["gold_ids"],
        "evidence": item["evidence"],
        "reference_contexts": item["tags"].get("reference_contexts"),
    }
    lacking = metric.lacks(lambda need: bool(given.get(need, True)))
    return item["scores"][metric.name]["status"] == "not_applicable" and (
        bool(lacking) or not item["answerable"]
    )
