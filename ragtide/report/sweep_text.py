"""A sweep in words and tables. The terminal and the page both show these sentences."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ragtide.language.translation import stored, tr
from ragtide.metrics.stats.sweep import LEVEL
from ragtide.records import Row, digest
from ragtide.report.comparison_text import Block
from ragtide.report.run_text import print_blocks, print_calls
from ragtide.report.terminal import cost_text, interval_cells, say, seconds_text

_REASONS = {
    "limit": stored("{metric} is {value:.4g}, past its limit of {limit:g}"),
    "must_pass": stored("the must_pass item {item} fails {metric}"),
    "failures": stored("{value:,} scores of {metric} failed: {reason}"),
    "unscored": stored("{metric} could not be measured"),
    "sidestepped": stored("{metric} does not apply to {value:.0%} of the items"),
}


def value_text(value: Any) -> str:
    text = " ".join(value.split()) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= 60:
        return "-" if value is None else text
    # Two prompts often differ only in the middle.
    return f"{text[:35]}…{text[-16:]} #{digest(value)[:4]}"


def values_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value_text(value)}" for key, value in values.items())


def reason_text(reason: Row) -> str:
    return tr(_REASONS[reason["kind"]], **reason)


def gain_text(gain: Row) -> str:
    interval = "" if gain["low"] is None else " [{low:+.3f}, {high:+.3f}]".format(**gain)
    return "-" if gain["mean"] is None else f"{gain['mean']:+.3f}{interval}"


def conclusion(sweep: Row) -> str:
    """Return the result in one sentence, in the current language."""
    metric, gain, count = sweep["metric"], sweep["gain"], sweep["held_out"]
    if sweep["better"]:
        changes = {key: value for key, value in sweep["best"].items() if value != sweep["present"][key]}
        return tr(
            "Adopt {values}: the gain in {metric} is {gain} on {count:,} held-out conversations.",
            values=values_text(changes or sweep["best"]),
            metric=metric,
            gain=gain_text(gain),
            count=count,
        )
    if sweep["doubt"]:
        return tr(
            "No setting is shown to be better than the present ones in {metric}, because in the test of "
            "the winner {reason}.",
            metric=metric,
            reason=reason_text(sweep["doubt"]),
        )
    if not any(row["best"] for row in sweep["settings"]):
        return tr(
            "No setting is shown to be better than the present ones in {metric}, because all that stayed "
            "in the race were ruled out.",
            metric=metric,
        )
    if gain["detectable"] is None:
        return tr("No setting is shown to be better than the present ones in {metric}.", metric=metric)
    return tr(
        "No setting is shown to be better than the present ones in {metric}; a gain of {gain:.3f} could "
        "have been detected on {count:,} held-out conversations.",
        metric=metric,
        gain=min(1, gain["detectable"]),
        count=count,
    )


def to_paste(sweep: Row) -> str | None:
    """Return the winner's TOML if it is better, or cheaper and level on the held-out questions too."""
    gain = sweep["gain"]["mean"]
    is_level = gain is not None and gain >= -LEVEL and not sweep["doubt"]
    if not (sweep["better"] or (sweep["cheaper"] and is_level)):
        return None
    toml: str = sweep["toml"]
    comments = [tr("These replace the same keys in the suite's own sections.")]
    if "[hash " in toml:
        comments.append(tr("A [hash] stands for a value that is not stored. Put yours back."))
    return "".join(f"# {comment}\n" for comment in comments) + toml.rstrip()


def long_values(sweep: Row) -> dict[str, str]:
    """Map each value that the tables shorten to its whole text."""
    values = (value for row in sweep["settings"] for value in row["values"].values())
    whole = {value_text(v): v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values}
    return {short: text for short, text in whole.items() if "…" in short and short != text}


def remarks(sweep: Row) -> Iterator[str]:
    """Yield what else the reader needs to decide."""
    winner = next((row for row in sweep["settings"] if row["best"]), None)
    present = next(row for row in sweep["settings"] if row["present"])
    if winner is present:
        yield tr("The present settings won the race.")
    elif winner and not sweep["better"]:
        values, gain = values_text(winner["values"]), gain_text(sweep["gain"])
        if sweep["cheaper"]:
            yield tr(
                "The race's winner, {values}, had a gain of {gain}. It is the cheaper of the two.",
                values=values,
                gain=gain,
            )
        else:
            yield tr("The race's winner, {values}, had a gain of {gain}.", values=values, gain=gain)
    if present["ruled_out"]:
        yield tr("The present settings were ruled out: {reason}.", reason=reason_text(present["ruled_out"]))
    whole = len(sweep["settings"]) * sweep["items"]
    yield tr(
        "{settings} settings took {count:,} evaluations, {share:.0%} of what running each on every question "
        "would take.",
        settings=len(sweep["settings"]),
        count=sweep["evaluations"],
        share=sweep["evaluations"] / whole,
    )


def print_sweep(sweep: Row) -> None:
    say(f"{sweep['suite']}, sweep {sweep['run_id']}", "bold")
    for text in sweep["notices"]:
        say(text, "yellow")
    say(sweep["conclusion"], "bold green" if sweep["better"] else "bold")
    for text in remarks(sweep):
        say(text)
    if toml := to_paste(sweep):
        say(f"\n{toml}")
    print_blocks(_blocks(sweep))
    say()
    print_calls(sweep | {"notices": [], "failures": []})
    if sweep["report"]:
        say(f"Report: {sweep['report']}")


def _blocks(sweep: Row) -> Iterator[Block]:
    keys, axis = list(sweep["present"]), "cost" if sweep["frontier_by"] == "cost_per_item" else "latency"
    headers = [*keys, "", sweep["metric"], "95% interval", "items", "failed", "cost", "latency"]
    kept = [row for row in sweep["settings"] if not row["ruled_out"]]
    for title, left_early in (
        ("Raced to the end", False),
        ("Left early, and so scored on fewer questions", True),
    ):
        if rows := [_cells(row) for row in kept if row["left_early"] == left_early]:
            yield Block(title, headers, rows, len(keys) + 1)
    yield Block(f"* No other setting beats it on both {sweep['metric']} and {axis}.")
    out = [(row["values"], reason_text(row["ruled_out"])) for row in sweep["settings"] if row["ruled_out"]]
    for title, found in (
        ("Ruled out", out),
        ("Skipped", [(row["values"], row["why"]) for row in sweep["skipped"]]),
    ):
        if found:
            rows = [[*map(value_text, values.values()), why] for values, why in found]
            yield Block(title, [*keys, "why"], rows, len(keys) + 1)
    if sweep["contributions"]:
        rows = [
            [row["key"], value_text(row["value"]), value_text(row["against"]), gain_text(row)]
            for row in sweep["contributions"]
        ]
        title = f"What each value contributes, on the first {sweep['rounds'][0]:,} conversations"
        yield Block(title, ["setting", "value", "against", "gain"], rows, 3)


def _cells(row: Row) -> list[str]:
    marks = [word for word, key in (("best", "best"), ("present", "present"), ("*", "frontier")) if row[key]]
    return [
        *map(value_text, row["values"].values()),
        " ".join(marks),
        *interval_cells(row),
        f"{row['items']:,}",
        f"{row['failed']:,}",
        cost_text(row["cost_per_item"]),
        seconds_text(row["latency_p50"]),
    ]
