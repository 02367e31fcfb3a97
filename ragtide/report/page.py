"""The report: one run, or two compared, as one HTML page."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.language.translation import Language, current_language, speaking, tr
from ragtide.language.words import in_language_of, language_tag
from ragtide.metrics.stats.checks import ROLES, too_few_pair
from ragtide.metrics.stats.comparison import SYSTEM, VALUE
from ragtide.metrics.stats.estimates import ALL
from ragtide.records import Row
from ragtide.report import charts
from ragtide.report.audit import audits
from ragtide.report.comparison import all_documents, compare_stored
from ragtide.report.comparison_text import mark
from ragtide.report.explanation import background, deciding, reasons, translated
from ragtide.report.glossary import explain_metric, explain_term
from ragtide.report.headline import WORSE, comparison_headline, excuse, measure_name, run_headline
from ragtide.report.html import render
from ragtide.report.judges import judges
from ragtide.report.listing import BIN, MOST_ITEMS, listing, titles_in
from ragtide.report.next_steps import next_steps
from ragtide.report.run_text import other_notices
from ragtide.report.settings import flat
from ragtide.report.summary import summarize, weakest_slices
from ragtide.report.trend import trend
from ragtide.report.types import Summary

_COUNTS = (
    f"select run_id, metric, {BIN} as bin, count(*) as n from scores where status = 'scored' group by all"
)
_QUESTIONS = "select left(question, 300) from items where run_id = $1 order by hash(item_id) limit 201"
_TREND = 60
Counts = dict[tuple[str, str, int], int]
"""These are the counts of scores by run, metric and bar."""


def report_page(
    store: Store,
    run: Summary,
    old_id: str | None = None,
    served: bool = False,
    language: Language | None = None,
) -> str:
    """Return the report as HTML, by default in the suite's language, or else that of most of its questions.

    A served page is in its reader's language.
    Without `old_id`, the run is shown against the earlier runs that its verdict rests on.
    """
    # The comparisons get marks for the page, which the caller's summary should not have.
    run_id, run = run["run_id"], copy.deepcopy(run)
    labelled = audits(store, run_id)
    # Two runs that the gate has compared are shown as it saw them, so that every page names the same metrics.
    gated = [found for found in run["comparisons"] if found["old"] == old_id][:1] if old_id else deciding(run)
    shown = _as_gated(store, run_id, gated, labelled)
    if old_id and not shown:
        shown = [compare_stored(store, old_id, run_id)]
    runs = {run_id, *(found["old"] for found in shown[:1])}
    with connect(store, ["scores", "items", "documents"], runs=runs) as connection:
        counts = {(row["run_id"], row["metric"], row["bin"]): row["n"] for row in rows(connection, _COUNTS)}
        titles = titles_in(connection, run_id)
        language = language or (current_language() if served else run["settings"].get("language"))
        language = language or language_of(
            text for (text,) in connection.execute(_QUESTIONS, [run_id]).fetchall()
        )
    with speaking(language):
        return _drawn(store, run, shown, labelled, counts, titles, comparing=bool(old_id), served=served)


def language_of(questions: Iterable[str]) -> Language:
    """Return the language of most of the questions. One Chinese term does not make a question Chinese."""
    scripts = Counter(language_tag(text) if in_language_of(text, "", "中") else "en" for text in questions)
    if 2 * scripts["en"] >= scripts.total():
        return "en"
    return "zh-Hant" if scripts["zh-Hant"] >= scripts["zh-Hans"] else "zh-Hans"


def _drawn(
    store: Store,
    run: Summary,
    shown: list[Row],
    labelled: dict[str, Row],
    counts: Counts,
    titles: dict[str, str],
    comparing: bool,
    served: bool,
) -> str:
    run_id, metrics, gate = run["run_id"], run["metrics"], run["settings"]["gate"]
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
    # The means of other questions say nothing of a change.
    if comparison and too_few_pair(comparison):
        comparable = {}
    paired = bool(comparison and comparison["paired"])
    changes = comparison["rows"] if comparison else []
    for found in shown:
        found["against"] = tr("the old run") if comparing else tr(ROLES[found["role"]])
        found["changes"] = {(row["metric"], row["slice"], row["measure"]): row for row in found["rows"]}
        for row in found["rows"]:
            row |= {"mark": mark(row, found, run["findings"]), "name": measure_name(row)}
            row["excuse"] = excuse(row, found, gate) if row["mark"] == "worse" else ""
    documents = all_documents(store, comparison) if comparison else []
    points = trend(store, None, run["suite"], ALL, _TREND, run["started_at"])
    points = [
        point
        for name in metrics
        for point in points
        if point["metric"] == name and (point["trigger"] == "import") == (run["trigger"] == "import")
    ]
    return render(
        "report.html",
        ["charts.js", "conversation.js", "search.js", "report.js"],
        ["report.css"],
        served=served,
        run=run,
        old=old,
        comparing=comparing,
        headline=comparison_headline(comparison, run["findings"])
        if comparing and comparison
        else run_headline(run),
        reasons=[] if comparing else reasons(run, commands=not served),
        background=[] if comparing else background(run),
        steps=[] if comparing else next_steps(run, served),
        notices=run["notices"] if comparing else other_notices(run),
        translated=lambda text: translated(text, commands=not served),
        explain_metric=lambda name: (
            run["settings"]["dimensions"][name].get("description")
            if name in run["settings"]["dimensions"]
            else explain_metric(name)
        ),
        explain_term=explain_term,
        worse=any(
            row["mark"] in (*WORSE, "in doubt") for row in changes if row["gated"] or row["slice"] == ALL
        ),
        documents=documents,
        titles=titles,
        choices=_choices(run, old, counts, documents, comparison)
        | {
            "source": f"/runs/{run_id}/items" if served else None,
            "old": old["run_id"] if old and paired else "",
        },
        comparison=comparison,
        paired=paired,
        shown=shown,
        shares=[
            (found, row)
            for found in shown
            for row in found["rows"]
            if row["measure"] != VALUE and row["mark"]
        ],
        system=SYSTEM,
        moved=sorted(
            (row for row in changes if row["mark"] and row["slice"].startswith("stratum=")),
            key=lambda row: (row["mark"] == "better", row["adjusted_p"], row["difference"]),
        )[:10],
        radar=_radar(metrics, comparable),
        histograms=list(_histograms(counts, run, old, comparable, paired)),
        trends=trend_charts(points, link=served, fewest=2),
        weakest=weakest_slices(run),
        listing=listing(store, run_id, old["run_id"] if old and paired else None, titles),
        audits=labelled,
        judges=judges(store, run_id, metrics, labelled),
        settings=dict(flat(run["settings"])),
        old_settings=dict(flat(old["settings"])) if old else None,
    )


def _choices(
    run: Summary, old: Summary | None, counts: Counts, documents: list[Row], comparison: Row | None
) -> Row:
    """Return what the list needs to know of the whole run: the named groups of items, and each bar's size."""
    groups = {f"{row['change']}:{row['source']}": [row["items"], row["item_ids"]] for row in documents}
    if comparison:
        failing = comparison["newly_failing"]
        groups["failing"] = [failing["count"], [item["item_id"] for item in failing["items"]]]
    sides = {(old or run)["run_id"]: "old", run["run_id"]: "new"}
    totals = {f"{sides[run_id]}|{metric}|{bar}": count for (run_id, metric, bar), count in counts.items()}
    for status in ("failed", "not_applicable", "pending"):
        totals |= {f"new|{name}|{status}": metric[status] for name, metric in run["metrics"].items()}
    slices = {
        row["slice"].removeprefix("stratum=") for row in run["slices"] if row["slice"].startswith("stratum=")
    }
    return {
        "groups": groups,
        "totals": totals,
        "slices": sorted(slices),
        "size": run["items"],
        "most": MOST_ITEMS,
    }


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


def _as_gated(store: Store, run_id: str, comparisons: list[Row], labelled: dict[str, Row]) -> list[Row]:
    """Return stored comparisons as the gate saw them, with the metrics labelled by people since."""
    shown = [found for found in comparisons if store.is_readable(found["old"])]
    late = [name for name, own in labelled.items() if own["human"] and own["labelled"]]
    for found in shown if late else ():
        now = compare_stored(store, found["old"], run_id, found["paired"])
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
    counts: Counts, run: Summary, old: Summary | None, before: dict[str, Row], paired: bool
) -> Iterator[Row]:
    ids = {"new": run["run_id"], "old": (old or run)["run_id"]}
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
