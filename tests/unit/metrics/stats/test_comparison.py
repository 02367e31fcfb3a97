"""The paired statistics, and the gate's error rates by seeded simulation."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from scipy import stats

from ragtide.metrics.stats.checks import Evidence
from ragtide.metrics.stats.comparison import (
    adjust,
    benjamini_hochberg,
    compare_scores,
    differences,
    direction,
    holm,
    pair,
    sign_flip,
)
from ragtide.metrics.stats.gate import find, verdict
from ragtide.suite.continuous import Gate

SIZES = (10, 30, 100, 1000)


def scores(values, **columns):
    frame = pl.DataFrame({"value": np.array(values, float)}).with_row_index("item_id")
    defaults = {"metric": "m", "pair_key": "", "signature": "", "stratum": "s", "weight": 1.0}
    defaults |= {"status": "scored", "passed": True, "answerable": True, "slices": ["all"]}
    return frame.with_columns(
        conversation_id="item_id", **{name: pl.lit(value) for name, value in defaults.items()}
    ).with_columns(**columns)


def changes(old, new):
    """One row for each line of these two tables of scores."""
    lines, count = old.shape
    named = {
        "metric": pl.Series(np.repeat(range(lines), count)).cast(pl.String),
        "item_id": pl.Series(np.tile(range(count), lines)),
    }
    found = differences(pair(scores(old.ravel(), **named), scores(new.ravel(), **named)), "value", 0)
    return sorted(found, key=lambda row: int(row["metric"]))


def verdicts(runs):
    """The share of each verdict. `runs` is by run (the baseline first), trial, metric and item."""
    _, trials, metrics, count = runs.shape
    *earlier, new = runs.reshape(len(runs), -1, count)
    comparisons = defaultdict(list)
    for role, old in zip(("baseline", "last_pass"), earlier, strict=False):
        rows = changes(old, new)
        for trial in range(trials):
            own = rows[trial * metrics : (trial + 1) * metrics]
            gated = {row["metric"]: "all" for row in own}
            shares = [row | {"measure": "not_applicable", "difference": 0, "p": 1} for row in own]
            comparisons[trial].append(
                {
                    "role": role,
                    "old": role,
                    "paired": True,
                    "not_compared": {},
                    "rows": adjust(own + shares, gated),
                }
                | {"items": {"matched": count, "only_old": 0, "only_new": 0}}
                | {"higher_is_better": dict.fromkeys(gated, True)}
            )
    found = Counter()
    for own in comparisons.values():
        gated = dict.fromkeys(own[0]["higher_is_better"], "all")
        counts = {"slice": "all", "mean": 0.5, "scored": count, "failed": 0, "pending": 0}
        found[verdict(find(Evidence(Gate(), [counts | {"metric": m} for m in gated], gated, own)))] += 1
    return {name: found[name] / trials for name in ("pass", "fail", "inconclusive")}


def judged(count, trials, runs, lost=0.0, metrics=5):
    """Four answers in five are right, and in each run one verdict in twenty flips."""
    rng = np.random.default_rng(0)
    truth = np.tile(rng.random((trials, metrics, count)) < 0.8, (runs, 1, 1, 1))
    truth[-1, :, :, : round(lost * count)] = False
    return truth ^ (rng.random(truth.shape) < 0.05)


@pytest.mark.parametrize("count", SIZES)
def test_with_no_real_change_few_runs_fail_or_are_inconclusive(count):
    found = verdicts(judged(count, 150 if count == 1000 else 600, runs=2))
    assert found["fail"] <= 0.05
    assert found["fail"] + found["inconclusive"] <= 0.10


@pytest.mark.parametrize("count", SIZES)
def test_a_second_comparison_with_the_last_pass_keeps_false_alarms_within_the_same_bounds(count):
    found = verdicts(judged(count, 150 if count == 1000 else 600, runs=3))
    assert found["fail"] <= 0.05
    assert found["fail"] + found["inconclusive"] <= 0.10


@pytest.mark.parametrize("count", SIZES)
def test_with_three_fifths_of_the_items_lost_nearly_no_run_passes(count):
    assert verdicts(judged(count, 50 if count == 1000 else 300, runs=2, lost=0.6))["pass"] <= 0.02


def test_a_drop_of_five_points_is_caught_nine_times_in_ten():
    rng = np.random.default_rng(0)
    truth = np.arange(1000) < np.array([800, 750]).reshape(2, 1, 1, 1)
    assert verdicts(truth ^ (rng.random((2, 100, 1, 1000)) < 0.05))["fail"] >= 0.9


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("case", ["flips", "crashes", "crashes and drift"])
def test_paired_intervals_cover_the_true_change(count, case):
    rng, shape = np.random.default_rng(0), (400 if count == 1000 else 1000, count)
    if case == "flips":
        old, new, true = *((rng.random(shape) < 0.8) ^ (rng.random((2, *shape)) < 0.05)), 0
    else:
        old, drift = np.full(shape, 0.9), -0.01 * (case != "crashes")
        new = np.where(rng.random(shape) < 0.02, 0, old + rng.normal(drift, 0.01, shape))
        true = 0.02 * -0.9 + 0.98 * drift
    assert np.mean([row["low"] <= true <= row["high"] for row in changes(old, new)]) >= 0.93


def test_scores_that_all_move_a_little_get_an_interval_that_excludes_zero():
    old = np.linspace(0.3, 0.9, 100)
    (row,) = adjust(changes(old[None], old[None] - np.linspace(0, 0.032, 100)), {"0": "all"})
    assert row["low"] < row["difference"] == pytest.approx(-0.016) and row["difference"] < row["high"] < 0
    assert direction(row, {"0": True}) == "worse"


def test_no_change_has_a_direction_beside_an_interval_that_includes_zero():
    (row,) = adjust(changes(np.ones((1, 12)), np.array([[0] + [0.99] * 11])), {"0": "all"})
    assert row["adjusted_p"] < 0.05 and row["high"] > 0
    assert direction(row, {"0": True}) == ""


def test_p_values_agree_with_their_definitions():
    assert sign_flip([-1] * 14 + [1] * 5 + [0] * 50, 0) == pytest.approx(
        stats.binomtest(5, 19).pvalue, abs=0.01
    )
    assert sign_flip([-1] * 270 + [1] * 230, 0) == pytest.approx(stats.binomtest(230, 500).pvalue, abs=0.01)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    ps = [0.04, 0.001, 0.03, 0.9]
    assert benjamini_hochberg(ps) == pytest.approx(stats.false_discovery_control(ps))


def test_weights_are_recomputed_for_the_matched_items():
    strata = {"stratum": pl.Series(list("aaaabbbb"))}
    old = scores([1] * 8, pair_key=pl.Series(["", "", "x", "x", "", "", "", ""]), **strata)
    row, _ = compare_scores(pair(old, scores([0, 0, 1, 1, 1, 1, 1, 1], **strata)), {}, 0)
    assert (row["pairs"], row["difference"], row["old_mean"]) == (6, -0.5, 1)
