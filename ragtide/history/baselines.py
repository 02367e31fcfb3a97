"""The runs that a new run is compared with."""

import secrets
from datetime import UTC, datetime
from typing import NamedTuple

import pyarrow as pa

from ragtide.history.schemas import TABLES
from ragtide.history.store import Store, rows
from ragtide.progress import notice
from ragtide.records import digest

_PINS = "from baselines where suite = $1 order by automatic is not true, pinned_at"
_GOOD = """
select run_id, finished_at, verdict from runs
where suite = $1 and (verdict = 'pass' or became_baseline) and not trial and not kb_changed
order by finished_at
"""
_LAST_USED = """
select details ->> '$.comparisons[0].old' as run_id
from (select details from runs where suite = $1 and not trial order by finished_at desc limit 1)
where (details ->> '$.comparisons[0].role') = 'baseline'
"""


class Baselines(NamedTuple):
    baseline: str | None = None
    """It is named even where its run has since been deleted or damaged."""
    last_pass: str | None = None
    """None where that is the baseline."""


def pin(store: Store, run_id: str) -> str:
    """Make a run its suite's baseline, and return the suite's name."""
    with store.connect(["runs"], runs=[run_id]) as connection:
        (row,) = rows(connection, "select suite, trial, items from runs")
    if row["trial"]:
        notice(f"This run is a trial. Later runs are compared with it on its {row['items']:,} items alone.")
    _write(store, _prefix(row["suite"]) + secrets.token_hex(4), row["suite"], run_id, automatic=False)
    return str(row["suite"])


def record_first(store: Store, suite: str, run_id: str) -> None:
    """Record a suite's first baseline, once, so that no other run takes its place if it is lost."""
    if not store.tables.has(f"baselines/{(name := f'first-{digest(suite)[:16]}')}.parquet"):
        _write(store, name, suite, run_id, automatic=True)


def find_baselines(store: Store, suite: str) -> Baselines:
    with store.connect(["baselines"], damaged_too=True) as connection:
        good, pins = rows(connection, _GOOD, suite), rows(connection, _PINS, suite)
        # There is no record yet in a store of version 0.1, or after a crash just behind the commit.
        named = pins[-1:] or rows(connection, _LAST_USED, suite) or good[:1]
    if lost := _damaged_pin(store, suite):
        return Baselines(lost)
    if not named:
        return Baselines()
    baseline, passed = named[0]["run_id"], [run for run in good if run["verdict"] == "pass"]
    if pins and not pins[-1]["automatic"]:
        # Pinning accepts a change. An older, better run would otherwise go on failing every new one.
        passed = [run for run in passed if run["finished_at"] > pins[-1]["pinned_at"]]
    last_pass = next((run["run_id"] for run in reversed(passed) if store.is_readable(run["run_id"])), None)
    return Baselines(baseline, None if last_pass == baseline else last_pass)


def _damaged_pin(store: Store, suite: str) -> str | None:
    """Return "unknown" if the suite's latest pin is damaged, so that no older one applies."""
    own = [name for name in store.tables.names("baselines") if name.startswith(f"baselines/{_prefix(suite)}")]
    damaged = store.tables.faults(own)
    return "unknown" if damaged and max(own, key=store.tables.written_at) in damaged else None


def _prefix(suite: str) -> str:
    return digest(suite)[:8]


def _write(store: Store, name: str, suite: str, run_id: str, automatic: bool) -> None:
    row = {"run_id": run_id, "suite": suite, "pinned_at": datetime.now(UTC), "automatic": automatic}
    store.tables.create(f"baselines/{name}.parquet", pa.Table.from_pylist([row], TABLES["baselines"]))
