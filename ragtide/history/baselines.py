"""The runs that a new run is compared with."""

import math
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa

from ragtide.history.damage import rereading
from ragtide.history.originals import original_of
from ragtide.history.schemas import TABLES
from ragtide.history.store import Store, rows
from ragtide.progress import notice
from ragtide.records import Row, digest

UNKNOWN = "unknown"
"""This stands for the baseline's id if its record is damaged."""
_PINS = "from baselines where suite = $1 order by automatic is not true, pinned_at"
_GOOD = """
select run_id, finished_at, verdict from runs
where suite = $1 and (verdict = 'pass' or became_baseline) and not trial and not kb_changed
    and rescore_of is null
order by finished_at
"""
_LAST_USED = """
select details ->> '$.comparisons[0].old' as run_id
from (select details from runs where suite = $1 and not trial order by finished_at desc limit 1)
where (details ->> '$.comparisons[0].role') = 'baseline'
"""


class Baselines(NamedTuple):
    baseline: str | None = None
    """The baseline is named even if its run has since been deleted or damaged."""
    last_pass: str | None = None
    """This is the latest run that passed, or None if that is the baseline."""
    damaged: Sequence[str] = ()
    """These runs passed after `last_pass`, but cannot be read."""


def pin(store: Store, run_id: str) -> str:
    """Make a run its suite's baseline, and return the suite's name. A rescoring pins its original."""
    row = original_of(store, run_id)
    run_id = row["run_id"]
    if row["trial"]:
        notice(f"This run is a trial. Later runs are compared with it on its {row['items']:,} items alone.")
    _write(store, _prefix(row["suite"]) + secrets.token_hex(4), row["suite"], run_id, automatic=False)
    return str(row["suite"])


def record_first(store: Store, suite: str, run_id: str) -> None:
    """Record a suite's first baseline, once, so that no other run takes its place if it is lost."""
    if not store.tables.has(f"baselines/{(name := f'first-{digest(suite)[:16]}')}.parquet"):
        _write(store, name, suite, run_id, automatic=True)


def find_baselines(store: Store, suite: str) -> Baselines:
    return rereading(lambda: _find(store, suite))


def _find(store: Store, suite: str) -> Baselines:
    with store.connect(["baselines"], damaged_too=True) as connection:
        good, pins = rows(connection, _GOOD, suite), rows(connection, _PINS, suite)
        # There is no record yet in a store of version 0.1, or after a crash just after the commit.
        named = pins[-1:] or rows(connection, _LAST_USED, suite)
        known = rows(
            connection, "select run_id, suite from runs union all select run_id, suite from baselines"
        )
    if _latest_pin_is_damaged(store, suite, {row["suite"] for row in known}):
        return Baselines(UNKNOWN)
    if not named and (unreadable := _unreadable_old_run(store, {row["run_id"] for row in known}, good)):
        return Baselines(unreadable)
    if not (named := named or good[:1]):
        return Baselines()
    baseline, passed = named[0]["run_id"], [run for run in good if run["verdict"] == "pass"]
    if pins and not pins[-1]["automatic"]:
        # Pinning accepts a change. An older, better run would otherwise go on failing every new one.
        passed = [run for run in passed if run["finished_at"] > pins[-1]["pinned_at"]]
    later = [run["run_id"] for run in reversed(passed) if run["run_id"] != baseline]
    damaged = list(takewhile(lambda run_id: not store.is_readable(run_id), later))
    is_latest = not passed or passed[-1]["run_id"] == baseline
    return (
        Baselines(baseline)
        if is_latest
        else Baselines(baseline, next(iter(later[len(damaged) :]), None), damaged)
    )


def _latest_pin_is_damaged(store: Store, suite: str, suites: set[str]) -> bool:
    """Return whether the suite's latest pin is damaged, in which case no older pin may apply.

    A pin of version 0.1 is not named for its suite, so it may belong to any suite.
    """
    others = tuple(f"baselines/{start}" for start in ["first-", *map(_prefix, suites - {suite})])
    names = [name for name in store.tables.names("baselines") if not name.startswith(others)]
    if not (damaged := store.tables.faults(names)):
        return False
    own = [name for name in names if name in damaged or name.startswith(f"baselines/{_prefix(suite)}")]
    return max(own, key=store.tables.written_at) in damaged


def _unreadable_old_run(store: Store, known: set[str], good: list[Row]) -> str | None:
    """Return a run of no known suite that may have been this one's baseline before those were recorded."""
    unknown = [name for name in store.tables.names("runs") if name[5:17] not in known]
    since = [name for name in store.tables.names("baselines") if name.startswith("baselines/first-")]
    since += [f"runs/{run['run_id']}.parquet" for run in good[:1]]
    until = min(map(store.tables.written_at, since), default=math.inf) if unknown else 0
    return next((name[5:17] for name in unknown if store.tables.written_at(name) < until), None)


def _prefix(suite: str) -> str:
    return digest(suite)[:8]


def _write(store: Store, name: str, suite: str, run_id: str, automatic: bool) -> None:
    row = {"run_id": run_id, "suite": suite, "pinned_at": datetime.now(UTC), "automatic": automatic}
    store.tables.create(f"baselines/{name}.parquet", pa.Table.from_pylist([row], TABLES["baselines"]))
