"""A run or a comparison in one sentence."""

from collections.abc import Iterable
from typing import NamedTuple

from ragtide.metrics.comparison import VALUE
from ragtide.records import Row
from ragtide.report.comparison_text import direction

_REASONS = {
    "fail": (
        "Failed",
        {"drop": "got worse", "sidestepped": "applied to fewer items", "limit": "missed a limit"},
    ),
    "inconclusive": (
        "Inconclusive",
        {
            "failures": "had too many failed scores",
            "unscored": "had nothing scored",
            "incomparable": "cannot be compared with the baseline",
        },
    ),
}
"""By verdict: its word, and the wording of each kind of finding behind it."""


class Headline(NamedTuple):
    tone: str
    """`pass`, `fail`, `inconclusive` or `neutral`."""
    text: str


def run_headline(run: Row) -> Headline:
    verdict, gate = run["verdict"], run["settings"]["gate"]
    if verdict in _REASONS:
        title, wordings = _REASONS[verdict]
        parts = (
            _clause((finding["metric"] for finding in run["findings"] if finding["kind"] == kind), what)
            for kind, what in wordings.items()
        )
        return Headline(verdict, f"{title}: {'; '.join(filter(None, parts))}.")
    baseline = next((found for found in run["comparisons"] if found["role"] == "baseline"), None)
    worse = _clause(_that_got("worse", baseline), "got worse than the baseline") if baseline else ""
    if not gate:
        return Headline("neutral", f"Complete, with no gate to pass or fail{f'; {worse}' * bool(worse)}.")
    if worse:
        return Headline(verdict, f"Passed the gate, although {worse}.")
    if not baseline:
        return Headline(verdict, "Passed: no limit was missed, and there is no baseline to compare with yet.")
    return Headline(verdict, "Passed: no limit was missed, and no drop from the baseline was detected.")


def comparison_headline(comparison: Row) -> Headline:
    if not comparison["rows"]:
        return Headline("inconclusive", "These runs have no scores that can be compared.")
    worse, better = (_that_got(way, comparison) for way in ("worse", "better"))
    if not (worse or better):
        matched = comparison["items"]["matched"]
        return Headline("neutral", f"No change was detected on the {matched:,} items that both runs have.")
    parts = filter(None, [_clause(worse, "got worse"), _clause(better, "got better")])
    return Headline("fail" if worse else "pass", f"In the new run, {'; '.join(parts)}.")


def _that_got(way: str, comparison: Row) -> list[str]:
    return [
        row["metric"] if row["measure"] == VALUE else f"the not-applicable share of {row['metric']}"
        for row in comparison["rows"]
        if (row["gated"] or (row["slice"] == "all" and row["metric"] != "refusal"))
        and direction(row, comparison["higher_is_better"][row["metric"]]) == way
    ]


def _clause(metrics: Iterable[str], what: str) -> str:
    if not (names := list(dict.fromkeys(metrics))):
        return ""
    return f"{' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))} {what}"
