"""Keeping a store quick to query, and free of what abandoned attempts left. No committed file is touched."""

import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa

from ragtide.errors import BadInput, RagtideError
from ragtide.files import draft_of
from ragtide.history.attempt import attempts, discard
from ragtide.history.damage import rereading
from ragtide.history.labels import given_labels
from ragtide.history.packs import KEY_HASH, PACKED, current_pack, sound_index, stems, write_checksums
from ragtide.history.parquet_sql import scan
from ragtide.history.store import Store, create_view, in_memory, rows
from ragtide.history.worker_files import recover
from ragtide.progress import notice

_DAY = 86_400
"""A day is longer than any commit takes, or than any reader holds a pack."""
_LOOSE = 10
"""A new pack is written once this many runs are outside the current one."""


def keep_packed(store: Store) -> None:
    """Write a new pack if enough runs are outside the current one. A failure is only reported.

    Two runs may do this at once: each pack has a name of its own, and is right for the runs that it holds.
    """
    try:
        if rereading(lambda: _is_due(store)):
            rereading(lambda: pack(store))
            _remove_old_packs(store)
    except (OSError, RagtideError, duckdb.Error, pa.ArrowException) as error:
        notice(f"The store could not be compacted, which only makes it slower to read. {error}")


def compact(store: Store, abandoned_after: timedelta) -> dict[str, int]:
    recover(store)
    removed = 0
    for attempt in attempts(store):
        # An attempt that holds paid results can still be resumed, so it stays until it is abandoned.
        is_abandoned = datetime.now(UTC) - attempt.written_at() >= abandoned_after
        if is_abandoned or all(call.reply is None for call in attempt.journal):
            removed += discard(attempt)
    packed = pack(store)
    with store.connect(["runs"], damaged_too=True) as connection:
        named = {run["run_id"]: run["files"] for run in rows(connection, "select run_id, files from runs")}
    unnamed = []
    for name in (name for table in store.per_run for name in store.tables.names(table)):
        run_id = name.partition("/")[2][:12]
        # A run's tables stay if its `runs` file is damaged, since that file may be restored.
        if name not in named[run_id] if run_id in named else not store.is_committed(run_id):
            unnamed.append(name)
    files = [name for name in unnamed if time.time() - store.tables.written_at(name) > _DAY]
    for name in files:
        store.tables.remove(name)
    files += _remove_old_packs(store)
    return {"runs_packed": packed, "attempts_removed": removed, "files_removed": len(files)}


def pack(store: Store) -> int:
    """Copy the labels and each small table into one file, and return the number of runs in them."""
    tables = store.tables
    # Readers take the last name, which a machine with a slow clock must still be able to write.
    after = [int(stem.removeprefix("packs/")[:20]) + 1 for stem in stems(tables.names("packs"))]
    stem = f"packs/{max([time.time_ns(), *after]):020}{secrets.token_hex(2)}"
    copies = {"labels": given_labels(tables)}
    with store.connect(PACKED) as connection:
        # `runs` is written last, because readers take it as proof that the others exist.
        copies |= {table: connection.sql(f"from {table}").to_arrow_table() for table in PACKED}
    ids = set(copies["runs"]["run_id"].to_pylist())
    written = [table for table in copies if len(copies["labels" if table == "labels" else "runs"])]
    if ids:
        _write_index(store, f"{stem}.keys.parquet", ids)
    for table in written:
        tables.create(f"{stem}.{table}.parquet", copies[table])
    if written:
        # A deletion removes every pack, even one that is being written.
        with suppress(FileNotFoundError, BadInput):
            write_checksums(tables, stem, [*written, "keys"] if ids else written)
    # A run that was deleted meanwhile must not live on in the copies.
    sources = {*(f"runs/{run_id}.parquet" for run_id in ids), *copies["labels"]["file"].to_pylist()}
    if not sources <= {*tables.names("runs"), *tables.names("labels")}:
        for table in (*reversed(written), "keys", "sums"):
            tables.remove(f"{stem}.{table}.parquet")
        return 0
    return len(ids)


def _is_due(store: Store) -> bool:
    # A deletion writes its own pack when it is done.
    if len(store.tables.names("runs")) < _LOOSE or store.tables.names("deleting"):
        return False
    with store.connect(["runs"]) as connection:
        ids = {run_id for (run_id,) in connection.execute("select run_id from runs").fetchall()}
    current = current_pack(store.tables, ids)
    return len(ids - current.runs if current and current.has_index else ids) >= _LOOSE


def _write_index(store: Store, name: str, ids: set[str]) -> None:
    """Write which of these runs holds each call. Only the runs that the last index lacks are read."""
    query, last = f"select run_id, {KEY_HASH} as key_hash, status from calls", current_pack(store.tables, ids)
    if last and (index := sound_index(store.tables, last)):
        query += f" union all by name from {scan(index)}"
        ids = ids - last.runs
    draft = draft_of(store.make_work() / "keys.parquet")
    try:
        with in_memory() as connection:
            create_view(connection, "calls", store.tables.fetch(store.files_of("calls", ids)), "temp")
            connection.sql(query).to_parquet(str(draft))
        store.tables.put(name, draft)
    finally:
        draft.unlink(missing_ok=True)


def _remove_old_packs(store: Store) -> list[str]:
    """Remove the packs that were replaced over a day ago, and return their files."""
    names, day_ago = store.tables.names("packs"), f"packs/{time.time_ns() - _DAY * 10**9:020}"
    oldest_in_use = max((stem for stem in stems(names) if stem < day_ago), default="")
    old = [name for name in names if name < oldest_in_use]
    for name in old:
        store.tables.remove(name)
    return old
