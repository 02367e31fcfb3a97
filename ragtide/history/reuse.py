"""Results that were paid for before: verdicts of the suite's earlier runs, and embeddings."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ragtide.history.attempt import Attempt, attempts
from ragtide.history.journal import Call
from ragtide.history.store import rows
from ragtide.records import digest

_EARLIER = """
select run_id, 'judge' as stage, model, key, reply, notice, error, finish_reason
from calls join wanted using (key) join runs using (run_id)
qualify row_number() over (partition by key order by status = 'ok' desc, finished_at desc) = 1
"""


def earlier_verdicts(attempt: Attempt, keys: Collection[str]) -> Iterator[Call]:
    """The suite's earlier judge calls under these keys, from committed runs and then from stopped ones."""
    suite = attempt.state.suite
    with attempt.store.connect(["calls"], suite=suite) as connection:
        connection.register("wanted", pa.table({"key": pa.array(list(keys), pa.string())}))
        yield from (Call(**row) for row in rows(connection, _EARLIER))
    for other in reversed(attempts(attempt.store)):
        if other.state.suite == suite and attempt.store.verdict(other.state.run_id) is None:
            yield from (call for call in other.journal if call.key in keys)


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
