import math

import pytest

from ragtide.metrics.registry import MetricContext, find_metric
from ragtide.records import Case, Context


def score(metric, sources, gold):
    contexts = None if sources is None else tuple(Context("text", source) for source in sources)
    case = Case("?", contexts=contexts, gold_ids=tuple(gold), sources=tuple(sources or ()))
    return find_metric(metric, MetricContext()).score(case, {})


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("recall@1", 0),
        ("recall@3", 1 / 3),
        ("recall@5", 2 / 3),
        ("precision@3", 1 / 3),
        ("precision@10", 2 / 10),
        ("mrr", 1 / 2),
        ("ndcg@4", (1 / math.log2(3) + 1 / math.log2(5)) / (1 + 1 / math.log2(3) + 1 / 2)),
    ],
)
def test_a_source_earns_credit_once_at_its_first_rank(metric, expected):
    assert score(metric, "xaab", "abc").value == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["recall@5", "precision@5", "ndcg@5", "mrr"])
def test_finding_nothing_scores_zero_but_missing_input_is_not_applicable(metric):
    assert score(metric, "", "a").value == 0
    assert {score(metric, *given).status for given in [("a", ""), (None, "a"), ([None], "a")]} == {
        "not_applicable"
    }


def test_one_hit_passes_precision():
    assert score("precision@3", "xxa", "a").passed
