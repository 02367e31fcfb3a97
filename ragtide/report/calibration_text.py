"""A calibration, for a person at a terminal."""

from typing import Any

from ragtide.metrics.stats.agreement import MEASURES
from ragtide.report.run_text import print_calls
from ragtide.report.terminal import interval_cells, print_item, print_table, say


def print_calibration(result: dict[str, Any]) -> None:
    say("{metric} against people's labels, run {run_id}".format(**result), "bold")
    counts = "{scored:,} scored, {failed:,} failed, {not_applicable:,} not applicable".format(**result)
    say(f"{result['items']:,} labelled items: {counts}.\nSignature: {result['signature']}\n")
    print_table(
        ["measure", "value", "95% interval"],
        ([name, *interval_cells(result[name], "value")] for name in MEASURES),
    )
    cells = (
        "{both_yes:,} both yes, {both_no:,} both no, {judge_only:,} judge alone, {people_only:,} people alone"
    )
    say(f"\nAt the pass threshold, {result['threshold']:g}: {cells.format(**result['confusion'])}.")
    if best := result["best_threshold"]:
        text = "The best threshold is {threshold:.3g}: balanced accuracy {balanced_accuracy:.3f}".format(
            **best
        )
        say(
            text
            + (
                "."
                if best["cross_validated"] is None
                else f", cross-validated {best['cross_validated']:.3f}."
            )
        )
    else:
        say("Most measures need scored items of both kinds: some that people labelled yes, and some no.")
    print_calls(result)
    say(f"Store: {result['store']}")
    if result["disagreements"]:
        say("\nWorst disagreements", "bold")
    for row in result["disagreements"]:
        print_item(f"item {row['item_id']}: people {row['label']:.2f}, judge {row['value']:.2f}", row)
