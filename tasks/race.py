"""A sweep's race, and the test of its winner against the present settings."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from ragtide.metrics.stats import sweep
from ragtide.metrics.stats.comparison import ALPHA, NOT_APPLICABLE, VALUE, differences, pair, share_status
from ragtide.metrics.stats.estimates import deciding_slice
from ragtide.metrics.stats.sweep import Expense, Standing
from ragtide.progress import notice
from ragtide.records import Row
from ragtide.run.context import Run
from ragtide.suite.continuous import Gate
from ragtide.sweep.entrants import Entrant, Outcome
from ragtide.sweep.grid import PRESENT, Grid
from ragtide.sweep.results import Results
from ragtide.tasks.sweep_round import Rounds

_NO_GAIN = {"mean": 0.0, "low": 0.0, "high": 0.0, "p": None, "detectable": None, "is_shown": False}


def race(run: Run, rounds: Rounds, grid: Grid, order: Sequence[str]) -> tuple[list[Entrant], list[Standing]]:
    """Return every setting with its results, and the last round's standings with the winner first."""
    entrants = [Entrant(number, setting) for number, setting in enumerate(grid.settings)]
    metric, sizes = run.metrics[0], sweep.round_sizes(len(entrants), len(order))
    usual: list[float] = []

    def play(numbers: list[int], size: int) -> list[Standing]:
        racing, done = [entrants[number] for number in numbers], sizes.index(size)
        if not run.session.only_counts:
            notice(f"Round {done + 1} of {len(sizes)}: {len(racing)} settings, {size:,} conversations.")
        fresh = order[sizes[done - 1] if done else 0 : size]
        for one, results in zip(
            racing, rounds.evaluate([e.setting.suite for e in racing], fresh), strict=True
        ):
            one.raced, one.rounds = one.raced.plus(results), done + 1
        if run.session.only_counts:
            return [_dearest_first(one) for one in racing]
        usual.append(entrants[PRESENT].raced.sidestepped(metric.name))
        for one in racing:
            estimates = one.raced.estimates()
            one.estimate, missed = (
                estimates[metric.name],
                one.raced.missed_limit(estimates, run.suite.gate, False),
            )
            one.ruled_out = one.raced.unsound(estimates, metric.name, usual[-1])
            if not one.ruled_out:
                one.standings.append(one.raced.standing(one.number, metric, order[:size], not missed))
                one.ruled_out = one.raced.missed_limit(estimates, run.suite.gate, size < len(order))
        return [one.standings[-1] for one in racing if not one.ruled_out]

    return entrants, sweep.race(len(entrants), len(order), play)


def _dearest_first(entrant: Entrant) -> Standing:
    """Return a dry run's standing, by which the settings that are likely to cost most stay in."""
    suite = entrant.setting.suite
    price = suite.prices.get(suite.generator.model) if suite.generator else None
    dearness = (1 + (entrant.raced.system()["characters"] or 0)) * (1 + (price.input if price else 0))
    # The present settings are asked the held-out questions in any case, so they must not win.
    return Standing(entrant.number, np.array([dearness * (entrant.number != PRESENT)]), np.ones(1), Expense())


def confirm(
    run: Run,
    rounds: Rounds,
    entrants: list[Entrant],
    standings: list[Standing],
    order: Sequence[str],
    held_out: Sequence[str],
) -> Outcome:
    """Compare the winner, and no other setting, with the present ones on the held-out conversations."""
    present, winner = entrants[PRESENT], entrants[standings[0].setting] if standings else None
    known = entrants, winner, sweep.round_sizes(len(entrants), len(order)), len(held_out)
    if winner is None or winner is present:
        # Nothing is left to test. The race shows how far apart two settings would have had to be.
        errors = [standings[0].error_against(other) for other in standings[1:2]]
        variances = (error**2 * len(order) / len(held_out) + 2 / len(held_out) ** 2 for error in errors)
        return Outcome(*known, _NO_GAIN | {"detectable": next((2.8 * math.sqrt(v) for v in variances), None)})
    if not run.session.only_counts:
        notice(f"Testing the winner against the present settings, on {len(held_out):,} other conversations.")
    present.held_out, winner.held_out = rounds.evaluate(
        [present.setting.suite, winner.setting.suite], held_out
    )
    if run.session.only_counts:
        return Outcome(*known, _NO_GAIN)
    metric = run.metrics[0]
    pairs = pair(*(_to_pair(one.held_out, metric.name) for one in (present, winner)))
    found = differences(pairs, VALUE, run.suite.sample.seed)
    row = next((row for row in found if row["slice"] == deciding_slice(metric.name)), None)
    gain = (
        sweep.gain_of(row, metric.higher_is_better)
        if row
        else _NO_GAIN | dict.fromkeys(("mean", "low", "high"))
    )
    return Outcome(*known, gain, _doubt(run, present, winner, pairs))


def _to_pair(results: Results, metric: str) -> pl.DataFrame:
    return results.scores.filter(metric=metric).with_columns(pair_key=pl.lit(""), signature=pl.lit(""))


def _doubt(run: Run, present: Entrant, winner: Entrant, pairs: pl.DataFrame) -> Row | None:
    """Return what the gate would hold against the winner, or against the comparison itself."""
    name, gate = run.metrics[0].name, run.suite.gate
    for one in (winner, present):
        estimates = one.held_out.estimates()
        if unsound := one.held_out.unsound(estimates if one is winner else {name: estimates[name]}, name, 1):
            return unsound
    shares = pairs.with_columns(share_status("status"), share_status("old_status"))
    for row in differences(shares, NOT_APPLICABLE, run.suite.sample.seed):
        if row["difference"] > (gate or Gate()).max_drop and row["p"] < ALPHA:
            return {"kind": "sidestepped", "metric": name, "value": row["new_mean"]}
    whole = winner.raced.plus(winner.held_out)
    return whole.missed_limit(whole.estimates(), gate, only_sure=False)
