"""The runs that a new run is compared with."""

import secrets
from datetime import UTC, datetime

import pyarrow as pa

from ragtide.history.schemas import TABLES
from ragtide.history.store import Store, rows

_PASSED = """
select run_id, finished_at from runs
where suite = $1 and verdict = 'pass' and not trial and not kb_changed order by finished_at
"""


def pin(store: Store, run_id: str) -> str:
    """Make a run its suite's baseline, and return the suite's name."""
    with store.connect(["runs"], runs=[run_id]) as connection:
        (row,) = rows(connection, "select run_id, suite from runs")
    table = pa.Table.from_pylist([row | {"pinned_at": datetime.now(UTC)}], TABLES["baselines"])
    store.tables.create(f"baselines/{secrets.token_hex(8)}.parquet", table)
    return str(row["suite"])


def references(store: Store, suite: str) -> dict[str, str]:
    """The ids of the `baseline` and of the `last_pass`, where there is one and it is another run."""
    with store.connect(["baselines"]) as connection:
        passed = rows(connection, _PASSED, suite)
        pins = rows(
            connection,
            "from baselines semi join runs using (run_id) where suite = $1 order by pinned_at",
            suite,
        )
    found = {"baseline": (pins[-1:] or passed)[0]["run_id"]} if pins or passed else {}
    # Pinning accepts a change. An older, better run would otherwise go on failing every new one.
    since = [run for run in passed if not pins or run["finished_at"] > pins[-1]["pinned_at"]]
    if since and since[-1]["run_id"] != found["baseline"]:
        found["last_pass"] = since[-1]["run_id"]
    return found
