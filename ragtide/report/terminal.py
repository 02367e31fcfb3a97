"""Summaries for a person at a terminal."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from ragtide.metrics.verdict import FAILURE_LIMIT, too_many_failures

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def say(text: str = "", style: str | None = None) -> None:
    _console().print(_inert(text), style=style, soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns hold text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        table.add_column(_inert(header), justify="left" if position < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_inert("" if cell is None else str(cell)) for cell in row))
    _console().print(table)


def print_summary(summary: dict[str, Any]) -> None:
    verdict, settings = summary["verdict"], summary["settings"]
    say(f"{summary['suite']}, run {summary['run_id']}: {verdict}", _STYLES[verdict])
    say(_scope(summary))
    say()
    metrics = summary["metrics"]
    counts = {"scored": "scored", "failed": "failed", "not_applicable": "n/a"}
    print_table(
        ["metric", "mean", "95% interval", "pass rate", *counts.values()],
        (
            [name, *_estimate(row), _percent(row["pass_rate"]), *(f"{row[count]:,}" for count in counts)]
            for name, row in metrics.items()
        ),
    )
    _print_stages(summary["stages"])
    say()
    calls = summary["calls"]
    if calls["made"] or calls["reused"]:
        say(f"Judge {settings['judge']['model']}: {calls['made']:,} calls made, {calls['reused']:,} reused.")
    for notice in summary["notices"]:
        say(notice)
    for failure in summary["failures"]:
        say(f"{failure['metric']}, {failure['count']:,} failed: {failure['reason']}", "yellow")
    if verdict == "inconclusive":
        names = ", ".join(name for name, row in metrics.items() if too_many_failures(row))
        say(
            f"Over {FAILURE_LIMIT:.0%} of the scores failed for {names}. Run again to retry only those.",
            "yellow",
        )
    else:
        say("The verdict says that the run is complete; it does not grade the scores.", "dim")
    say(f"Store: {summary['store']}")


def print_next_step(summary: dict[str, Any]) -> None:
    say(f"Weakest slices and items: ragtide show {summary['run_id']} --store {shlex.quote(summary['store'])}")


def print_details(summary: dict[str, Any], worst: list[dict[str, Any]]) -> None:
    weakest = []
    for name, metric in summary["metrics"].items():
        sign = 1 if metric["higher_is_better"] else -1
        own = [row for row in summary["slices"] if row["metric"] == name and row["low"] is not None]
        below = [row for row in own if sign * (metric["mean"] - row["mean"]) > 1e-9]
        weakest += sorted(below, key=lambda row: sign * row["mean"])[:3]
    if weakest:
        say("\nWeakest slices", "bold")
        rows = (
            [r["metric"], r["slice"].removeprefix("stratum="), *_estimate(r), r["scored"]] for r in weakest
        )
        print_table(["metric", "slice", "mean", "95% interval", "scored"], rows, left=2)
    if worst:
        say("\nWeakest items", "bold")
    for row in worst:
        say(f"{row['metric']} {row['value']:.2f}, item {row['item_id']}")
        for key in ("question", "answer", "reason"):
            if row[key]:
                text = " ".join(row[key].split())
                say(f"  {key}: {text[:300]}{'…' * (len(text) > 300)}")


def print_runs(runs: list[dict[str, Any]]) -> None:
    def outcome(run: dict[str, Any]) -> str:
        if progress := run.get("progress"):
            return "{} in {stage}: {answers:,} answers, {verdicts:,} verdicts".format(
                run["status"], **progress
            )
        return str(run["verdict"])

    rows = (
        [
            run["run_id"],
            run["suite"],
            f"{run['started_at']:%Y-%m-%d %H:%M}",
            outcome(run),
            _count(run.get("items")),
        ]
        for run in runs
    )
    print_table(["run", "suite", "started (UTC)", "outcome", "items"], rows, left=4)


def _print_stages(stages: dict[str, dict[str, Any]]) -> None:
    rows = [
        [
            name,
            _seconds(row["seconds"]),
            *(_count(row[key]) for key in ("calls", "input_tokens", "output_tokens")),
            *(_seconds(row[key]) for key in ("latency_p50", "latency_p95")),
        ]
        for name, row in stages.items()
        if row["calls"] or row["latency_p50"] is not None
    ]
    if rows:
        say()
        print_table(["stage", "time", "calls", "tokens in", "tokens out", "p50", "p95"], rows)


def _scope(summary: dict[str, Any]) -> str:
    items, drawn, population = (summary[key] for key in ("items", "conversations", "population"))
    if drawn == population:
        return f"{items:,} items in {drawn:,} conversations: the whole dataset."
    settings = summary["settings"]
    steps = ["drop --limit"] if (settings["limit"] or population) < population else []
    if settings["sample"]["size"] != "all" and settings["sample"]["size"] < population:
        steps.append("add --set sample.size=all")
    return (
        f"Sampled {drawn:,} of {population:,} conversations ({items:,} items); means are weighted to the "
        f"whole dataset.\nTo run everything, {' and '.join(steps)}."
    )


def _estimate(row: dict[str, Any]) -> list[str]:
    mean = "-" if row["mean"] is None else f"{row['mean']:.3f}"
    return [mean, "-" if row["low"] is None else f"[{row['low']:.3f}, {row['high']:.3f}]"]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def _seconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def _inert(text: str) -> str:
    """Users' text must not move the cursor or recolour the terminal."""
    return _CONTROL.sub(" ", text)


def _console() -> Console:
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)
