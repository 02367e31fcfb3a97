"""Seeded simulations of carrying answers over: 1,000 items, on which one verdict in twenty flips."""

import numpy as np
import polars as pl
import pytest

from ragtide.metrics.stats.checks import chance_ruled_out
from ragtide.metrics.stats.comparison import VALUE, adjust, differences
from ragtide.metrics.stats.spot_check import first_look, outcome

ITEMS, TRIALS = 1000, 200


def judged(rng, truth):
    return np.where(rng.random(len(truth)) < 0.05, 1 - truth, truth)


def check(old, new, unchanged):
    """Return how many conversations the check asks again, and whether the others are then carried."""
    size = first_look(len(unchanged))
    while True:
        found = outcome({"m": [(str(n), new[n] - old[n]) for n in unchanged[:size]]}, 0.02, 0)
        if found != "doubtful" or size == len(unchanged):
            return size, found == "as_good"
        size = min(len(unchanged), 2 * size)


def gate_fails(old, new):
    pairs = pl.DataFrame({"old": old, "value": new, "conversation_id": list(map(str, range(ITEMS)))})
    pairs = pairs.with_columns(
        metric=pl.lit("m"),
        stratum=pl.lit("s"),
        weight=1.0,
        slices=pl.lit(["all"]),
        passed=pl.col("value") > 0,
    )
    (row,) = adjust(differences(pairs, VALUE, 0), {"m": "all"})
    return row["difference"] < -0.02 and chance_ruled_out(row)


def test_a_sync_that_breaks_30_items_of_the_100_it_touches_fails_the_gate():
    rng, failed = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        truth = np.ones(ITEMS)
        old = judged(rng, truth)
        truth[:30] = 0
        new = judged(rng, truth)
        asked, is_carried = check(old, new, range(100, ITEMS))
        if is_carried:
            new[100 + asked :] = old[100 + asked :]
        failed += gate_fails(old, new)
    assert failed >= 0.9 * TRIALS


@pytest.mark.parametrize(("lost", "least", "most"), [(0, 0.96, 1), (0.2, 0, 0.2), (0.4, 0, 0.01)])
def test_answers_are_carried_unless_the_generator_got_worse(lost, least, most):
    rng, carried, paid = np.random.default_rng(1), 0, 0
    for _ in range(TRIALS):
        old, new = judged(rng, np.ones(ITEMS)), judged(rng, 1.0 * (rng.random(ITEMS) >= lost))
        asked, is_carried = check(old, new, range(75, ITEMS))
        carried += is_carried
        paid += 75 + asked if is_carried else ITEMS
    assert least <= carried / TRIALS <= most
    assert lost or paid / TRIALS <= ITEMS / 8
