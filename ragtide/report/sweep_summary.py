"""A stored sweep, as `ragtide sweep --json` and `show --json` print it."""

import json

from ragtide.history.store import Store, rows
from ragtide.records import Row
from ragtide.report.sweep_text import conclusion


def summarize_sweep(store: Store, run_id: str) -> Row:
    with store.connect(["stages"], runs=[run_id]) as connection:
        (run,) = rows(connection, "from runs")
        stages = rows(connection, "select * exclude (run_id) from stages")
    result: Row = json.loads(run["details"])["sweep"]
    return {
        "run_id": run_id,
        "suite": run["suite"],
        "conclusion": conclusion(result),
        **result,
        **{name: run[name] for name in ("conversations", "items", "note", "cost", "notices")},
        "started_at": run["started_at"].isoformat(),
        "calls": {"made": run["calls_made"], "reused": run["calls_reused"]},
        "stages": {row.pop("stage"): row for row in stages},
        "store": str(store.root),
        "report": store.report(run_id),
    }
