"""A run's verdict. `RULES` is the table that the code follows and the manual shows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ragtide.language.translation import stored
from ragtide.metrics.stats import checks
from ragtide.metrics.stats.checks import Evidence, Problem
from ragtide.metrics.stats.comparison import FAILED, NOT_APPLICABLE, VALUE
from ragtide.records import Row
from ragtide.suite.continuous import Gate


class Rule(NamedTuple):
    verdict: str
    kind: str
    when: str
    """The manual states the rule in these words."""
    headline: str
    """A report states the finding in these words. They are a message for `tr`."""
    check: Callable[[Evidence, Gate], Iterator[Problem]]


RULES = (
    Rule(
        "fail",
        "limit",
        "A mean, or the system's latency or cost, is past its `min` or `max`.",
        stored("{metrics} missed a limit"),
        lambda run, gate: checks.past_limits(run, gate, if_failed=False),
    ),
    Rule(
        "fail",
        "must_pass",
        "A `must_pass` item fails a gated metric.",
        stored("an item that must pass failed {metrics}"),
        lambda run, _: checks.must_pass(
            run.must_pass_failed, stored("must_pass items that fail {metric}: {ids}.")
        ),
    ),
    Rule(
        "fail",
        "drop",
        "A gated metric worsened by over `max_drop`, and chance is ruled out: its adjusted p is under 0.05, "
        "or the drop is repeatable.",
        stored("{metrics} got worse"),
        lambda run, gate: checks.proven_drops(run, gate, VALUE),
    ),
    Rule(
        "fail",
        "sidestepped",
        "A gated metric's `not_applicable` share rose by over `max_drop`, with an adjusted p under 0.05.",
        stored("{metrics} applied to fewer items"),
        lambda run, gate: checks.proven_drops(run, gate, NOT_APPLICABLE),
    ),
    Rule(
        "fail",
        "system_failed",
        "The share of items on which the system's own call failed rose likewise.",
        stored("the system failed on more items"),
        lambda run, gate: checks.proven_drops(run, gate, FAILED),
    ),
    Rule(
        "inconclusive",
        "large_drop",
        "Against the baseline, a gated metric or its `not_applicable` share worsened by over `max_drop` on "
        "too few conversations to rule chance out: by 0.1 with a one-sided, unadjusted p under 0.07, "
        "or by 0.3.",
        stored("{metrics} may have got much worse"),
        checks.large_drops,
    ),
    Rule(
        "inconclusive",
        "failures",
        "Over 5% of any metric's scores failed, not counting `not_applicable` ones.",
        stored("{metrics} had too many failed scores"),
        checks.failures,
    ),
    Rule(
        "inconclusive",
        "unmatched_sources",
        "A ranking metric is scored, and no retrieved source matches any gold id.",
        stored("no source matched a gold id"),
        checks.unmatched_sources,
    ),
    Rule(
        "inconclusive",
        "limit_in_doubt",
        "A limit is met only because failed scores are left out.",
        stored("{metrics} met a limit only without the failed scores"),
        lambda run, gate: checks.past_limits(run, gate, if_failed=True),
    ),
    Rule(
        "inconclusive",
        "must_pass_unscored",
        "A `must_pass` item has no score on a gated metric.",
        stored("an item that must pass has no score on {metrics}"),
        lambda run, _: checks.must_pass(
            run.must_pass_unscored, stored("must_pass items that have no score on {metric}: {ids}.")
        ),
    ),
    Rule(
        "inconclusive",
        "unchecked",
        "The calls that were to show whether a drop is repeatable failed.",
        stored("a drop in {metrics} could not be checked"),
        checks.unchecked,
    ),
    Rule(
        "inconclusive",
        "unscored",
        "A gated metric has nothing scored.",
        stored("{metrics} had nothing scored"),
        checks.unscored,
    ),
    Rule(
        "inconclusive",
        "unmeasured",
        "A limit on latency or cost cannot be checked, as when a reply gives no token counts.",
        stored("{metrics} could not be measured"),
        checks.unmeasured,
    ),
    Rule(
        "inconclusive",
        "incomparable",
        "A gated metric cannot be compared with the baseline, as when rescoring it failed, or under half "
        "of the smaller run's items pair.",
        stored("{metrics} cannot be compared with the baseline"),
        checks.incomparable,
    ),
    Rule(
        "inconclusive",
        "not_rescored",
        "A gated metric cannot be compared with the last pass, because rescoring that run failed.",
        stored("{metrics} cannot be compared with the last pass"),
        checks.not_rescored,
    ),
    Rule(
        "inconclusive",
        "dataset_changed",
        "Over a tenth of the baseline's items have been removed from the dataset or edited, or a tenth of "
        "the last pass's edited. Growth, resampling and updated `gold_ids` do not count.",
        stored("too much of the dataset was removed or edited"),
        checks.dataset_changed,
    ),
    Rule(
        "inconclusive",
        "stale_references",
        "The share of items with a stale reference is over `max_drop`. It may be the document that is wrong.",
        stored("the documents have changed under too many references"),
        checks.stale_references,
    ),
    Rule(
        "inconclusive",
        "no_baseline",
        "There is no baseline. A `[gate]` with only `min` and `max` needs none.",
        stored("there was no baseline to compare with"),
        checks.no_baseline,
    ),
)
THROUGH_FAILED_CALLS = {"failures", "limit_in_doubt", "must_pass_unscored", "unchecked"}
"""Making the failed calls again can clear these kinds of finding."""


def find(run: Evidence) -> list[dict[str, Any]]:
    """Return the findings of every rule that applies, in the table's order. Two need no gate."""
    return [
        {"verdict": rule.verdict, "kind": rule.kind, **problem._asdict()}
        for rule in RULES
        if run.gate or rule.kind in ("failures", "unmatched_sources")
        for problem in rule.check(run, run.gate or Gate())
    ]


def verdict(findings: Sequence[Row]) -> str:
    """Return the run's verdict. The first rule that applies decides."""
    return str(findings[0]["verdict"]) if findings else "pass"
