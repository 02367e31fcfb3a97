"""Keeping a store quick to query, and free of what abandoned attempts left. No committed file is touched."""

import secrets
import time
from datetime import UTC, datetime, timedelta

from ragtide.history.attempt import attempts, discard
from ragtide.history.exchange import recover
from ragtide.history.labels import given_labels
from ragtide.history.store import PACKED, Store, rows

_DAY = 86_400
"""Longer than any commit takes, or any reader holds a pack."""


def compact(store: Store, abandoned_after: timedelta) -> dict[str, int]:
    recover(store)
    removed = 0
    for attempt in attempts(store):
        age = datetime.now(UTC) - datetime.fromtimestamp((attempt.folder / "state.json").stat().st_mtime, UTC)
        # One that holds paid results can still be resumed, so it gets its time.
        if age >= abandoned_after or not any(call.error is None for call in attempt.journal):
            removed += discard(attempt)
    old_packs = store.tables.names("packs")
    pack = f"packs/{time.time_ns():020}{secrets.token_hex(2)}"
    if labels := given_labels(store.tables):
        store.tables.create(f"{pack}.labels.parquet", labels)
    with store.connect(PACKED) as connection:
        named = {row["name"] for row in rows(connection, "select unnest(files) as name from runs")}
        (count,) = rows(connection, "select count(*) as runs from runs")
        # `runs` is the last of them: readers take it as proof that the others exist.
        for table in PACKED if count["runs"] else ():
            store.tables.create(f"{pack}.{table}.parquet", connection.sql(f"from {table}").to_arrow_table())
    # A reader may still have the newest of the old packs open.
    newest = max((name.split(".")[0] for name in old_packs if name.endswith(".runs.parquet")), default="")
    unnamed = [name for name in old_packs if name < newest]
    unnamed += [name for table in store.per_run for name in store.tables.names(table) if name not in named]
    files = [name for name in unnamed if time.time() - store.tables.written_at(name) > _DAY]
    for name in files:
        store.tables.remove(name)
    return {"runs_packed": count["runs"], "attempts_removed": removed, "files_removed": len(files)}
