"""A run or a comparison in one sentence."""

from collections.abc import Iterable
from typing import NamedTuple

from ragtide.metrics.stats.checks import ROLES
from ragtide.metrics.stats.comparison import FAILED, NOT_APPLICABLE, VALUE, direction
from ragtide.metrics.stats.gate import RULES
from ragtide.records import Row
from ragtide.report.types import Summary


class Headline(NamedTuple):
    tone: str
    """The tone is `pass`, `fail`, `inconclusive` or `neutral`."""
    text: str


def run_headline(run: Summary) -> Headline:
    verdict, gate = run["verdict"], run["settings"]["gate"]
    if verdict != "pass":
        parts = (
            rule.headline.format(_listed(filter(None, metrics)) or "the run")
            for rule in RULES
            if rule.verdict == verdict
            and (metrics := [found["metric"] for found in run["findings"] if found["kind"] == rule.kind])
        )
        title = "Failed" if verdict == "fail" else "Inconclusive"
        first = " This run is now the baseline." * run["became_baseline"]
        return Headline(verdict, f"{title}: {'; '.join(parts)}.{first}")
    comparison = next(iter(run["comparisons"]), None)
    against = comparison and ROLES[comparison["role"]]
    worse = _clause(_that_got("worse", comparison), f"got worse than {against}") if comparison else ""
    if not gate:
        return Headline("neutral", f"Complete, with no gate to pass or fail{f'; {worse}' * bool(worse)}.")
    if worse:
        return Headline(verdict, f"Passed the gate, although {worse}.")
    if not comparison:
        return Headline(verdict, "Passed: no limit was missed, and the run was compared with no other.")
    return Headline(verdict, f"Passed: no limit was missed, and no drop from {against} was detected.")


def comparison_headline(comparison: Row) -> Headline:
    if not comparison["rows"]:
        return Headline("inconclusive", "These runs have no scores that can be compared.")
    worse, better = (_that_got(way, comparison) for way in ("worse", "better"))
    if not (worse or better or comparison["paired"]):
        return Headline("neutral", "No change was detected between the two runs' means.")
    if not (worse or better):
        matched = comparison["items"]["matched"]
        return Headline("neutral", f"No change was detected on the {matched:,} items that both runs have.")
    parts = filter(None, [_clause(worse, "got worse"), _clause(better, "got better")])
    return Headline("fail" if worse else "pass", f"In the new run, {'; '.join(parts)}.")


def _that_got(way: str, comparison: Row) -> list[str]:
    names = {
        VALUE: "{}",
        NOT_APPLICABLE: "the not-applicable share of {}",
        FAILED: "the system's failure rate",
    }
    return [
        names[row["measure"]].format(row["metric"])
        for row in comparison["rows"]
        if (row["gated"] or row["slice"] == "all") and direction(row, comparison["higher_is_better"]) == way
    ]


def _clause(metrics: Iterable[str], what: str) -> str:
    return f"{names} {what}" if (names := _listed(metrics)) else ""


def _listed(metrics: Iterable[str]) -> str:
    names = list(dict.fromkeys(metrics))
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
