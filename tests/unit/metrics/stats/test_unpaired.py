"""The unpaired statistics, and the gate's error rates by seeded simulation."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from scipy import stats

from ragtide.metrics.stats.checks import Evidence
from ragtide.metrics.stats.comparison import adjust
from ragtide.metrics.stats.gate import find, verdict
from ragtide.metrics.stats.unpaired import compare_means, differences
from ragtide.suite.continuous import Gate

CASES = [
    ("binary", 10, 10),
    ("binary", 100, 100),
    ("binary", 30, 1000),
    ("graded", 100, 30),
    ("rare", 1000, 10),
    ("clusters", 30, 300),
    ("weights", 300, 100),
]
"""Each is a kind of metric, and the items of the old and the new window."""
MEANS = {"binary": 0.8, "graded": 0.8, "rare": 0.98, "clusters": 0.8, "weights": 0.9}


def scores(values, **columns):
    """Each line of the table is a metric."""
    lines, count = (values := np.atleast_2d(values).astype(float)).shape
    named = {"metric": np.repeat(range(lines), count), "value": values.ravel()}
    named |= {name: np.resize(given, values.size) for name, given in columns.items()}
    defaults = {"stratum": "s", "weight": 1.0, "status": "scored", "passed": True, "answerable": True}
    return (
        pl.DataFrame({"conversation_id": np.tile(range(count), lines)} | named)
        .with_columns(**{name: pl.lit(value) for name, value in defaults.items() if name not in named})
        .with_columns(pl.col("metric").cast(pl.String), slices=pl.lit(["all"]))
    )


def window(rng, kind, lines, count, lost=0.0):
    """Each conversation scores 0 throughout with the chance `lost`."""
    shape, talks, weights = (lines, count), np.arange(count), np.ones(count)
    if kind == "graded":
        values = rng.beta(4, 1, shape)
    elif kind == "clusters":
        # Conversations have 1, 2, 3 and 4 turns, which mostly go well or badly together.
        talks = talks // 10 * 4 + np.resize([0, 1, 1, 2, 2, 2, 3, 3, 3, 3], count)
        values = rng.random(shape) < rng.beta(0.4, 0.1, shape)[:, talks]
    elif kind == "weights":
        weights = np.resize([1.0, 4.0], count)
        values = rng.random(shape) < np.resize([0.7, 0.95], count)
    else:
        values = rng.random(shape) < MEANS[kind]
    return scores(values * (rng.random(shape) >= lost)[:, talks], conversation_id=talks, weight=weights)


def changes(old, new):
    return sorted(differences(old, new, "value"), key=lambda row: int(row["metric"]))


def verdicts(metrics, **roles):
    """The share of each verdict. Each role has rows of changes, and each trial takes `metrics` of them."""
    trials, found = defaultdict(list), Counter()
    for role, rows in roles.items():
        for start in range(0, len(rows), metrics):
            own = rows[start : start + metrics]
            gated = {row["metric"]: "all" for row in own}
            shares = [row | {"measure": "not_applicable", "difference": 0, "p": 1} for row in own]
            trials[start].append(
                {"role": role, "old": role, "paired": False, "rows": adjust(own + shares, gated)}
                | {"items": {"matched": 0, "only_old": own[0]["old_items"]}, "not_compared": {}}
                | {"higher_is_better": dict.fromkeys(gated, True)}
            )
    for own in trials.values():
        gated = dict.fromkeys(own[0]["higher_is_better"], "all")
        counts = {"slice": "all", "mean": 0.5, "scored": 1, "failed": 0, "pending": 0}
        found[verdict(find(Evidence(Gate(), [counts | {"metric": m} for m in gated], gated, own)))] += 1
    return {name: found[name] / len(trials) for name in ("pass", "fail", "inconclusive")}


def unchanged(kind, old, new, lines):
    rng = np.random.default_rng(0)
    baseline, last_pass, now = (window(rng, kind, lines, count) for count in (old, old, new))
    return {"baseline": changes(baseline, now), "last_pass": changes(last_pass, now)}


def worsened(kind, old, new, lines, drop):
    rng = np.random.default_rng(0)
    return changes(window(rng, kind, lines, old), window(rng, kind, lines, new, drop / MEANS[kind]))


@pytest.mark.parametrize(("kind", "old", "new"), CASES)
def test_unchanged_systems_seldom_fail_and_their_intervals_cover_zero(kind, old, new):
    found = unchanged(kind, old, new, 500 if max(old, new) == 1000 else 1000)
    assert verdicts(1, **found)["fail"] <= 0.05
    assert verdicts(5, **found)["fail"] <= 0.05
    assert np.mean([row["low"] <= 0 <= row["high"] for row in found["baseline"]]) >= 0.93


@pytest.mark.parametrize(("kind", "old", "new"), CASES)
def test_a_drop_of_the_detectable_size_is_covered_and_mostly_fails(kind, old, new):
    drop = np.median([row["detectable"] for row in worsened(kind, old, new, 20, 0)])
    found = worsened(kind, old, new, 200, drop)
    assert verdicts(1, baseline=found)["fail"] >= 0.75
    assert np.mean([row["low"] <= -drop <= row["high"] for row in found]) >= 0.9


@pytest.mark.parametrize(("count", "expected"), [(1, "inconclusive"), (3, "inconclusive"), (4, "fail")])
def test_a_fall_from_one_to_zero_fails_from_four_conversations_and_never_passes(count, expected):
    assert verdicts(1, baseline=changes(scores([1] * count), scores([0] * count)))[expected] == 1


def test_large_runs_agree_with_the_textbook_test_of_two_proportions():
    (row,) = changes(scores([1] * 800 + [0] * 200), scores([1] * 1520 + [0] * 480))
    textbook = stats.chi2_contingency([[800, 200], [1520, 480]], correction=False)
    half = 1.96 * np.sqrt(0.8 * 0.2 / 1000 + 0.76 * 0.24 / 2000)
    assert row["p"] == pytest.approx(textbook.pvalue, abs=0.001)
    assert (row["low"], row["high"]) == pytest.approx((-0.04 - half, -0.04 + half), abs=0.001)


def test_means_are_weighted_and_repeating_turns_adds_no_certainty():
    old, new = [1, 1, 1, 0] * 5, [1, 0] * 10
    (once,) = changes(scores(old, weight=[1.0, 1.0, 1.0, 2.0]), scores(new))
    assert (once["old_mean"], once["new_mean"]) == pytest.approx((0.6, 0.5))
    talks = {"conversation_id": range(20)}
    (thrice,) = changes(scores(old * 3, weight=[1.0, 1.0, 1.0, 2.0], **talks), scores(new * 3, **talks))
    assert thrice["low"] == pytest.approx(once["low"], abs=0.01)


def test_scores_and_shares_are_one_family_without_the_shares_that_never_occur():
    old, status = scores([1] * 40), ["scored"] * 3 + ["not_applicable"]
    value, _ = compare_means(old, scores([1, 1, 0] * 12), {"0": "all"})
    assert value["adjusted_p"] == value["p"]
    rows = compare_means(old, scores([1, 1, 0] * 12, status=status), {"0": "all"})
    assert min(row["adjusted_p"] for row in rows) == 2 * min(row["p"] for row in rows)
