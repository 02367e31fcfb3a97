"""Charts as SVG, drawn by pygal. Their look is in page.css, and their tips and clicks in page.js."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC
from itertools import groupby
from typing import Any

import pygal
from markupsafe import Markup
from pygal.etree import etree
from rich.cells import cell_len, set_cell_size

from ragtide.language.translation import stored, tr
from ragtide.records import Row

BINS = 10
_PLAIN = {"js": [], "css": [], "show_legend": False, "truncate_label": -1, "margin": 8, "spacing": 6}
_SIZE = {"width": 360, "height": 170}
_QUARTERS = [0, 0.25, 0.5, 0.75, 1]
_MARKS = {
    "rescored": stored("rescored"),
    "sync": stored("knowledge-base sync"),
    "dataset changed": stored("dataset changed"),
    "judge or metric changed": stored("judge or metric changed"),
    "changed during the run": stored("changed during the run"),
    "partly labelled": stored("partly labelled"),
    "trial": stored("trial"),
}


def histogram(metric: str, runs: dict[str, Row], lists_old: bool) -> Markup:
    """Draw a histogram. `runs` has `new` and perhaps `old`, each with its `counts` by bin and its `mean`.

    Heights are shares of a run's scores, so that runs of two sizes can be laid over each other.
    `lists_old` says whether the page lists the old run's items too, so that a bar can lead to them.
    """
    shares = {side: [100 * n / sum(run["counts"]) for n in run["counts"]] for side, run in runs.items()}
    top = 10 * -(-max(map(max, shares.values())) // 10)
    ticks = [{"value": share, "label": f"{share:g}%"} for share in (0, top / 2, top)]
    chart = pygal.Histogram(
        **_PLAIN, **_SIZE, range=(0, top), xrange=(0, 1), x_labels=[n / 5 for n in range(6)], y_labels=ticks
    )
    for side, run in sorted(runs.items(), reverse=True):
        inset = 0.024 if side == "new" and "old" in runs else 0.004
        bars = [
            _node((max(share, top / 100), number / BINS + inset, (number + 1) / BINS - inset), side)
            for number, share in enumerate(shares[side])
            if share
        ]
        chart.add("", [*bars, _node((top, run["mean"] - 0.001, run["mean"] + 0.001), f"mean {side}")])
    filled = [number for number in range(BINS) if any(run["counts"][number] for run in runs.values())]
    chart.add("", [_target(metric, runs, number, top, lists_old) for number in filled])
    return _markup(_drawn(chart), tr("Histogram of {metric}", metric=metric))


def _target(metric: str, runs: dict[str, Row], number: int, top: float, lists_old: bool) -> Row:
    """Return a bin's click target.

    It is as tall as the chart, so that a tiny bar is as easy to hit as any.
    """
    low, high = number / BINS, (number + 1) / BINS
    counts = {side: run["counts"][number] for side, run in runs.items()}
    side = "old" if lists_old and not runs["new"]["counts"][number] else "new"
    chosen = {"metric": metric, "range": number, "side": side}
    message = (
        stored("{metric}, {low:.1f} to {high:.1f}. Items: {new:,} in the new run, {old:,} in the old run")
        if "old" in runs
        else stored("{metric}, {low:.1f} to {high:.1f}. Items: {new:,}")
    )
    tip = tr(message, metric=metric, low=low, high=high, **counts)
    return _node((top, low, high), "target", tip, **{"data-filter": json.dumps(chosen)})


def radar(names: Sequence[str], runs: dict[str, list[float]]) -> Markup:
    labels = [name if cell_len(name) <= 22 else f"{set_cell_size(name, 21)}…" for name in names]
    margins = {"margin_left": 100, "margin_right": 100, "margin_top": 12, "margin_bottom": 12}
    chart = pygal.Radar(
        **_PLAIN, **margins, width=460, height=290, range=(0, 1), y_labels=_QUARTERS[1:], x_labels=labels
    )
    for side, values in sorted(runs.items(), reverse=True):
        message = (
            stored("{metric}, old run: {value:.3f}")
            if side == "old"
            else stored("{metric}, new run: {value:.3f}")
        )
        tips = (tr(message, metric=name, value=value) for name, value in zip(names, values, strict=True))
        chart.add(
            "", [_node(value, side, tip) for value, tip in zip(values, tips, strict=True)], dots_size=3.5
        )
    root = _drawn(chart, sorted(runs, reverse=True))
    for guide in root.iterfind(".//g[@class='guides']/text"):
        # pygal lays each name along the rim, where long ones run into each other.
        if guide.attrib.pop("transform", None) and guide.text in labels:
            turn = 2 * labels.index(guide.text) / len(labels)
            guide.set("class", {0.0: "above", 1.0: "below"}.get(turn, "before" if turn < 1 else "after"))
    return _markup(root, tr("Radar chart of the metrics"))


def trend(points: Sequence[Row], link: bool = False) -> Markup:
    """Draw one metric's runs, evenly spaced. The line breaks where scores stop being comparable."""
    lowest = min(point["mean"] if point["low"] is None else point["low"] for point in points)
    highest = max(point["mean"] if point["high"] is None else point["high"] for point in points)
    low, high = lowest * 10 // 1 / 10, min(1, highest * 10 // 1 / 10 + 0.1)
    low = min(low, high - 0.1)
    times = [point["started_at"].astimezone(UTC) for point in points]
    form = "%H:%M" if times[0].date() == times[-1].date() else "%m-%d"
    ticks = range(len(points) - 1, -1, -(len(points) // 6 + 1))
    chart = pygal.XY(
        **_PLAIN,
        **_SIZE,
        range=(low, high),
        xrange=(-0.4, len(points) - 0.6),
        y_labels=[{"value": y, "label": f"{y:.2f}"} for y in (low, (low + high) / 2, high)],
        x_labels=[{"value": x, "label": times[x].strftime(form)} for x in ticks],
        margin_right=20,
        allow_interruptions=True,
    )
    lines: dict[str, list[Any]] = {"sync": [], "interval": [], "new": []}
    for _, series in groupby(enumerate(points), lambda pair: pair[1]["signature"]):
        for x, point in series:
            lines["sync"] += [(x, low), (x, high), None] * ("sync" in point["marks"])
            lines["interval"] += [(x, point["low"]), (x, point["high"]), None] * (point["low"] is not None)
            target = {"data-href": f"/runs/{point['run_id']}"} if link else {}
            kind = "trial" if {"trial", "rescored", "partly labelled"} & set(point["marks"]) else "new"
            node = _node((x, point["mean"]), kind, _trend_tip(point), **target)
            node["node"]["data-time"] = f"{times[x]:%Y-%m-%dT%H:%MZ}"
            lines["new"].append(node)
        lines["new"].append(None)
    kinds = [kind for kind, line in lines.items() if line]
    for kind in kinds:
        chart.add("", lines[kind], show_dots=kind == "new", dots_size=4 if len(points) < 40 else 2.5)
    root = _drawn(chart, kinds)
    # charts.js turns these into the reader's own time.
    for x, label in zip(ticks, root.iterfind(".//g[@class='axis x']//text"), strict=False):
        label.set("data-time", f"{times[x]:%Y-%m-%dT%H:%MZ}")
    return _markup(root, tr("Trend of {metric}", metric=points[0]["metric"]))


def tradeoff(metric: str, points: Sequence[Row], as_text: Callable[[float], str]) -> Markup:
    """Draw each setting's mean against its `x`. Only those that raced to the end show their interval."""
    shown = [point for point in points if not point["left_early"] and point["low"] is not None]
    heights = [*(point["mean"] for point in points), *(one[end] for one in shown for end in ("low", "high"))]
    low, high, right = min(heights) - 0.005, max(heights) + 0.005, 1.08 * max(point["x"] for point in points)
    chart = pygal.XY(
        **_PLAIN,
        width=480,
        height=240,
        range=(low, high),
        xrange=(0, right),
        y_labels=[{"value": y, "label": f"{y:.3f}"} for y in (min(heights), (low + high) / 2, max(heights))],
        x_labels=[{"value": x, "label": as_text(float(f"{x:.2g}"))} for x in (0, right / 2, right)],
        margin_right=24,
        allow_interruptions=True,
    )
    bars = [end for one in shown for end in ((one["x"], one["low"]), (one["x"], one["high"]), None)]
    dots = [
        _node(
            (one["x"], one["mean"]),
            "old" if one["present"] else "trial" if one["left_early"] else "new",
            one["tip"],
        )
        # The last is drawn on top.
        for one in sorted(points, key=lambda one: (one["present"], not one["left_early"], one["x"]))
    ]
    chart.add("", dots, stroke=False, dots_size=4)
    if bars:
        chart.add("", bars, show_dots=False)
    return _markup(_drawn(chart, ["settings", "interval"]), tr("Each setting's {metric}", metric=metric))


def _trend_tip(point: Row) -> str:
    interval = "" if point["low"] is None else " [{low:.3f}, {high:.3f}]".format(**point)
    time = f"{point['started_at'].astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    mean = f"{point['mean']:.3f}{interval}"
    text = tr("{mean}, run {run}, {time}", mean=mean, run=point["run_id"], time=time)
    marks = (tr(_MARKS.get(mark, mark)) for mark in point["marks"])
    return "; ".join(filter(None, [text, *marks, point["note"]]))


def _node(value: object, kind: str, tip: str = "", **attributes: str) -> Row:
    if tip:
        # XML has no place for control characters.
        tip = "".join(character if character.isprintable() else " " for character in tip)
        attributes |= {"aria-label": tip, "role": "button" if attributes else "img", "tabindex": "-1"}
    return {"value": value, "node": {"class": kind, **attributes}}


def _drawn(chart: Any, kinds: Sequence[str] = ()) -> Any:
    """Render a chart without pygal's own styles, script and tips. `kinds` gives each series its class."""
    draw = chart._draw

    def draw_alone() -> None:
        draw()
        # Writing these takes almost as long as drawing does, and they are removed below.
        chart.svg.add_styles = chart.svg.add_scripts = lambda: None

    chart._draw = draw_alone
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            unused = child.get("class") in ("background", "plot tooltip-overlay")
            if unused or not isinstance(child.tag, str) or child.tag in ("defs", "desc", "title"):
                parent.remove(child)
    for number, kind in enumerate(kinds):
        for series in root.iterfind(f".//g[@class='series serie-{number} color-{number}']"):
            series.set("class", kind)
    return root


def _markup(root: Any, title: str) -> Markup:
    del root.attrib["id"]
    root.set("role", "group")
    root.set("aria-label", title)
    return Markup(etree.tostring(root, encoding="unicode"))
