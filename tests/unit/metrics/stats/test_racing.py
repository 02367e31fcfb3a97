"""Seeded simulations of a sweep: 24 settings and 1,000 pass-or-fail items, which differ in difficulty."""

import numpy as np
import polars as pl
import pytest

from ragtide.metrics.stats.comparison import VALUE, differences
from ragtide.metrics.stats.effects import effects
from ragtide.metrics.stats.sweep import Expense, Standing, gain_of, pick, race, split

SETTINGS, ITEMS, RACED, TRIALS = 24, 1000, 700, 300


def sweep(rng, truth, trial):
    """Return the winner, the evaluations, and the held-out pairs of the winner and setting 0."""
    difficulty = rng.uniform(-0.2, 0.2, ITEMS)
    scores, asked = 1.0 * (rng.random((SETTINGS, ITEMS)) < truth[:, None] + difficulty), {}
    costs = rng.uniform(1, 3, SETTINGS)

    def play(settings, size):
        asked.update(dict.fromkeys(settings, size))
        return [Standing(n, scores[n, :size], np.ones(size), Expense(costs[n])) for n in settings]

    winner = race(SETTINGS, RACED, play)[0].setting
    pairs = {
        "old": scores[0, RACED:],
        "value": scores[winner, RACED:],
        "conversation_id": range(RACED, ITEMS),
    }
    frame = pl.DataFrame(pairs).with_columns(metric=pl.lit(f"{trial:03}"))
    return winner, sum(asked.values()) + 2 * (ITEMS - RACED), frame


def simulate(truth):
    rng = np.random.default_rng(0)
    winners, evaluations, frames = zip(*(sweep(rng, truth, trial) for trial in range(TRIALS)), strict=True)
    design = {"stratum": pl.lit("s"), "weight": 1.0, "slices": pl.lit(["all"]), "passed": True}
    gains = [gain_of(row, True) for row in differences(pl.concat(frames).with_columns(**design), VALUE, 0)]
    return np.array(winners), max(evaluations), gains


def test_equal_settings_seldom_give_a_winner_at_a_quarter_of_the_cost():
    _, evaluations, gains = simulate(np.full(SETTINGS, 0.6))
    assert evaluations <= 0.25 * SETTINGS * ITEMS
    assert np.mean([gain["is_shown"] for gain in gains]) <= 0.05
    assert abs(np.mean([gain["mean"] for gain in gains])) < 0.006


def test_a_setting_that_is_ten_points_ahead_is_picked_with_an_unbiased_gain():
    truth = np.full(SETTINGS, 0.6)
    truth[17] = 0.7
    winners, _, gains = simulate(truth)
    assert np.mean(truth[winners] >= 0.68) >= 0.9
    real = truth[winners] - truth[0]
    assert abs(np.mean([gain["mean"] for gain in gains] - real)) < 0.006
    assert (
        np.mean([gain["low"] <= own <= gain["high"] for gain, own in zip(gains, real, strict=True)]) >= 0.92
    )


def test_the_held_out_part_and_each_round_are_stratified():
    strata = ["a"] * 800 + ["b"] * 150 + ["c"] * 50
    frame = pl.DataFrame({"conversation_id": [f"{s}{n}" for n, s in enumerate(strata)], "stratum": strata})
    order, held_out = split(frame, 0)
    assert (len(order), len({*order, *held_out})) == (700, 1000)
    for part in (held_out, order[:100]):
        assert [sum(one[0] == s for one in part) for s in "abc"] == pytest.approx(
            [share * len(part) for share in (0.8, 0.15, 0.05)], abs=2
        )
    assert split(frame.reverse(), 0) == (order, held_out) != split(frame, 1)


def test_the_cheaper_setting_is_taken_only_where_it_is_level():
    def standing(setting, wrong, cost):
        return Standing(setting, 1.0 * ~np.isin(np.arange(200), wrong), np.ones(200), Expense(cost))

    dear = standing(0, range(20), 2)
    assert pick([dear, standing(1, range(20, 41), 1)]).setting == 1
    assert pick([dear, standing(1, range(30), 1)]).setting == 0


def test_contributions_are_found_in_a_grid_with_holes():
    levels = [(0, 0), (0, 1), (1, 1), (2, 0)]
    standings = [Standing(0, np.full(50, 0.3 + 0.1 * a + 0.05 * b), np.ones(50)) for a, b in levels]
    assert [row["mean"] for row in effects(standings, levels)] == pytest.approx([0.1, 0.2, 0.05])
    assert effects([standings[0], standings[2]], [(0, 0), (1, 1)]) == []
