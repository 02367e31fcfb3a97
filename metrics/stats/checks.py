"""The checks behind the verdict's rules. Each yields the problems that it finds in a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ragtide.errors import some
from ragtide.language.translation import stored
from ragtide.metrics.stats.comparison import ALPHA, FAILED, NOT_APPLICABLE, VALUE, worsened
from ragtide.metrics.stats.estimates import ALL, deciding_slice
from ragtide.records import Row
from ragtide.suite.continuous import Gate

FAILURE_LIMIT = 0.05
ROLES = {
    "baseline": stored("the baseline"),
    "last_pass": stored("the last run that passed"),
    "chosen": stored("the chosen run"),
}
_NAMES = {
    "baseline": stored("the baseline ({run})"),
    "last_pass": stored("the last run that passed ({run})"),
    "chosen": stored("the chosen run ({run})"),
}
REFRESH = stored("If the documents are right, run `ragtide questions refresh`.")
SET_BASELINE = stored("Set another with `ragtide baseline`.")
"""These commands end a finding. A served page has a link in their place."""


class Usage(NamedTuple):
    """One figure of what the system takes to answer a question: a latency, or the cost."""

    value: float | None
    if_failed_slow: float | None = None
    """This is the latency if the calls that failed were the slowest."""
    unknown: str = ""
    """This says why there is no value."""


@dataclass(frozen=True)
class Evidence:
    """Everything that the rules read about a run."""

    gate: Gate | None
    estimates: Sequence[Row]
    gated: Mapping[str, str]
    """Maps each metric whose change is tested to the slice that decides."""
    comparisons: Sequence[Row] = ()
    no_baseline: str = ""
    """This sentence says why there is no baseline, if there is none."""
    changed_items: Mapping[str, int] = field(default_factory=dict)
    """Counts, by role, how many of that run's items have been removed from the dataset or edited."""
    not_rescored: frozenset[str] = frozenset()
    """Rescoring failed for the runs in these roles."""
    must_pass_failed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    must_pass_unscored: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Both hold item ids by metric."""
    unchecked: Sequence[str] = ()
    """A drop in these metrics could not be checked, because the repeated calls failed."""
    unmatched_sources: str = ""
    """If ranking metrics found no source among the gold ids, this sentence shows how both are spelt."""

    stale_shares: Mapping[str, float] = field(default_factory=dict)
    """This is the share of stale references among each gated metric's items, and under "" among all."""
    usage: Mapping[str, Usage] = field(default_factory=dict)

    @property
    def baseline(self) -> Row | None:
        return next((found for found in self.comparisons if found["role"] != "last_pass"), None)

    def estimate(self, metric: str, slice_: str | None = None) -> Row:
        wanted = metric, slice_ or deciding_slice(metric)
        return next((row for row in self.estimates if (row["metric"], row["slice"]) == wanted), {})


class Problem(NamedTuple):
    text: str
    metric: str | None = None
    against: str | None = None
    """This is the id of the earlier run, if the problem shows in a comparison."""
    measure: str | None = None
    """This is the measure of the comparison's row that shows the problem."""


def drops(comparison: Row, gate: Gate, *measures: str) -> Iterator[Row]:
    """Yield the gated rows of these measures that worsened by over `max_drop`, whether or not by chance."""
    for row in comparison["rows"]:
        read = row["gated"] and row["measure"] in measures
        if read and worsened(row, comparison["higher_is_better"]) > gate.max_drop:
            yield row


def chance_ruled_out(row: Row) -> bool:
    return bool(row["adjusted_p"] < ALPHA or row["repeatable"])


def past_limits(run: Evidence, gate: Gate, if_failed: bool) -> Iterator[Problem]:
    """Yield the means that are past a limit or, with `if_failed`, that failed items could take past it."""
    yield from _past_usage_limits(run, gate, if_failed)
    for limits, sign, worst, past, in_doubt in (
        (
            gate.min,
            1,
            "mean_if_failed_0",
            stored("{metric} is {mean:.3f}, under the minimum of {limit:g}."),
            stored(
                "{metric} is {mean:.3f} without its {failed:,} failed scores. With them it could be "
                "{worst:.3f}, under the minimum of {limit:g}."
            ),
        ),
        (
            gate.max,
            -1,
            "mean_if_failed_1",
            stored("{metric} is {mean:.3f}, over the maximum of {limit:g}."),
            stored(
                "{metric} is {mean:.3f} without its {failed:,} failed scores. With them it could be "
                "{worst:.3f}, over the maximum of {limit:g}."
            ),
        ),
    ):
        for name, limit in limits.items():
            if (row := run.estimate(name)).get("mean") is None:
                continue
            is_past, could_be = (sign * round(row[key], 9) < sign * limit for key in ("mean", worst))
            if is_past and not if_failed:
                yield Problem(past.format(metric=name, mean=row["mean"], limit=limit), name)
            elif if_failed and could_be and not is_past:
                text = in_doubt.format(
                    metric=name, mean=row["mean"], failed=row["failed"], worst=row[worst], limit=limit
                )
                yield Problem(text, name)


def _past_usage_limits(run: Evidence, gate: Gate, if_failed: bool) -> Iterator[Problem]:
    for name, limit in gate.max.items():
        if not (usage := run.usage.get(name)) or usage.value is None:
            continue
        unit = " s" if name.startswith("latency") else ""
        value, most, is_past = f"{usage.value:.4g}{unit}", f"{limit:g}{unit}", round(usage.value, 12) > limit
        if is_past and not if_failed:
            yield Problem(
                stored(
                    "{metric} is {value}, over the maximum of {limit}.", metric=name, value=value, limit=most
                ),
                name,
            )
        elif if_failed and not is_past and (usage.if_failed_slow or 0) > limit:
            yield Problem(
                stored(
                    "{metric} is {value} without the failed calls. With them it could be over {limit}.",
                    metric=name,
                    value=value,
                    limit=most,
                ),
                name,
            )


def unmeasured(run: Evidence, gate: Gate) -> Iterator[Problem]:
    for name, usage in run.usage.items():
        if name in gate.max and usage.value is None:
            yield Problem(f"{name} could not be measured: {usage.unknown}", name)


def must_pass(items: Mapping[str, Sequence[str]], message: str) -> Iterator[Problem]:
    for name, ids in items.items():
        yield Problem(message.format(metric=name, ids=some(ids)), name)


def _change(comparison: Row, row: Row, message: str) -> Problem:
    what = {
        VALUE: row["metric"],
        NOT_APPLICABLE: stored("The not-applicable share of {metric}", metric=row["metric"]),
        FAILED: stored("The share of items on which the system's call failed"),
    }[row["measure"]]
    text = message.format(
        what=what, old=row["old_mean"], new=row["new_mean"], against=name_of(comparison), p=row["adjusted_p"]
    )
    return Problem(text, row["metric"], comparison["old"], row["measure"])


def name_of(comparison: Row) -> str:
    return _NAMES[comparison["role"]].format(run=comparison["old"])


def proven_drops(run: Evidence, gate: Gate, measure: str) -> Iterator[Problem]:
    for comparison in run.comparisons:
        for row in filter(chance_ruled_out, drops(comparison, gate, measure)):
            if row["adjusted_p"] < ALPHA:
                yield _change(
                    comparison,
                    row,
                    stored(
                        "{what} went from {old:.3f} to {new:.3f} against {against}; adjusted p = {p:.2g}."
                    ),
                )
            else:
                yield _change(
                    comparison,
                    row,
                    stored(
                        "{what} went from {old:.3f} to {new:.3f} against {against}. "
                        "The system repeats its results, so this is not chance."
                    ),
                )


def large_drops(run: Evidence, gate: Gate) -> Iterator[Problem]:
    """Yield the large drops for which chance is not ruled out.

    The sign flip needs 6 to 9 changed conversations, however large the drop, so it would miss these.
    """
    if not (baseline := run.baseline):
        return
    for row in drops(baseline, gate, VALUE, NOT_APPLICABLE):
        drop = worsened(row, baseline["higher_is_better"])
        if not chance_ruled_out(row) and (drop >= 0.3 or (drop >= 0.1 and row["p"] / 2 < 0.07)):
            yield _change(
                baseline,
                row,
                stored(
                    "{what} went from {old:.3f} to {new:.3f} against {against}, "
                    "on too few conversations to rule chance out."
                ),
            )


def failures(run: Evidence, _: Gate) -> Iterator[Problem]:
    for row in (row for row in run.estimates if row["slice"] == ALL):
        name, tried = row["metric"], row["scored"] + row["failed"] + row["pending"]
        # Failed calls are not random, so past the limit a good mean of the rest proves nothing.
        if row["failed"] > FAILURE_LIMIT * tried:
            text = stored(
                "{metric}: {failed:,} of {tried:,} scores failed, which is over {limit:.0%}.",
                metric=name,
                failed=row["failed"],
                tried=tried,
                limit=FAILURE_LIMIT,
            )
            yield Problem(text, name)


def unmatched_sources(run: Evidence, _: Gate) -> Iterator[Problem]:
    if run.unmatched_sources:
        yield Problem(run.unmatched_sources)


def unchecked(run: Evidence, _: Gate) -> Iterator[Problem]:
    for name in run.unchecked:
        yield Problem(
            stored(
                "{metric} fell by over max_drop, and the calls to see whether that repeats failed.",
                metric=name,
            ),
            name,
        )


def unscored(run: Evidence, gate: Gate) -> Iterator[Problem]:
    for name in dict.fromkeys([*run.gated, *gate.min, *gate.max]):
        if name not in run.usage and run.estimate(name).get("mean") is None:
            yield Problem(stored("{metric}: nothing was scored.", metric=name), name)


def too_few_pair(comparison: Row) -> bool:
    """Return whether a paired comparison has too few pairs to go by."""
    items = comparison["items"]
    return bool(comparison["paired"] and items["matched"] < _half_of_smaller(items))


def _half_of_smaller(items: Mapping[str, int]) -> float:
    """Return half of the smaller run's items, so that a dataset may grow and a trial may be small."""
    return (items["matched"] + min(items["only_old"], items["only_new"])) / 2


def incomparable(run: Evidence, _: Gate) -> Iterator[Problem]:
    if not (baseline := run.baseline):
        return
    items, against = baseline["items"], name_of(baseline)
    if too_few_pair(baseline):
        text = stored(
            "The run cannot be compared with {against}: only {count:,} items match.",
            against=against,
            count=items["matched"],
        )
        yield Problem(text, against=baseline["old"])
        return
    if baseline["paired"]:
        count, enough, short = (
            "pairs",
            _half_of_smaller(items),
            stored("too few items are scored in both runs"),
        )
    else:
        count, enough, short = (
            "old_items",
            items["only_old"] / 2,
            stored("too few items are scored in that run"),
        )
    known = {row["metric"]: row[count] for row in baseline["rows"] if row["measure"] == NOT_APPLICABLE}
    decided = {row["metric"] for row in baseline["rows"] if row["measure"] == VALUE and row["gated"]}
    for name in (name for name in run.gated if run.estimate(name).get("mean") is not None):
        if name not in decided or known[name] < enough:
            why = baseline["not_compared"].get(name, short)
            yield Problem(
                stored(
                    "{metric} cannot be compared with {against}: {why}.",
                    metric=name,
                    against=against,
                    why=why,
                ),
                name,
                baseline["old"],
            )


def not_rescored(run: Evidence, _: Gate) -> Iterator[Problem]:
    """Yield the gated metrics that the last pass lacks. For the baseline, `incomparable` does that."""
    for old in (old for old in run.comparisons if old["role"] in run.not_rescored & {"last_pass"}):
        for name in (name for name in run.gated if name in old["not_compared"]):
            yield Problem(
                stored(
                    "{metric} cannot be compared with {against}: rescoring failed.",
                    metric=name,
                    against=name_of(old),
                ),
                name,
                old["old"],
            )


def dataset_changed(run: Evidence, _: Gate) -> Iterator[Problem]:
    for old in run.comparisons:
        changed, size = (
            run.changed_items.get(old["role"], 0),
            old["items"]["matched"] + old["items"]["only_old"],
        )
        if 10 * changed > size:
            text = stored(
                "{changed:,} of the {size:,} items of {against} have been removed from the dataset or "
                "edited.",
                changed=changed,
                size=size,
                against=name_of(old),
            )
            yield Problem(text, against=old["old"])
            return


def stale_references(run: Evidence, gate: Gate) -> Iterator[Problem]:
    over = {name: share for name, share in run.stale_shares.items() if round(share, 9) > gate.max_drop}
    if over:
        name = "" if "" in over else max(over, key=over.__getitem__)
        message = (
            stored(
                "The documents have changed under the references of {share:.1%} of the items that "
                "{metric} applies to, which is over max_drop."
            )
            if name
            else stored(
                "The documents have changed under the references of {share:.1%} of the items, "
                "which is over max_drop."
            )
        )
        yield Problem(f"{message.format(share=over[name], metric=name)} {REFRESH}")


def no_baseline(run: Evidence, gate: Gate) -> Iterator[Problem]:
    if run.baseline is None and gate.needs_baseline:
        yield Problem(run.no_baseline)
