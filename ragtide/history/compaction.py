"""Keeping a store quick to query, and free of what abandoned attempts left. No committed file is touched."""

import secrets
import time
from datetime import UTC, datetime, timedelta

from ragtide.history.attempt import attempts, discard
from ragtide.history.labels import given_labels
from ragtide.history.store import PACKED, Store, rows
from ragtide.history.worker_files import recover

_DAY = 86_400
"""A day is longer than any commit takes, or than any reader holds a pack (a compacted file)."""


def compact(store: Store, abandoned_after: timedelta) -> dict[str, int]:
    recover(store)
    removed = 0
    for attempt in attempts(store):
        # An attempt that holds paid results can still be resumed, so it stays until it is abandoned.
        is_abandoned = datetime.now(UTC) - attempt.written_at() >= abandoned_after
        if is_abandoned or all(call.reply is None for call in attempt.journal):
            removed += discard(attempt)
    old_packs = store.tables.names("packs")
    packed = pack(store)
    with store.connect(["runs"], damaged_too=True) as connection:
        named = {run["run_id"]: run["files"] for run in rows(connection, "select run_id, files from runs")}
    # A reader may still have the newest of the old packs open.
    newest = max((name.split(".")[0] for name in old_packs if name.endswith(".runs.parquet")), default="")
    unnamed = [name for name in old_packs if name < newest]
    for name in (name for table in store.per_run for name in store.tables.names(table)):
        run_id = name.partition("/")[2][:12]
        # A run's tables stay if its `runs` file is damaged, since that file may be restored.
        if name not in named[run_id] if run_id in named else not store.is_committed(run_id):
            unnamed.append(name)
    files = [name for name in unnamed if time.time() - store.tables.written_at(name) > _DAY]
    for name in files:
        store.tables.remove(name)
    return {"runs_packed": packed, "attempts_removed": removed, "files_removed": len(files)}


def pack(store: Store) -> int:
    """Copy the labels and each small table into one file, and return the number of runs in them."""
    stem, tables = f"packs/{time.time_ns():020}{secrets.token_hex(2)}", store.tables
    copies = {"labels": given_labels(tables)}
    with store.connect(PACKED) as connection:
        # `runs` is written last, because readers take it as proof that the others exist.
        copies |= {table: connection.sql(f"from {table}").to_arrow_table() for table in PACKED}
    sources = {f"runs/{run_id}.parquet" for run_id in copies["runs"]["run_id"].to_pylist()}
    written = [table for table in copies if len(copies["labels" if table == "labels" else "runs"])]
    for table in written:
        tables.create(f"{stem}.{table}.parquet", copies[table])
    # A run that was deleted meanwhile must not live on in the copies.
    if not sources.union(copies["labels"]["file"].to_pylist()) <= {
        *tables.names("runs"),
        *tables.names("labels"),
    }:
        for table in reversed(written):
            tables.remove(f"{stem}.{table}.parquet")
        return 0
    return len(sources)
