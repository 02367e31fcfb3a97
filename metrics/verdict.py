"""A run's verdict, and the findings that it rests on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ragtide.metrics.comparison import NOT_APPLICABLE
from ragtide.metrics.estimates import ALL, deciding_slice
from ragtide.suite.continuous import Gate

FAILURE_LIMIT, ALPHA = 0.05, 0.05
ROLES = {"baseline": "the baseline", "last_pass": "the last run that passed"}
Row = Mapping[str, Any]


class Finding(NamedTuple):
    verdict: str
    kind: str
    metric: str
    text: str


def worsened(row: Row, higher_is_better: bool) -> float:
    """By how much a comparison's row got worse. It is negative for a gain."""
    return float(
        -row["difference"] if higher_is_better and row["measure"] != NOT_APPLICABLE else row["difference"]
    )


def verdict(findings: Sequence[Finding]) -> str:
    """A fault that is shown outweighs doubt about other metrics."""
    return min((finding.verdict for finding in findings), key=("fail", "inconclusive").index, default="pass")


def find(
    estimates: Sequence[Row], comparisons: Sequence[Row], gate: Gate | None, gated: Mapping[str, str]
) -> list[Finding]:
    """`gated` gives the slice that the gate reads of each metric that it compares."""
    findings = []
    for row in (row for row in estimates if row["slice"] == ALL):
        name, tried = row["metric"], row["scored"] + row["failed"] + row["pending"]
        # Failed calls are not random, so past the limit the mean of the rest proves nothing either way.
        if row["failed"] > FAILURE_LIMIT * tried:
            text = f"{name}: {row['failed']:,} of {tried:,} scores failed, which is over {FAILURE_LIMIT:.0%}."
            findings.append(Finding("inconclusive", "failures", name, text))
        elif gate and name in {*gated, *gate.min, *gate.max}:
            own = {row["slice"]: row for row in estimates if row["metric"] == name}
            mean = own.get(deciding_slice(name), {}).get("mean")
            findings += _limits(name, mean, gate)
            for comparison in comparisons if name in gated else ():
                findings += _drops(name, row["higher_is_better"], comparison, gate)
    return findings


def _limits(name: str, mean: float | None, gate: Gate) -> Iterator[Finding]:
    if mean is None:
        yield Finding("inconclusive", "unscored", name, f"{name}: nothing was scored.")
    elif round(mean, 9) < gate.min.get(name, 0):
        yield Finding(
            "fail", "limit", name, f"{name} is {mean:.3f}, under the minimum of {gate.min[name]:g}."
        )
    elif round(mean, 9) > gate.max.get(name, 1):
        yield Finding("fail", "limit", name, f"{name} is {mean:.3f}, over the maximum of {gate.max[name]:g}.")


def _drops(name: str, higher_is_better: bool, comparison: Row, gate: Gate) -> Iterator[Finding]:
    against = f"{ROLES[comparison['role']]} ({comparison['old']})"
    if (why := comparison["not_compared"].get(name)) and comparison["role"] == "baseline":
        yield Finding(
            "inconclusive", "incomparable", name, f"{name} cannot be compared with {against}: {why}."
        )
    elif comparison["role"] == "baseline" and _mostly_unmatched(comparison["items"]):
        # A few pairs can hide any drop.
        text = (
            f"{name} cannot be compared with {against}: only {comparison['items']['matched']:,} items match."
        )
        yield Finding("inconclusive", "incomparable", name, text)
    for row in comparison["rows"]:
        if (
            row["metric"] == name
            and row["gated"]
            and row["adjusted_p"] < ALPHA
            and worsened(row, higher_is_better) > gate.max_drop
        ):
            what = f"The not-applicable share of {name}" if row["measure"] == NOT_APPLICABLE else name
            change = f"went from {row['old_mean']:.3f} to {row['new_mean']:.3f} against {against}"
            kind = "sidestepped" if row["measure"] == NOT_APPLICABLE else "drop"
            yield Finding("fail", kind, name, f"{what} {change}; adjusted p = {row['adjusted_p']:.2g}.")


def _mostly_unmatched(items: Row) -> bool:
    """Under half of the smaller run, so that a dataset may grow and a trial may be small."""
    return bool(items["matched"] < min(items["only_old"], items["only_new"]))
