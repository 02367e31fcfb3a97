"""A stored sweep, as `ragtide sweep --json` and `show --json` print it."""

import json

from ragtide.history.store import Store, rows
from ragtide.language.translation import speaking
from ragtide.records import Row
from ragtide.report.sweep_text import conclusion

_SWEEPS = """
select run_id, suite, started_at, note, details from runs where trigger = 'sweep'
order by started_at desc limit $1 offset $2
"""


def summarize_sweep(store: Store, run_id: str) -> Row:
    with store.connect(["stages"], runs=[run_id]) as connection:
        (run,) = rows(connection, "from runs")
        stages = rows(connection, "select * exclude (run_id) from stages")
    result: Row = json.loads(run["details"])["sweep"]
    with speaking("en"):
        english = conclusion(result)
    return {
        "run_id": run_id,
        "suite": run["suite"],
        "conclusion": english,
        **result,
        **{name: run[name] for name in ("conversations", "items", "note", "cost", "notices")},
        "started_at": run["started_at"].isoformat(),
        "calls": {"made": run["calls_made"], "reused": run["calls_reused"]},
        "stages": {row.pop("stage"): row for row in stages},
        "store": str(store.root),
        "report": store.report(run_id),
    }


def list_sweeps(store: Store, skip: int, most: int) -> list[Row]:
    """Return some sweeps, newest first, each with its conclusion in the current language."""
    with store.connect(["runs"]) as connection:
        found = rows(connection, _SWEEPS, most, skip)
    for sweep in found:
        result = json.loads(sweep.pop("details"))["sweep"]
        sweep |= {
            "conclusion": conclusion(result),
            "better": result["better"],
            "varied": [*result["present"]],
        }
    return found
