"""A sweep's leaderboard as one HTML page."""

from ragtide.records import Row
from ragtide.report import charts, sweep_text
from ragtide.report.html import render
from ragtide.report.terminal import cost_text, seconds_text


def sweep_page(sweep: Row, served: bool = False) -> str:
    raced = [row for row in sweep["settings"] if not row["ruled_out"]]
    figures = {}
    for axis, as_text in (("cost_per_item", cost_text), ("latency_p50", seconds_text)):
        points = [
            row
            | {
                "x": row[axis],
                "tip": f"{sweep_text.values_text(row['values'])}: {row['mean']:.3f}, {as_text(row[axis])}",
            }
            for row in raced
            if row[axis] is not None
        ]
        if any(point["x"] for point in points):
            figures[axis] = charts.tradeoff(sweep["metric"], points, as_text)
    return render(
        "sweep.html",
        served=served,
        sweep=sweep,
        conclusion=sweep_text.conclusion(sweep),
        raced=raced,
        figures=figures,
        remarks=list(sweep_text.remarks(sweep)),
        to_paste=sweep_text.to_paste(sweep),
        long_values=sweep_text.long_values(sweep),
        value_text=sweep_text.value_text,
        reason_text=sweep_text.reason_text,
    )
