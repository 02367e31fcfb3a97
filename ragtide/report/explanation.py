"""A verdict in words. The terminal, Markdown, notifications and the report all show these sentences."""

import shlex
from collections.abc import Iterator
from datetime import datetime

from ragtide.language.translation import retranslate, stored, tr
from ragtide.metrics.stats.checks import REFRESH, SET_BASELINE, name_of, too_few_pair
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
    return [*reasons(summary), *background(summary), *advice(summary)]


def reasons(summary: Summary, commands: bool = True) -> list[str]:
    findings = [translated(finding["text"], commands) for finding in summary["findings"]]
    return findings or list(_why_it_passed(summary))


def background(summary: Summary) -> list[str]:
    return [*_agreement(summary), *_kind_of_run(summary), *carrying_text(summary["carrying"])]


def translated(text: str, commands: bool = True) -> str:
    """Return a stored finding or notice in the current language, with or without its closing command."""
    # These are taken apart first, as the message of one part could match the whole.
    if text.startswith("As first scored: "):
        return tr("As first scored: {finding}", finding=translated(text.partition(": ")[2], commands))
    metric, unmeasured, why = text.partition(" could not be measured: ")
    if unmeasured:
        return tr("{metric} could not be measured: {why}", metric=metric, why=retranslate(why))
    for ending in (REFRESH, SET_BASELINE):
        if text.endswith(f" {ending}"):
            first = retranslate(text.removesuffix(f" {ending}"))
            return f"{first} {tr(ending)}" if commands else first
    return retranslate(text)


def can_accept(summary: Summary) -> bool:
    """Return whether making this run the baseline would clear all its findings."""
    kinds = {finding["kind"] for finding in summary["findings"]}
    return bool(kinds) and kinds <= _ACCEPTABLE


def can_retry(summary: Summary) -> bool:
    """Return whether making the failed calls again could give the run a verdict."""
    kinds = {finding["kind"] for finding in summary["findings"]}
    is_open = summary["verdict"] == "inconclusive" and summary["trigger"] != "import"
    return bool(is_open and kinds & THROUGH_FAILED_CALLS and (summary["failures"] or "unchecked" in kinds))


def deciding(summary: Summary) -> list[Row]:
    """Return the comparisons that the verdict rests on: those that its findings name, else the baseline's."""
    named = {found["against"] for found in summary["findings"] if found["verdict"] == summary["verdict"]}
    return [found for found in summary["comparisons"] if found["old"] in named] or summary["comparisons"][:1]


def resumed_text(run_id: str, earlier: str, answers_since: datetime, now: datetime) -> str:
    seconds = max(0.0, (now - answers_since).total_seconds())
    age = stored("The answers it kept are under a minute old")
    for size, one, several in (
        (
            60,
            stored("The answers it kept are up to 1 minute old"),
            stored("The answers it kept are up to {count} minutes old"),
        ),
        (
            3600,
            stored("The answers it kept are up to 1 hour old"),
            stored("The answers it kept are up to {count} hours old"),
        ),
        (
            86_400,
            stored("The answers it kept are up to 1 day old"),
            stored("The answers it kept are up to {count} days old"),
        ),
    ):
        if seconds >= size:
            age = several.format(count=round(seconds / size)) if round(seconds / size) > 1 else one
    message = (
        stored("Resumed run {run}. {what} (since {time} UTC).")
        if earlier == run_id
        else stored("Retried only the failures of run {run}. {what} (since {time} UTC).")
    )
    return message.format(run=earlier, what=age, time=f"{answers_since:%Y-%m-%d %H:%M}")


def carrying_text(carrying: Row | None) -> Iterator[str]:
    if not carrying:
        return
    if not carrying["items"]:
        yield tr("No answer was carried over: {why}.", why=retranslate(carrying["why_not"]))
        return
    since = datetime.fromisoformat(carrying["since"])
    yield (
        tr(
            "{count:,} answers whose passages are unchanged were carried over from run {run}. The "
            "oldest is from {time} UTC.",
            count=carrying["items"],
            run=carrying["from"],
            time=since.strftime("%Y-%m-%d %H:%M"),
        )
    )
    if "calls_saved" in carrying:
        checked = tr(
            "Another {count:,} were asked again as a check, and no worsening showed.",
            count=carrying["checked"],
        )
        calls, cost = carrying["calls_saved"], carrying["cost_saved"]
        saved = (
            tr(
                "Carrying saved about {calls:,} calls and a cost of {cost}.",
                calls=calls,
                cost=cost_text(cost),
            )
            if cost
            else tr("Carrying saved about {calls:,} calls.", calls=calls)
        )
        yield f"{checked} {saved}"


def command(name: str, summary: Summary) -> str:
    return f"ragtide {name} {summary['run_id']} --store {shlex.quote(summary['store'])}"


def _why_it_passed(summary: Summary) -> Iterator[str]:
    if not (gate := summary["settings"]["gate"]):
        yield tr("The suite has no [gate], so a pass says only that the run is complete.")
    elif not summary["comparisons"] or gate["metrics"] == []:
        yield tr("No limit was missed. The gate compared the run with no other.")
    else:
        names, *others = (retranslate(name_of(found)) for found in summary["comparisons"])
        for other in others:
            names = tr("{first} and with {second}", first=names, second=other)
        if gate["metrics"]:
            yield tr(
                "Compared with {runs}: no drop of over {max_drop:g} showed in {metrics}.",
                runs=names,
                max_drop=gate["max_drop"],
                metrics=", ".join(gate["metrics"]),
            )
        else:
            yield tr(
                "Compared with {runs}: no drop of over {max_drop:g} showed.",
                runs=names,
                max_drop=gate["max_drop"],
            )
        rows = [row for row in summary["comparisons"][0]["rows"] if row["gated"] and row["measure"] == VALUE]
        if blind := [row for row in rows if (row["detectable"] or 1) > gate["max_drop"]]:
            sizes = ", ".join(
                tr("{size:.3f} in {metric}", size=min(1, row["detectable"] or 1), metric=row["metric"])
                for row in blind
            )
            yield (
                tr(
                    "This run could not have seen a drop of {max_drop:g}. The smallest that it can tell "
                    "from chance is {sizes}.",
                    max_drop=gate["max_drop"],
                    sizes=sizes,
                )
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
                tr("{low:.0%} to {high:.0%} for {metric}", low=min(found), high=max(found), metric=name)
                if found
                else tr("not measured for {metric}", metric=name)
            )
    if parts:
        yield (
            tr(
                "The gate rests on the local judge. Its balanced accuracy on labelled questions that "
                "it was not fitted to is {figures}. Chance is 50%.",
                figures=", ".join(parts),
            )
        )


def _kind_of_run(summary: Summary) -> Iterator[str]:
    if summary["rescore_of"]:
        yield (
            tr(
                "This run scores the answers of run {run} again. It keeps that run's time, and stands "
                "in for it where its metrics and judge are the ones to compare.",
                run=summary["rescore_of"],
            )
        )
    if summary["became_baseline"]:
        yield tr("This run is now the baseline: later runs are compared with it.")
    if summary["trial"] and summary["trigger"] not in ("import", "calibrate"):
        yield tr("This run is a trial, so no other run will be compared with it.")
    if summary["continues"]:
        times = (datetime.fromisoformat(summary[key]) for key in ("answers_since", "finished_at"))
        yield retranslate(resumed_text(summary["run_id"], summary["continues"], *times))


def advice(summary: Summary) -> Iterator[str]:
    """Yield what to do next, for a reader who has the command line."""
    if summary["rescore_of"]:
        return
    kinds = {finding["kind"] for finding in summary["findings"]}
    if can_retry(summary) and summary["trigger"] == "calibrate":
        yield tr("To retry only the failures, keeping these answers, run again.")
    elif can_retry(summary):
        yield tr("To retry only the failures, keeping these answers, run again with --resume.")
    if "incomparable" in kinds and too_few_pair(summary["comparisons"][0]):
        yield tr("If every run has other questions, as with logs, set `paired = false` under [gate].")
    if summary["trial"]:
        # Accepting a trial would make an unmerged change everyone's baseline.
        if kinds == {"no_baseline"}:
            yield tr("To make a baseline, run the suite as written, or choose a run with `ragtide baseline`.")
        elif can_accept(summary):
            yield tr("To accept the change, make it in the suite, and give that run to `ragtide baseline`.")
    elif kinds == {"no_baseline"} and not summary["became_baseline"]:
        yield tr("To make this run the baseline: {command}", command=command("baseline", summary))
    elif can_accept(summary):
        yield tr("To accept the change: {command}", command=command("baseline", summary))
