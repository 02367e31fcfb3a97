"""Runs and dry runs, for a person at a terminal."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ragtide.metrics.stats.checks import ROLES
from ragtide.records import Signature
from ragtide.report.comparison_text import Block, comparison_blocks
from ragtide.report.explanation import carrying_text, command, deciding
from ragtide.report.states_text import run_state_blocks
from ragtide.report.summary import weakest_slices
from ragtide.report.terminal import (
    cost_text,
    count_text,
    interval_cells,
    percent_text,
    print_item,
    print_table,
    say,
    seconds_text,
)
from ragtide.report.types import Summary

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_USAGE = {"calls": "calls", "input_tokens": "tokens in", "output_tokens": "tokens out"}


def print_summary(summary: Summary, details: bool = False) -> None:
    verdict, settings = summary["verdict"], summary["settings"]
    say(f"{summary['suite']}, run {summary['run_id']}: {verdict}", _STYLES[verdict])
    for number, line in enumerate(summary["explanation"]):
        say(line, _STYLES[verdict].removeprefix("bold ") if number < len(summary["findings"]) else None)
    say(scope_text(summary))
    models = (Signature.parse(row["signature"]).judge_model for row in summary["metrics"].values())
    if judges := dict.fromkeys(filter(None, models)):
        say(f"Judged by {', '.join(judges)}.")
    say()
    metrics = summary["metrics"]
    _print_metrics(metrics, settings["dimensions"])
    if causes := [f"{name} {share:.1%}" for name, share in summary["causes"].items() if share]:
        say(f"Bad items, by cause: {', '.join(causes)}")
    print_blocks([*change_blocks(summary, details), *run_state_blocks(summary["questions"])])
    _print_stages(summary["stages"])
    if usage := usage_text(summary):
        say(usage)
    say()
    if guardrail := summary["guardrail"]:
        counts = "{interventions:,} answers, of which {blocked:,} blocked".format(**guardrail)
        say(f"The guardrail intervened in {percent_text(guardrail['share'])}: {counts}.")
    if summary["failed_answers"]:
        say(f"The generator failed on {summary['failed_answers']:,} items.", "yellow")
    print_calls(summary)
    say(f"Store: {summary['store']}")
    if summary["report"]:
        say(f"Report: {summary['report']}")


def change_blocks(summary: Summary, details: bool) -> Iterator[Block]:
    """Yield the comparisons that the verdict rests on and, with `details`, the other one after them."""
    first = deciding(summary)
    for comparison in first + [found for found in summary["comparisons"] if details and found not in first]:
        title = f"Against {ROLES[comparison['role']]}, {comparison['old']}"
        yield from comparison_blocks(comparison, title, details, summary["findings"])


def other_notices(summary: Mapping[str, Any]) -> list[str]:
    """Return the notices that the explanation does not already hold."""
    return [notice for notice in summary["notices"] if notice not in summary.get("explanation", ())]


def print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        say(f"\n{block.text}" if block.headers else block.text, "bold" if block.headers else None)
        if block.rows:
            print_table(block.headers, block.rows, block.left)


def print_calls(summary: Mapping[str, Any]) -> None:
    """Print the judge's calls and the cost, then any notices and failures."""
    calls = summary["calls"]
    if calls["made"] or calls["reused"]:
        say(f"Judge calls: {calls['made']:,} made, {calls['reused']:,} reused.")
    _print_cost(summary["cost"], "Cost")
    for notice in other_notices(summary):
        say(notice)
    for failure in summary["failures"]:
        say(f"{failure['metric']}, {failure['count']:,} failed: {failure['reason']}", "yellow")


def print_forecast(forecast: dict[str, Any]) -> None:
    say(f"{forecast['suite']}, dry run: the suite and its dataset are in order. No model was called.", "bold")
    say(scope_text(forecast) + "\n")
    rows = (
        [name, *(count_text(row[key]) for key in _USAGE), cost_text(row["cost"])]
        for name, row in forecast["stages"].items()
    )
    print_table(["stage", *_USAGE.values(), "cost"], rows)
    say("\nJudge calls: {planned:,} to make, {reused:,} to reuse.".format(**forecast["calls"]))
    say("Tokens are estimates, without retries or a model's hidden reasoning.")
    cost, budget = forecast["cost"], forecast["settings"]["budget"]
    _print_cost(cost, "Estimated cost")
    if budget and (cost or 0) + forecast["spent"] > budget:
        spent = f", of which {cost_text(forecast['spent'])} is spent" if forecast["spent"] else ""
        say(f"That does not fit the budget of {budget:g}{spent}, so the run would stop on the way.", "yellow")
    for notice in [*carrying_text(forecast["carrying"]), *forecast["notices"]]:
        say(notice)


def print_next_step(summary: Summary) -> None:
    say(f"To open it: {command('report', summary)}")


def print_details(summary: Summary, worst: list[dict[str, Any]]) -> None:
    if weakest := weakest_slices(summary):
        say("\nWeakest slices", "bold")
        rows = (
            [r["metric"], r["slice"].removeprefix("stratum="), *interval_cells(r), r["scored"]]
            for r in weakest
        )
        print_table(["metric", "slice", "mean", "95% interval", "scored"], rows, left=2)
    if worst:
        say("\nWeakest items", "bold")
    for row in worst:
        print_item(f"{row['metric']} {row['value']:.2f}, item {row['item_id']}", row)


def print_runs(runs: list[dict[str, Any]]) -> None:
    def outcome(run: dict[str, Any]) -> str:
        if batches := run.get("batches"):
            return f"{run['status']}, waiting for a batch: {sum(one['lines'] for one in batches):,} requests"
        if progress := run.get("progress"):
            return "{} in {stage}: {answers:,} answers, {verdicts:,} verdicts".format(
                run["status"], **progress
            )
        if original := run["rescore_of"]:
            return f"{run['verdict']}, rescoring of {original}"
        return str(run["verdict"] or run["trigger"])

    rows = (
        [
            run["run_id"],
            run["suite"],
            f"{run['started_at']:%Y-%m-%d %H:%M}",
            outcome(run),
            count_text(run.get("items")),
        ]
        for run in runs
    )
    print_table(["run", "suite", "started (UTC)", "outcome", "items"], rows, left=4)


def _print_cost(cost: float | None, title: str) -> None:
    if cost is None:
        say(f"{title}: unknown. It needs each model's price in [prices], and token counts from its server.")
    elif cost:
        say(f"{title}: {cost_text(cost)}")


def metric_block(metrics: dict[str, dict[str, Any]]) -> Block:
    counts = {"scored": "scored", "failed": "failed", "not_applicable": "n/a"}
    counts |= {"pending": "pending"} if any(row["pending"] for row in metrics.values()) else {}
    shown = {}
    for name, row in metrics.items():
        shown[name if row["higher_is_better"] else f"{name} ↓"] = row
        shown |= {"  if answerable ↓": row["answerable"]} if "answerable" in row else {}
    rows = [
        [name, *interval_cells(row), percent_text(row["pass_rate"]), *(f"{row[key]:,}" for key in counts)]
        for name, row in shown.items()
    ]
    return Block("", ["metric", "mean", "95% interval", "pass rate", *counts.values()], rows)


def _print_metrics(metrics: dict[str, dict[str, Any]], dimensions: dict[str, Any]) -> None:
    print_table(*metric_block(metrics)[1:])
    if not all(row["higher_is_better"] for row in metrics.values()):
        say("↓ lower is better")
    for name, row in metrics.items():
        if name in dimensions and row["labels"]:
            say(f"{name}: " + ", ".join(f"{label} × {count:,}" for label, count in row["labels"].items()))


def _print_stages(stages: dict[str, dict[str, Any]]) -> None:
    rows = [
        [
            name,
            seconds_text(row["seconds"]),
            *(count_text(row[key]) for key in _USAGE),
            cost_text(row["cost"]),
            *(seconds_text(row[key]) for key in ("latency_p50", "latency_p95")),
        ]
        for name, row in stages.items()
        if row["calls"] or row["latency_p50"] is not None
    ]
    if rows:
        say()
        print_table(["stage", "time", *_USAGE.values(), "cost", "p50", "p95"], rows)


def usage_text(summary: Mapping[str, Any]) -> str:
    """Return what the system takes to answer one question, or nothing if the run called none."""
    system, first = summary["system"], summary["stages"].get("generate", {}).get("first_token_p50")
    seconds = {"first token p50": first} | {name: system.get(name) for name in ("latency_p50", "latency_p95")}
    parts = [f"{name} {seconds_text(value)}" for name, value in seconds.items() if value is not None]
    parts += [f"cost_per_item {cost_text(cost)}"] if (cost := system.get("cost_per_item")) else []
    return f"The system, for one question: {', '.join(parts)}." if parts else ""


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def scope_text(summary: Mapping[str, Any]) -> str:
    items, drawn, population = (summary[key] for key in ("items", "conversations", "population"))
    if drawn == population:
        within = f" in {_counted(drawn, 'conversation')}" if drawn != items else ""
        return f"{_counted(items, 'item')}{within}: the whole dataset."
    settings = summary["settings"]
    steps = ["drop --limit"] if (settings["limit"] or population) < population else []
    if settings["sample"]["size"] != "all" and settings["sample"]["size"] < population:
        steps.append("add --set sample.size=all")
    return (
        f"Sampled {drawn:,} of {population:,} conversations ({items:,} items); means are weighted to the "
        f"whole dataset.\nTo run everything, {' and '.join(steps)}."
    )
