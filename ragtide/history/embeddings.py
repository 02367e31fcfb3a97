"""Embeddings that were paid for before, in a cache that can be deleted at any time."""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ragtide.history.attempt import Attempt
from ragtide.history.store import Store
from ragtide.records import digest

T = TypeVar("T")
_TABLES = """
pragma secure_delete = on;
create table if not exists vectors (key text primary key, at real, vector blob);
create table if not exists uses (key text primary key, first_run text, last_run text);
"""
_USE = "insert into uses values (?1, ?2, ?2) on conflict do update set last_run = ?2"
_FORGET = """
delete from vectors where key not in (
    select key from uses where first_run not in (select value from json_each(?1))
    or last_run not in (select value from json_each(?1))
)
"""


class Embeddings:
    """One model's vectors by text."""

    def __init__(self, attempt: Attempt, model: str) -> None:
        self._store, self._run_id, self._model = attempt.store, attempt.state.run_id, model
        self._since = attempt.state.started_at.timestamp() if attempt.state.fresh else 0

    def get(self, texts: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        def read(database: sqlite3.Connection) -> dict[str, NDArray[np.float32]]:
            query = "select vector from vectors where key = ? and at >= ?"
            found = (
                (t, database.execute(query, (digest(self._model, t), self._since)).fetchone()) for t in texts
            )
            return {text: np.frombuffer(row[0], np.float32) for text, row in found if row}

        return _in_cache(self._store, read) if _exists(self._store) else {}

    def put(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        entries = [
            (digest(self._model, text), time.time(), vector.tobytes()) for text, vector in vectors.items()
        ]
        _in_cache(
            self._store,
            lambda database: database.executemany("replace into vectors values (?, ?, ?)", entries),
        )

    def claim(self, texts: Sequence[str]) -> None:
        """Record that this run uses these texts, so that their vectors go when their runs are deleted."""
        uses = [(digest(self._model, text), self._run_id) for text in texts]
        _in_cache(self._store, lambda database: database.executemany(_USE, uses))


def forget_embeddings(store: Store, run_ids: Collection[str]) -> None:
    """Remove the vectors that only these runs are known to use. A vector gives away much of its text."""

    def forget(database: sqlite3.Connection) -> None:
        ids = [json.dumps(list(run_ids))]
        database.execute(_FORGET, ids)
        database.execute("delete from uses where key not in (select key from vectors)")
        for own, other in (("first_run", "last_run"), ("last_run", "first_run")):
            database.execute(
                f"update uses set {own} = {other} where {own} in (select value from json_each(?))", ids
            )

    if _exists(store):
        _in_cache(store, forget)


def _exists(store: Store) -> bool:
    return (store.work / "embeddings.sqlite").exists()


def _in_cache(store: Store, work: Callable[[sqlite3.Connection], T]) -> T:
    """Do the work in one transaction. A damaged cache is replaced with an empty one."""
    path = store.work / "embeddings.sqlite"

    def attempt() -> T:
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.executescript(_TABLES)
            return work(database)

    try:
        return attempt()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        path.unlink(missing_ok=True)
        return attempt()
