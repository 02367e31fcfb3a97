"""A run or a comparison in a sentence or two, in the current language."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from ragtide.language.translation import tr
from ragtide.metrics.stats.checks import ROLES
from ragtide.metrics.stats.comparison import FAILED, NOT_APPLICABLE, worsened
from ragtide.metrics.stats.gate import RULES
from ragtide.records import Row
from ragtide.report.comparison_text import mark
from ragtide.report.explanation import deciding
from ragtide.report.types import Summary

WORSE = ("worse", "repeatable", "fails")
"""A change with one of these marks is a worsening that chance does not explain."""


class Headline(NamedTuple):
    tone: str
    """The tone is `pass`, `fail`, `inconclusive` or `neutral`."""
    text: str


def run_headline(run: Summary) -> Headline:
    verdict, gate, shown = run["verdict"], run["settings"]["gate"], deciding(run)
    worse = [row for found in shown for row in _marked(found, WORSE, run["findings"])]
    if verdict != "pass":
        parts = (
            tr(rule.headline, metrics=_listed(filter(None, metrics)) or tr("the run"))
            for rule in RULES
            if rule.verdict == verdict
            and (metrics := [found["metric"] for found in run["findings"] if found["kind"] == rule.kind])
        )
        findings = _clauses(parts)
        text = (
            tr("Failed: {findings}.", findings=findings)
            if verdict == "fail"
            else tr("Inconclusive: {findings}.", findings=findings)
        )
        named = {(found["metric"], found["measure"]) for found in run["findings"]}
        failing = {
            found["metric"]
            for found in run["findings"]
            if found["verdict"] == "fail" and not found["measure"]
        }
        unnamed = (row for row in worse if (row["metric"], row["measure"]) not in named)
        if others := _names(row for row in unnamed if row["metric"] not in failing):
            text += " " + tr("Also worse, without failing the gate: {metrics}.", metrics=others)
        return Headline(verdict, text + (" " + tr("This run is now the baseline.")) * run["became_baseline"])
    against, names = tr(ROLES[shown[0]["role"]]) if shown else "", _names(worse)
    if not gate and worse:
        text = tr(
            "Complete, with no gate to pass or fail; {metrics} got worse than {against}.",
            metrics=names,
            against=against,
        )
        return Headline("neutral", text)
    if not gate:
        return Headline("neutral", tr("Complete, with no gate to pass or fail."))
    if worse:
        text = tr(
            "Passed the gate, although {metrics} got worse than {against}.", metrics=names, against=against
        )
    elif shown:
        text = tr("Passed: no limit was missed, and no drop from {against} was detected.", against=against)
    else:
        text = tr("Passed: no limit was missed, and the run was compared with no other.")
    return Headline(verdict, text)


def comparison_headline(comparison: Row, findings: Sequence[Row] = ()) -> Headline:
    """Return the headline of two runs. `findings` are the new run's, which may rest on this comparison."""
    if not comparison["rows"]:
        return Headline("inconclusive", tr("These runs have no scores that can be compared."))
    worse, doubtful, better = (
        _names(_marked(comparison, marks, findings)) for marks in (WORSE, ["in doubt"], ["better"])
    )
    parts = [
        worse and tr("{metrics} got worse", metrics=worse),
        doubtful and tr("{metrics} may have got much worse", metrics=doubtful),
        better and tr("{metrics} got better", metrics=better),
    ]
    if any(parts):
        tone = "fail" if worse else "inconclusive" if doubtful else "pass"
        return Headline(tone, tr("In the new run, {changes}.", changes=_clauses(filter(None, parts))))
    if not comparison["paired"]:
        return Headline("neutral", tr("No change was detected between the two runs' means."))
    matched = comparison["items"]["matched"]
    return Headline(
        "neutral", tr("No change was detected on the {count:,} items that both runs have.", count=matched)
    )


def excuse(row: Row, comparison: Row, gate: Row | None) -> str:
    """Return why a worsening does not count against the gate, or nothing if it does or there is no gate."""
    if not gate:
        return ""
    if not row["gated"] or (
        gate["metrics"] is not None and row["measure"] != FAILED and row["metric"] not in gate["metrics"]
    ):
        return "not gated"
    return "" if worsened(row, comparison["higher_is_better"]) > gate["max_drop"] else "within max_drop"


def measure_name(row: Row) -> str:
    if row["measure"] == NOT_APPLICABLE:
        return tr("the not-applicable share of {metric}", metric=row["metric"])
    return tr("the system's failure rate") if row["measure"] == FAILED else str(row["metric"])


def _marked(comparison: Row, marks: Sequence[str], findings: Sequence[Row]) -> list[Row]:
    overall = (row for row in comparison["rows"] if row["gated"] or row["slice"] == "all")
    return [row for row in overall if mark(row, comparison, findings) in marks]


def _names(rows: Iterable[Row]) -> str:
    return _listed(map(measure_name, rows))


def _clauses(parts: Iterable[str]) -> str:
    return reduce(lambda first, second: tr("{first}; {second}", first=first, second=second), parts)


def _listed(metrics: Iterable[str]) -> str:
    names = list(dict.fromkeys(metrics))
    if len(names) < 2:
        return "".join(names)
    start = reduce(lambda first, second: tr("{first}, {second}", first=first, second=second), names[:-1])
    return tr("{first} and {last}", first=start, last=names[-1])
