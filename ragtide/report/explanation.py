"""A verdict in words. The terminal, Markdown, notifications and the report all show these sentences."""

import shlex
from collections.abc import Iterator
from datetime import datetime

from ragtide.metrics.stats.checks import name_of, too_few_pair
from ragtide.metrics.stats.comparison import VALUE
from ragtide.metrics.stats.gate import THROUGH_FAILED_CALLS
from ragtide.records import Row, Signature
from ragtide.report.judges import PUBLISHED
from ragtide.report.terminal import cost_text
from ragtide.report.types import Summary

_ACCEPTABLE = {
    "drop",
    "sidestepped",
    "system_failed",
    "large_drop",
    "incomparable",
    "not_rescored",
    "dataset_changed",
}
"""A new baseline clears these kinds of finding."""


def explain(summary: Summary) -> list[str]:
    """Return why the run has its verdict, what kind of run it was, and what to do next."""
    findings = [finding["text"] for finding in summary["findings"]]
    return [
        *(findings or _why_it_passed(summary)),
        *_agreement(summary),
        *_kind_of_run(summary),
        *carrying_text(summary["carrying"]),
        *(() if summary["rescore_of"] else _advice(summary)),
    ]


def deciding(summary: Summary) -> list[Row]:
    """Return the comparisons that the verdict rests on: those that its findings name, else the baseline's."""
    named = {found["against"] for found in summary["findings"] if found["verdict"] == summary["verdict"]}
    return [found for found in summary["comparisons"] if found["old"] in named] or summary["comparisons"][:1]


def resumed_text(run_id: str, earlier: str, answers_since: datetime, now: datetime) -> str:
    seconds = max(0.0, (now - answers_since).total_seconds())
    age = "under a minute"
    for size, unit in ((60, "minute"), (3600, "hour"), (86_400, "day")):
        if seconds >= size:
            age = f"up to {round(seconds / size)} {unit}{'s' * (round(seconds / size) > 1)}"
    what = "Resumed run" if earlier == run_id else "Retried only the failures of run"
    return f"{what} {earlier}. The answers it kept are {age} old (since {answers_since:%Y-%m-%d %H:%M} UTC)."


def carrying_text(carrying: Row | None) -> Iterator[str]:
    if not carrying:
        return
    if not carrying["items"]:
        yield f"No answer was carried over: {carrying['why_not']}."
        return
    since = datetime.fromisoformat(carrying["since"])
    yield (
        f"{carrying['items']:,} answers whose passages are unchanged were carried over from run "
        f"{carrying['from']}. The oldest is from {since:%Y-%m-%d %H:%M} UTC."
    )
    if "calls_saved" in carrying:
        cost = f" and a cost of {cost_text(carrying['cost_saved'])}" if carrying["cost_saved"] else ""
        yield (
            f"Another {carrying['checked']:,} were asked again as a check, and no worsening showed. "
            f"Carrying saved about {carrying['calls_saved']:,} calls{cost}."
        )


def command(name: str, summary: Summary) -> str:
    return f"ragtide {name} {summary['run_id']} --store {shlex.quote(summary['store'])}"


def _why_it_passed(summary: Summary) -> Iterator[str]:
    if not (gate := summary["settings"]["gate"]):
        yield "The suite has no [gate], so a pass says only that the run is complete."
    elif not summary["comparisons"] or gate["metrics"] == []:
        yield "No limit was missed. The gate compared the run with no other."
    else:
        names = " and with ".join(map(name_of, summary["comparisons"]))
        tested = f" in {', '.join(gate['metrics'])}" if gate["metrics"] else ""
        yield f"Compared with {names}: no drop of over {gate['max_drop']:g} showed{tested}."
        rows = [row for row in summary["comparisons"][0]["rows"] if row["gated"] and row["measure"] == VALUE]
        if blind := [row for row in rows if (row["detectable"] or 1) > gate["max_drop"]]:
            sizes = ", ".join(f"{min(1, row['detectable'] or 1):.3f} in {row['metric']}" for row in blind)
            yield (
                f"This run could not have seen a drop of {gate['max_drop']:g}. "
                f"The smallest that it can tell from chance is {sizes}."
            )


def _agreement(summary: Summary) -> Iterator[str]:
    """Yield how far the local judge can be trusted, if the gate rests on it."""
    if not (gate := summary["settings"]["gate"]):
        return
    gated = {*gate["min"], *gate["max"]}
    if summary["comparisons"] or not gated:
        gated.update(summary["metrics"] if gate["metrics"] is None else gate["metrics"])
    parts = []
    for name, metric in summary["metrics"].items():
        judge = Signature.parse(metric["signature"]).judge_model
        if name in gated and judge.startswith("local-"):
            found = [row["balanced_accuracy"] for row in PUBLISHED.get(judge, {}).get(name, [])]
            parts.append(
                f"{min(found):.0%} to {max(found):.0%} for {name}" if found else f"not measured for {name}"
            )
    if parts:
        yield (
            "The gate rests on the local judge. Its balanced accuracy on labelled questions that it was "
            f"not fitted to is {', '.join(parts)}. Chance is 50%."
        )


def _kind_of_run(summary: Summary) -> Iterator[str]:
    if summary["rescore_of"]:
        yield (
            f"This run scores the answers of run {summary['rescore_of']} again. It keeps that run's time, "
            "and stands in for it where its metrics and judge are the ones to compare."
        )
    if summary["became_baseline"]:
        yield "This run is now the baseline: later runs are compared with it."
    if summary["trial"] and summary["trigger"] not in ("import", "calibrate"):
        yield "This run is a trial, so no other run will be compared with it."
    if summary["continues"]:
        times = (datetime.fromisoformat(summary[key]) for key in ("answers_since", "finished_at"))
        yield resumed_text(summary["run_id"], summary["continues"], *times)


def _advice(summary: Summary) -> Iterator[str]:
    kinds = {finding["kind"] for finding in summary["findings"]}
    if (
        summary["verdict"] == "inconclusive"
        and kinds & THROUGH_FAILED_CALLS
        and summary["trigger"] != "import"
    ):
        resume = "" if summary["trigger"] == "calibrate" else " with --resume"
        failed = summary["failures"] or "unchecked" in kinds
        yield from (
            [f"To retry only the failures, keeping these answers, run again{resume}."] if failed else []
        )
    if "incomparable" in kinds and too_few_pair(summary["comparisons"][0]):
        yield "If every run has other questions, as with logs, set `paired = false` under [gate]."
    if summary["trial"]:
        # Accepting a trial would make an unmerged change everyone's baseline.
        if kinds == {"no_baseline"}:
            yield "To make a baseline, run the suite as written, or choose a run with `ragtide baseline`."
        elif kinds and kinds <= _ACCEPTABLE:
            yield "To accept the change, make it in the suite, and give that run to `ragtide baseline`."
    elif kinds == {"no_baseline"} and not summary["became_baseline"]:
        yield f"To make this run the baseline: {command('baseline', summary)}"
    elif kinds and kinds <= _ACCEPTABLE:
        yield f"To accept the change: {command('baseline', summary)}"
