"""A sweep's result, as `ragtide sweep --json` prints it."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from ragtide.metrics.base import AnyMetric
from ragtide.metrics.stats.effects import effects
from ragtide.metrics.stats.sweep import Standing
from ragtide.records import Row, digest
from ragtide.sweep.entrants import Entrant, Outcome
from ragtide.sweep.grid import PRESENT, Grid, nested, shown


def sweep_result(grid: Grid, outcome: Outcome, metric: AnyMetric) -> Row:
    """Return the result, with hashes in place of values that may be secrets."""
    present, entrants = outcome.entrants[PRESENT], outcome.entrants
    best = outcome.winner or present
    axis = _axis(entrants)
    rows = [_row(one, outcome, _is_unbeaten(one, entrants, axis)) for one in entrants]
    sign = 1 if metric.higher_is_better else -1
    rows.sort(
        key=lambda row: (bool(row["ruled_out"]), -row["rounds"], not row["best"], -sign * (row["mean"] or 0))
    )
    both = [one.standings[0].expense for one in (best, present) if one.standings]
    return {
        "metric": metric.name,
        "higher_is_better": metric.higher_is_better,
        **choice(shown(best.setting.values)),
        "better": outcome.is_better,
        "cheaper": len(both) == 2 and both[0].is_lower(both[1]),
        "gain": {key: value for key, value in outcome.gain.items() if key != "is_shown"},
        "doubt": outcome.doubt,
        "present": shown(present.setting.values),
        "evaluations": sum(one.evaluations for one in entrants),
        "grid": grid.size,
        "rounds": outcome.rounds,
        "held_out": outcome.held_out,
        "settings": rows,
        "frontier_by": axis,
        "contributions": _contributions(grid, entrants),
        "skipped": grid.skipped,
    }


def choice(values: Mapping[str, Any]) -> Row:
    """Return the best values, and the same as TOML to paste into the suite."""
    given = {key: value for key, value in values.items() if value is not None}
    return {"best": dict(values), "toml": tomli_w.dumps(nested(given), multiline_strings=True)}


def _row(one: Entrant, outcome: Outcome, is_unbeaten: bool) -> Row:
    return {
        "setting": one.number,
        "values": shown(one.setting.values),
        "present": one.number == PRESENT,
        "best": one is outcome.winner,
        "rounds": one.rounds,
        "left_early": one.rounds < len(outcome.rounds),
        "items": one.raced.usage.height,
        **{key: one.estimate[key] for key in ("mean", "low", "high", "scored", "failed", "not_applicable")},
        **one.raced.system(),
        "frontier": is_unbeaten,
        "ruled_out": one.ruled_out,
    }


def _axis(entrants: Sequence[Entrant]) -> str:
    """Return what quality is weighed against: the cost if every setting has one, or else the latency."""
    costs = [one.standings[0].expense.cost for one in entrants if one.standings]
    return "cost_per_item" if None not in costs and any(costs) else "latency_p50"


def _is_unbeaten(one: Entrant, entrants: Sequence[Entrant], axis: str) -> bool:
    """Return whether no other setting is as good and as cheap, and better in one, on shared questions."""

    def point(standing: Standing) -> tuple[float, float]:
        expense = standing.expense
        # Latencies that are a few milliseconds apart differ by chance.
        spent = expense.cost if axis == "cost_per_item" else round(expense.latency or 0, 2)
        return standing.mean, -(spent or 0)

    if one.ruled_out:
        return False
    for other in (other for other in entrants if not other.ruled_out):
        shared = min(one.rounds, other.rounds) - 1
        own, others = point(one.standings[shared]), point(other.standings[shared])
        if own != others and others[0] >= own[0] and others[1] >= own[1]:
            return False
    return True


def _contributions(grid: Grid, entrants: Sequence[Entrant]) -> list[Row]:
    """Return each value's gain over the present one, or the first, on the questions that all settings had."""
    present, keys = entrants[PRESENT].setting.values, list(grid.vary)
    values = [sorted(grid.vary[key], key=lambda value: value != present[key]) for key in keys]
    places = [{digest(value): place for place, value in enumerate(own)} for own in values]
    levels = {
        one.number: [
            own.get(digest(one.setting.values[key]), -1) for key, own in zip(keys, places, strict=True)
        ]
        for one in entrants
        if one.standings
    }
    if len(levels := {number: own for number, own in levels.items() if -1 not in own}) < 2:
        return []
    found = []
    for row in effects([entrants[number].standings[0] for number in levels], list(levels.values())):
        key, own = keys[row["key"]], values[row["key"]]
        value, against = (shown({key: own[row[name]]})[key] for name in ("level", "against"))
        gain = {name: row[name] for name in ("mean", "low", "high")}
        found.append({"key": key, "value": value, "against": against, **gain})
    return found
