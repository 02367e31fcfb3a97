import math

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, t

from ragtide.metrics.stats.estimates import estimate


def frame(values, **columns):
    data = pl.DataFrame({"value": values, **columns}, schema_overrides={"value": pl.Float64})
    defaults = {
        "metric": pl.lit("m"),
        "stratum": pl.lit("s"),
        "weight": pl.lit(1.0),
        "conversation_id": pl.int_range(pl.len()),
        "status": pl.when(pl.col("value").is_null()).then(pl.lit("failed")).otherwise(pl.lit("scored")),
        "passed": pl.col("value") >= 0.5,
        "slices": pl.lit(["all"]),
    }
    return data.with_columns(**{name: value for name, value in defaults.items() if name not in columns})


def slow_interval(y, w, clusters, strata):
    """The definition, one loop at a time."""
    scored = [i for i in range(len(y)) if y[i] is not None]
    total = sum(w[i] for i in scored)
    m = sum(w[i] * y[i] for i in scored) / total
    variance = 0
    for stratum in set(strata):
        own = {clusters[i] for i in range(len(y)) if strata[i] == stratum}
        u = [sum(w[i] * (y[i] - m) for i in scored if clusters[i] == c) / total for c in own]
        variance += len(u) * np.var(u, ddof=1)
    s2 = sum(w[i] * (y[i] - m) ** 2 for i in scored) / total
    n, k = min(s2 / variance, len(scored)), norm.ppf(0.975) ** 2 / 2
    a = (n * m + k) / (n + 2 * k)
    v = (n * (s2 + m * m) + k) / (n + 2 * k) - a * a
    half = t.ppf(0.975, len(set(clusters)) - len(set(strata))) * math.sqrt(v / (n + 2 * k))
    return m, a - half, a + half


@pytest.mark.parametrize(
    ("strata", "merged"),
    [("aaaaaabbbb", "aaaaaabbbb"), ("aaaaaaaxyz", "aaaaaaabbb"), ("aaaaaabbbx", "aaaaaabbbb")],
)
def test_the_interval_follows_its_definition_and_merges_strata_of_one(strata, merged):
    rng = np.random.default_rng(0)
    clusters = np.repeat(range(10), 3).tolist()
    y = [None if c == 2 else float(np.clip(c % 3 / 2 + rng.normal(0, 0.1), 0, 1)) for c in clusters]
    w = [1.0 if strata[c] == "a" else 3.0 for c in clusters]
    (row,) = estimate(frame(y, weight=w, conversation_id=clusters, stratum=[strata[c] for c in clusters]))
    assert (row["mean"], row["low"], row["high"]) == pytest.approx(
        slow_interval(y, w, clusters, [merged[c] for c in clusters])
    )


def test_what_is_not_scored_is_counted_and_stays_out_of_the_mean():
    statuses = ["scored", "scored", "failed", "not_applicable", "pending"]
    (row,) = estimate(frame([1, 0, None, None, None], status=statuses))
    assert [row[key] for key in ("mean", "scored", "failed", "not_applicable", "pending")] == [
        0.5,
        2,
        1,
        1,
        1,
    ]
    assert (row["mean_if_failed_0"], row["mean_if_failed_1"]) == pytest.approx((1 / 3, 2 / 3))


def test_edge_cases_give_null_or_a_real_interval():
    assert [estimate(frame([None, None]))[0][key] for key in ("mean", "low", "high")] == [None] * 3
    assert [estimate(frame([1, 0], conversation_id=[1, 1]))[0][key] for key in ("mean", "low")] == [0.5, None]
    (perfect,) = estimate(frame([1] * 20))
    assert perfect["mean"] == perfect["high"] == 1
    assert 0.75 < perfect["low"] < 0.85


SCENARIOS = {
    # Each stratum's share of the population, conversations drawn, and true mean; then turns and levels.
    "unequal strata": ([(0.8, 20, 0.9), (0.15, 30, 0.5), (0.05, 30, 0.2)], 1, 1),
    "near 1": ([(1, 50, 0.99)], 1, 1),
    "near 1, unequal strata": ([(0.9, 100, 0.99), (0.08, 60, 0.95), (0.02, 40, 0.9)], 1, 1),
    "graded near 1": ([(0.7, 20, 0.97), (0.3, 30, 0.92)], 1, 4),
    "conversations": ([(0.7, 25, 0.7), (0.3, 35, 0.4)], 4, 1),
    "middle": ([(0.6, 120, 0.55), (0.4, 30, 0.45)], 1, 1),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_cover_the_truth_93_times_in_100(name):
    (strata, turns, levels), trials = SCENARIOS[name], 2000
    rng = np.random.default_rng(7)
    parts = []
    for index, (share, count, mean) in enumerate(strata):
        # Each conversation has a rate of its own, so its turns are correlated.
        rates = np.repeat(rng.beta(mean, 1 - mean, trials * count), turns)
        ids = np.repeat(np.arange(trials * count), turns)
        part = frame(rng.binomial(levels, rates) / levels, metric=ids // count, conversation_id=ids)
        parts.append(part.with_columns(stratum=pl.lit(str(index)), weight=pl.lit(share / count)))
    truth = sum(share * mean for share, _, mean in strata)
    found = estimate(pl.concat(parts))
    assert len(found) == trials
    assert np.mean([row["low"] <= truth <= row["high"] for row in found]) >= 0.93
    assert np.mean([row["high"] - row["low"] for row in found]) < 0.3
