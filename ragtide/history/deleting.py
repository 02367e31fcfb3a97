"""Deleting runs, with every trace of their text.

The order makes it safe. A record of the deletion is written first and removed last, so that running the
command again finishes it. The `runs` files go next, which hides the runs from every new reader.
"""

import json
import secrets
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.errors import BadInput, some
from ragtide.history.attempt import Attempt, attempts, discard, is_running
from ragtide.history.baselines import UNKNOWN, find_baselines, record_first
from ragtide.history.compaction import pack
from ragtide.history.embeddings import forget_embeddings
from ragtide.history.jobs import tidy
from ragtide.history.labels import given_labels
from ragtide.history.storage import S3Storage
from ragtide.history.store import Store, rows
from ragtide.history.worker_files import recover
from ragtide.records import Row

_GRACE = 2.0
"""A reader that has just opened a run can still read it for this many seconds."""
_RECORD = pa.schema({"run_id": pa.string(), "suite": pa.string(), "has_note": pa.bool_()})
_RUNS = """
select run_id, suite, started_at, note is not null as has_note, 'finished' as status, rescore_of from runs
"""


@dataclass(frozen=True)
class Plan:
    runs: list[Row]
    """Each has its `run_id`, `suite`, `started_at`, `status`, and whether it is a `baseline`."""
    kept: list[Row]
    """These runs are old enough to delete, but are a baseline or in use."""
    labels: int
    reports: list[str]
    """These are the ids of other runs whose reports quote the deleted ones."""

    def describe(self) -> str:
        lines = ["These runs will go:" if self.runs else "There is no run to delete."]
        for run in self.runs:
            began = f"{run['started_at']:%Y-%m-%d %H:%M} UTC" if run["started_at"] else None
            role = "its suite's baseline: set another with `ragtide baseline`" if run["baseline"] else None
            lines.append(
                "  " + ", ".join(filter(None, [run["run_id"], run["suite"], began, run["status"], role]))
            )
        if self.labels:
            lines.append(f"Labels that people gave in them: {self.labels:,}.")
        if self.reports:
            lines.append(
                f"Reports that quote them, which `ragtide report` makes again: {some(self.reports)}."
            )
        for run in self.kept:
            why = f"is the baseline of {run['suite']}" if run["baseline"] else "is in use"
            lines.append(f"Run {run['run_id']} is kept, because it {why}.")
        return "\n".join(lines)


def plan(store: Store, names: Sequence[str], before: datetime | None) -> Plan:
    """Return what would be removed by deleting the named runs, or those that began before `before`."""
    known, unfinished = _known_runs(store), _unfinished(store)
    if before:
        old = [
            run for run in known.values() if run["started_at"] < before and run["run_id"] not in unfinished
        ]
        kept = [run for run in old if run["baseline"] or run["in_use"]]
        # A rescoring stays and goes with its original.
        chosen = [run for run in old if run not in kept and not run.get("rescore_of")]
    else:
        # After an interruption, `latest` is the run that was being deleted, not the one before it.
        wanted = [name for name in names if name != "latest" or not unfinished]
        chosen, kept = [_find(store, known | unfinished, name) for name in wanted], []
        if busy := [run["run_id"] for run in chosen if run["in_use"]]:
            raise BadInput(f"Run {busy[0]} is in use by a command that is running. Let it end, or stop it.")
    # A stopped retry or rescoring holds the text of the run that it began from, and goes with it.
    doomed = {run["run_id"] for run in chosen}
    chosen += [run for run in known.values() if run.get("rescore_of") in doomed]
    retries = (known.get(other.state.run_id) for other in attempts(store) if _runs_in(other) & doomed)
    chosen += [run for run in retries if run and run["status"] == "stopped"]
    runs = list(({run["run_id"]: run for run in chosen} | unfinished).values())
    labels = given_labels(store.tables)["run_id"].to_pylist()
    ids = {run["run_id"] for run in runs}
    return Plan(runs, kept, sum(run_id in ids for run_id in labels), _quoting(store, runs))


def delete(store: Store, runs: Sequence[Row]) -> None:
    tables, ids = store.tables, {run["run_id"] for run in runs}
    for run in runs:
        if run["baseline"] and find_baselines(store, run["suite"]).baseline == run["run_id"]:
            # Without a record, the suite's next run would take the place of its baseline.
            record_first(store, run["suite"], run["run_id"])
    records = tables.names("deleting")
    tables.create(record := f"deleting/{secrets.token_hex(8)}.parquet", pa.Table.from_pylist(runs, _RECORD))
    for run_id in ids:
        tables.remove(f"runs/{run_id}.parquet")
    time.sleep(_GRACE)
    names = tables.all_names()
    quoting = {f"reports/{run_id}.html" for run_id in _quoting(store, runs)}
    labels = given_labels(tables).select(["run_id", "file"]).to_pylist()
    labelled = {label["file"] for label in labels if label["run_id"] in ids}
    for name in names:
        own = name.rpartition("/")[2].lstrip("._")[:12] in ids
        unfinished_label = name.startswith("labels/.") and time.time() - tables.written_at(name) > _GRACE
        if own or unfinished_label or name in quoting or name in labelled:
            tables.remove(name)
    # Packs go after the labels and are listed anew. A pack being written now checks itself.
    packs = [name for name in tables.all_names() if name.startswith("packs/")]
    for name in sorted(packs, key=lambda name: ".runs." not in name):
        tables.remove(name)
    _clear_work(store, ids)
    if packs:
        pack(store)
    for name in (*records, record):
        tables.remove(name)


def _known_runs(store: Store) -> dict[str, Row]:
    """Return the finished, damaged and unfinished runs, by id."""
    with store.connect(["baselines"], damaged_too=True) as connection:
        known = {run["run_id"]: run for run in rows(connection, _RUNS)}
        suites = rows(connection, "select suite from runs union select suite from baselines")
    for name in store.tables.names("runs"):
        if (run_id := name.removeprefix("runs/")[:12]) not in known:
            written = datetime.fromtimestamp(store.tables.written_at(name), UTC)
            known[run_id] = {"run_id": run_id, "suite": None, "started_at": written, "status": "damaged"}
    in_use: set[str] = set()
    for attempt in attempts(store):
        state = attempt.state.model_dump(include={"run_id", "suite", "started_at"})
        known.setdefault(attempt.state.run_id, state | {"has_note": False, "status": "stopped"})
        in_use |= _runs_in(attempt) if is_running(attempt) else set()
    found = {row["suite"]: find_baselines(store, row["suite"]).baseline for row in suites}
    baselines = {run_id: suite for suite, run_id in found.items()}
    # Where the record is damaged, any of the suite's runs may be its baseline.
    baselines |= {run_id: run["suite"] for run_id, run in known.items() if found.get(run["suite"]) == UNKNOWN}
    return {
        run_id: {"has_note": True, **run, "baseline": run_id in baselines, "in_use": run_id in in_use}
        | {"suite": run["suite"] or baselines.get(run_id)}
        for run_id, run in sorted(known.items(), key=lambda pair: pair[1]["started_at"])
    }


def _unfinished(store: Store) -> dict[str, Row]:
    """Return the runs of deletions that were cut short."""
    files = store.tables.fetch(store.tables.sound(store.tables.names("deleting")))
    state = {"started_at": None, "status": "partly deleted", "baseline": False, "in_use": False}
    return {
        run["run_id"]: run | state
        for file in files
        for run in pq.read_table(file, partitioning=None).to_pylist()
    }


def _find(store: Store, known: dict[str, Row], name: str) -> Row:
    found = [run_id for run_id in known if name and run_id.startswith(name)]
    if len(found) > 1:
        raise BadInput(f'"{name}" begins {len(found)} run ids. Give more of the id.')
    return known[found[0] if found else store.find_run(name)]


def _quoting(store: Store, runs: Sequence[Row]) -> list[str]:
    """Return the other runs whose reports may show these runs' answers or, in a trend, their notes."""
    ids, noted = {run["run_id"] for run in runs}, {run["suite"] for run in runs if run["has_note"]}
    with store.connect(["runs"], damaged_too=True) as connection:
        others = {row["run_id"]: row for row in rows(connection, "select run_id, suite, details from runs")}
    found = []
    for name in store.tables.all_names():
        run_id = name.removeprefix("reports/").removesuffix(".html")
        if not name.startswith("reports/") or run_id in ids or len(run_id) != 12:
            continue
        other = others.get(run_id)
        if other and any(old["old"] in ids for old in json.loads(other["details"])["comparisons"]):
            found.append(run_id)
        elif not other or noted & {other["suite"], None}:
            with suppress(FileNotFoundError, BadInput):
                page = store.tables.fetch([name])[0].read_text("utf-8", "replace")
                found += [run_id] if any(old in page for old in ids) else []
    return found


def _clear_work(store: Store, ids: Collection[str]) -> None:
    """Remove the journals, jobs, uploads and caches on this machine."""
    recover(store)
    for attempt in attempts(store):
        if not _runs_in(attempt).isdisjoint(ids):
            discard(attempt)
        else:
            # A killed run's scratch folder may hold a report that quotes the deleted runs.
            attempt.clear_scratch()
    tidy(store, ids)
    for cache in ("reports", "documents"):
        shutil.rmtree(store.work / cache, ignore_errors=True)
    forget_embeddings(store, ids)
    if isinstance(store.tables, S3Storage):
        store.tables.drop_stale_copies()


def _runs_in(attempt: Attempt) -> set[str]:
    """Return the ids of the runs in an attempt.

    A retry's journal also holds earlier runs' calls, and a rescoring's holds verdicts on its original.
    """
    state = attempt.state
    return {state.run_id, state.rescore_of or state.run_id, *(call.run_id for call in attempt.journal)}
