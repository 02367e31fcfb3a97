"""Results that were paid for before: verdicts of the suite's earlier runs, and embeddings."""

import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ragtide.history.attempt import Attempt, attempts
from ragtide.history.journal import Call, Journal
from ragtide.history.store import rows
from ragtide.records import digest

_EARLIER = """
select run_id, 'judge' as stage, model, key, reply, notice, error, finish_reason
from calls join wanted using (key) join runs using (run_id)
qualify row_number() over (partition by key order by status = 'ok' desc, finished_at desc) = 1
"""


def stopped_journals(attempt: Attempt) -> list[Journal]:
    """Those of the suite's other unfinished runs, newest first."""
    return [
        other.journal
        for other in attempts(attempt.store)
        if other.state.suite == attempt.state.suite
        and other.folder != attempt.folder
        and attempt.store.verdict(other.state.run_id) is None
    ]


class Verdicts:
    """The suite's earlier judge calls, from committed runs and from stopped ones. Close it after use."""

    def __init__(self, attempt: Attempt) -> None:
        self._journals = stopped_journals(attempt)
        self._attempt = attempt
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._in_use = threading.Lock()

    def close(self) -> None:
        """Waits for a search on another thread."""
        with self._in_use:
            if self._connection is not None:
                self._connection.close()

    def find(self, keys: Collection[str]) -> dict[str, Call]:
        """Under each key that has any, the latest call that gave a result, else one that failed."""
        with self._in_use:
            # Not before: it opens a file of every earlier run, which a fresh or unjudged run never reads.
            if self._connection is None:
                self._connection = self._attempt.store.connect(["calls"], suite=self._attempt.state.suite)
            self._connection.register("wanted", pa.table({"key": pa.array(list(keys), pa.string())}))
            found = {row["key"]: Call(**row) for row in rows(self._connection, _EARLIER)}
        for journal in reversed(self._journals):
            for key in keys:
                if (call := journal.find("judge", key)) and (call.error is None or key not in found):
                    found[key] = call
        return found


class Embeddings:
    """One model's vectors by text, in a cache that can be deleted at any time."""

    def __init__(self, attempt: Attempt, model: str) -> None:
        self._path = attempt.store.work / "embeddings.sqlite"
        self._model = model
        self._since = attempt.state.started_at.timestamp() if attempt.state.fresh else 0

    def get(self, texts: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        if not self._path.exists():
            return {}
        query = "select vector from vectors where key = ? and at >= ?"
        with self._open() as database:
            found = (
                (t, database.execute(query, (digest(self._model, t), self._since)).fetchone()) for t in texts
            )
            return {text: np.frombuffer(row[0], np.float32) for text, row in found if row}

    def put(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        entries = [
            (digest(self._model, text), time.time(), vector.tobytes()) for text, vector in vectors.items()
        ]
        with self._open() as database:
            database.executemany("replace into vectors values (?, ?, ?)", entries)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
            database.execute(
                "create table if not exists vectors (key text primary key, at real, vector blob)"
            )
            yield database
