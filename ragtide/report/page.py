"""The report: one run, or two compared, as one HTML page."""

import copy
from collections.abc import Iterator
from itertools import groupby

from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.metrics.stats.checks import ROLES
from ragtide.metrics.stats.comparison import VALUE
from ragtide.metrics.stats.estimates import ALL
from ragtide.records import Row
from ragtide.report import charts
from ragtide.report.audit import audits
from ragtide.report.comparison import compare_stored
from ragtide.report.comparison_text import CHANGES, failing_metrics, mark, row_name
from ragtide.report.explanation import deciding
from ragtide.report.glossary import explain_metric
from ragtide.report.headline import comparison_headline, run_headline
from ragtide.report.html import render
from ragtide.report.judges import judges
from ragtide.report.listing import listing
from ragtide.report.run_text import other_notices, scope_text
from ragtide.report.settings import flat
from ragtide.report.summary import summarize, weakest_slices
from ragtide.report.trend import trend
from ragtide.report.types import Summary

_COUNTS = f"""
select run_id, metric, least(floor(value * {charts.BINS} + 1e-9), {charts.BINS - 1})::int as bin,
    count(*) as n
from scores where status = 'scored' group by all
"""
_TREND = 60


def report_page(store: Store, run: Summary, old_id: str | None = None, served: bool = False) -> str:
    """Return the report as HTML.

    Without `old_id`, the run is shown against the earlier runs that its verdict rests on.
    """
    # The comparisons get marks for the page, which the caller's summary should not have.
    run_id, run = run["run_id"], copy.deepcopy(run)
    metrics, labelled = run["metrics"], audits(store, run_id)
    shown = [compare_stored(store, old_id, run_id)] if old_id else _as_gated(store, run, labelled)
    comparison = next(iter(shown), None)
    old = summarize(store, comparison["old"]) if comparison else None
    comparable = {
        name: before
        for name, before in (old["metrics"] if old else {}).items()
        if name in metrics and before["signature"] == metrics[name]["signature"]
    }
    for name in comparison["not_compared"] if comparison else ():
        if labelled.get(name, {}).get("human"):
            comparable.pop(name, None)
    paired = bool(comparison and comparison["paired"])
    changes = comparison["rows"] if comparison else []
    for found in shown:
        found["against"] = "the old run" if old_id else ROLES[found["role"]]
        found["changes"] = {(row["metric"], row["slice"], row["measure"]): row for row in found["rows"]}
        for row in found["rows"]:
            row |= {"mark": mark(row, found, [] if old_id else run["findings"]), "name": row_name(row)}
    points = trend(store, None, run["suite"], ALL, _TREND, run["started_at"])
    points = [
        point
        for name in metrics
        for point in points
        if point["metric"] == name and (point["trigger"] == "import") == (run["trigger"] == "import")
    ]
    return render(
        "report.html",
        ["charts.js", "conversation.js", "report.js"],
        served=served,
        run=run,
        old=old,
        comparing=bool(old_id),
        headline=comparison_headline(comparison) if old_id and comparison else run_headline(run),
        explanation=[] if old_id else run["explanation"],
        notices=run["notices"] if old_id else other_notices(run),
        scope=scope_text(run),
        comparison=comparison,
        paired=paired,
        shown=shown,
        shares=[
            (found, row)
            for found in shown
            for row in found["rows"]
            if row["measure"] != VALUE and row["mark"]
        ],
        failing_metrics=failing_metrics,
        moved=sorted(
            (row for row in changes if row["mark"] and row["slice"].startswith("stratum=")),
            key=lambda row: (row["mark"] == "better", row["adjusted_p"], row["difference"]),
        )[:10],
        radar=_radar(metrics, comparable),
        histograms=list(_histograms(store, run, old, comparable, paired)),
        trends=trend_charts(points, link=served, fewest=2),
        weakest=weakest_slices(run),
        happened=CHANGES,
        listing=listing(store, run_id, old["run_id"] if old and paired else None, metrics),
        audits=labelled,
        judges=judges(store, run_id, metrics, labelled),
        settings=dict(flat(run["settings"])),
        old_settings=dict(flat(old["settings"])) if old else None,
    )


def trend_charts(points: list[Row], link: bool, fewest: int) -> list[Row]:
    """Return a chart for each metric. Its `headline` is the latest mean of the system as it really is."""
    known = (point for point in points if point["mean"] is not None)
    series = (list(own) for _, own in groupby(known, lambda p: (p["metric"], p["trigger"] == "import")))
    return [
        {
            "last": own[-1],
            "headline": next((p["mean"] for p in reversed(own) if _is_regular(p)), None),
            "meaning": explain_metric(own[-1]["metric"]),
            "svg": charts.trend(own, link),
        }
        for own in series
        if len(own) >= fewest
    ]


def _is_regular(point: Row) -> bool:
    # An import is stored as a trial, but has a chart of its own.
    return not point["rescore_of"] and (point["trigger"] == "import" or "trial" not in point["marks"])


def _as_gated(store: Store, run: Summary, labelled: dict[str, Row]) -> list[Row]:
    """Return the deciding comparisons as the gate saw them, with the metrics labelled by people since."""
    shown = [found for found in deciding(run) if store.is_readable(found["old"])]
    late = [name for name, own in labelled.items() if own["human"] and own["labelled"]]
    for found in shown if late else ():
        now = compare_stored(store, found["old"], run["run_id"], found["paired"])
        found["rows"] += [row for row in now["rows"] if row["metric"] in late and row["measure"] == VALUE]
        found["not_compared"] = now["not_compared"]
    return shown


def _radar(metrics: dict[str, Row], before: dict[str, Row]) -> Row | None:
    """Return a radar chart on which outwards is always better, or None for fewer than three metrics."""
    names = [name for name, metric in metrics.items() if metric["mean"] is not None]
    shared = [name for name in names if before.get(name, {}).get("mean") is not None]
    sides = {"new": metrics, "old": before} if len(shared) >= 3 else {"new": metrics}
    if len(names := shared if "old" in sides else names) < 3:
        return None
    upright = {name: metrics[name]["higher_is_better"] for name in names}
    values = {
        side: [own[name]["mean"] if upright[name] else 1 - own[name]["mean"] for name in names]
        for side, own in sides.items()
    }
    svg = charts.radar([name if upright[name] else f"1 − {name}" for name in names], values)
    return {"svg": svg, "both": "old" in sides}


def _histograms(
    store: Store, run: Summary, old: Summary | None, before: dict[str, Row], paired: bool
) -> Iterator[Row]:
    ids = {"new": run["run_id"], "old": (old or run)["run_id"]}
    with connect(store, ["scores"], runs=set(ids.values())) as connection:
        counts = {(row["run_id"], row["metric"], row["bin"]): row["n"] for row in rows(connection, _COUNTS)}
    for name, metric in run["metrics"].items():
        means = {"new": metric["mean"], "old": before.get(name, {}).get("mean")}
        sides = {
            side: {"mean": mean, "counts": [counts.get((ids[side], name, n), 0) for n in range(charts.BINS)]}
            for side, mean in means.items()
            if mean is not None
        }
        if "new" in sides:
            relative = means["new"] / means["old"] - 1 if means["old"] else None
            yield means | {"metric": name, "relative": relative, "svg": charts.histogram(name, sides, paired)}
