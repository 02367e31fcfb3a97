"""The store's library of dimensions. Each change commits the whole library anew, so no file is rewritten."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.errors import BadInput
from ragtide.history.schemas import LIBRARY
from ragtide.history.store import Store


@dataclass(frozen=True)
class Entry:
    definition: dict[str, Any]
    version: int
    created_at: datetime
    updated_at: datetime

    @property
    def revision(self) -> str:
        """Return a text that differs after any change. `version` starts over when a name is used again."""
        return self.updated_at.astimezone(UTC).isoformat()


def read_library(store: Store) -> dict[str, Entry]:
    return _latest(store)[1]


def change_library(store: Store, change: Callable[[dict[str, Entry]], None]) -> dict[str, Entry]:
    """Apply `change` to the latest library, and again if someone else's change landed meanwhile."""
    while True:
        number, entries = _latest(store)
        change(entries)
        rows = [
            vars(entry) | {"name": name, "definition": json.dumps(entry.definition, ensure_ascii=False)}
            for name, entry in entries.items()
        ]
        if store.tables.create(f"dimensions/{number + 1:08}.parquet", pa.Table.from_pylist(rows, LIBRARY)):
            return entries


def _latest(store: Store) -> tuple[int, dict[str, Entry]]:
    if not (names := store.tables.names("dimensions")):
        return 0, {}
    (path,) = store.tables.fetch(names[-1:])
    if faults := store.tables.faults(names[-1:]):
        raise BadInput(
            f"The library of dimensions is damaged: v1/{names[-1]} {faults[names[-1]]}. "
            "Restore that file, or remove it to undo the library's last change."
        )
    with pq.ParquetFile(path) as file:
        rows = file.read().to_pylist()
    return int(path.stem), {
        row["name"]: Entry(
            json.loads(row["definition"]), row["version"], row["created_at"], row["updated_at"]
        )
        for row in rows
    }
