"""Two runs that share no questions: differences of weighted means, with intervals and adjusted p-values."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from ragtide.metrics.stats.comparison import FAILED, NOT_APPLICABLE, SYSTEM, VALUE, adjust, share_status
from ragtide.metrics.stats.estimates import ALL, moments
from ragtide.metrics.stats.student import critical_t, two_sided_p
from ragtide.records import Row


class _Padded(NamedTuple):
    """A mean and its variance, after a made-up 0 and a made-up 1 are added to the scores."""

    mean: float
    variance: float


def compare_means(old: pl.DataFrame, new: pl.DataFrame, gated: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return every difference with its adjusted p. `gated` gives the slice that the gate reads of a metric.

    Each frame has a score's columns with its item's. Ids are never matched, since two logs may both number
    their rows from 1. The metric `SYSTEM` holds the status of the system's own calls.
    """
    scores, calls = (
        [run.filter(pl.col("metric").eq(SYSTEM) == own) for run in (old, new)] for own in (False, True)
    )
    before, after = (run.with_columns(share_status("status")) for run in scores)
    rows = differences(scores[0], scores[1], VALUE) + differences(before, after, NOT_APPLICABLE)
    if any(FAILED in run["status"] for run in calls):
        rows += differences(calls[0], calls[1], FAILED)
    return adjust(rows, gated, _family)


def _family(row: Row) -> str:
    """Put the gated tests in one family, except for a share that is 0 in both runs and so tests nothing.

    Without pairs, chance alone often passes `max_drop`, so a family for each measure would add false alarms.
    """
    return "tested" if row["measure"] == VALUE or row["old_mean"] or row["new_mean"] else "absent"


def differences(old: pl.DataFrame, new: pl.DataFrame, measure: str) -> list[dict[str, Any]]:
    """Return new minus old: of the values per metric and slice, or of a status's share per metric."""
    before, after = _means(old, measure), _means(new, measure)
    return [
        {"metric": metric, "slice": slice_, "measure": measure, "pairs": None, "repeatable": None}
        | _difference(before[metric, slice_], row)
        for (metric, slice_), row in after.items()
        if (metric, slice_) in before
    ]


def _means(scores: pl.DataFrame, measure: str) -> dict[tuple[str, str], Row]:
    if measure != VALUE:
        known = pl.col("status").is_in(["scored", measure])
        scores = scores.filter(known).with_columns(
            value=(pl.col("status") == measure).cast(pl.Float64),
            status=pl.lit("scored"),
            slices=pl.lit([ALL]),
        )
    # The mix of strata varies by chance from one window to the next, so they take nothing off the variance.
    found = moments(scores.filter(status="scored").with_columns(stratum=pl.lit(ALL)))
    return {(row["metric"], row["slice"]): row for row in found}


def _difference(old: Row, new: Row) -> dict[str, Any]:
    """Return the change with Agresti and Caffo's (2000) interval, on the effective sizes and Welch's df.

    With under two conversations in a run there is no interval, and p is 1.
    """
    change = round(new["mean"] - old["mean"], 12)
    found = {"old_mean": old["mean"], "new_mean": new["mean"], "difference": change}
    found |= {"old_items": old["scored"], "new_items": new["scored"]}
    if old["size"] is None or new["size"] is None:
        return found | dict.fromkeys(("low", "high", "detectable")) | {"p": 1.0}
    before, after = _padded(old), _padded(new)
    centre, error = after.mean - before.mean, math.sqrt(before.variance + after.variance)
    df = error**4 / (before.variance**2 / old["df"] + after.variance**2 / new["df"])
    half = critical_t(df) * error
    # Each test has too many false alarms somewhere: the padded one where a small run happens to vary
    # little, and the pooled one where a small run happens to hold a rare failure. So both must agree.
    t = min(abs(centre) / error, abs(change) / _pooled_error(old, new)) if centre * change > 0 else 0.0
    return found | {
        "low": max(-1.0, min(change, centre - half)),
        "high": min(1.0, max(change, centre + half)),
        "detectable": _detectable(error, min(old["size"], new["size"])),
        "p": two_sided_p(t, df),
    }


def _padded(run: Row) -> _Padded:
    n = run["size"]
    mean = (n * run["mean"] + 1) / (n + 2)
    return _Padded(mean, ((n * (run["spread"] + run["mean"] ** 2) + 1) / (n + 2) - mean**2) / (n + 2))


def _pooled_error(old: Row, new: Row) -> float:
    """Return the change's standard error if both runs' scores came from one distribution."""
    # A few conversations can hide how alike their turns are, so both runs get the larger design effect.
    effect = max(run["scored"] / run["size"] for run in (old, new))
    share = new["scored"] / (old["scored"] + new["scored"])
    within = (1 - share) * old["spread"] + share * new["spread"]
    between = share * (1 - share) * (new["mean"] - old["mean"]) ** 2
    return math.sqrt((within + between) * effect * (1 / old["scored"] + 1 / new["scored"]))


def _detectable(error: float, size: float) -> float:
    """Return the change d that would be found with 80% power, which is 2.8 standard errors.

    Scores that are all alike would promise too much, so the variance d(1 - d) / size that losing a share d
    of the items adds is counted in.
    """
    b = 2.8**2 / size
    return min(1.0, (b + math.sqrt(b**2 + 4 * (1 + b) * (2.8 * error) ** 2)) / (2 * (1 + b)))
