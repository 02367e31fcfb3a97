"""Results that were paid for before: the verdicts of the store's earlier runs."""

import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

import duckdb
import pyarrow as pa
from filelock import FileLock, Timeout

from ragtide.calls.journal import Call, Journal
from ragtide.history.attempt import Attempt, attempts
from ragtide.history.damage import TRUSTING, care, rereading
from ragtide.history.store import rows
from ragtide.progress import notice
from ragtide.records import digest

_EARLIER = """
select run_id, 'judge' as stage, model, key, reply, notice, error, finish_reason
from calls join wanted using (key) join runs using (run_id)
qualify row_number() over (partition by key order by status = 'ok' desc, finished_at desc) = 1
"""


def stopped_journals(attempt: Attempt) -> list[Journal]:
    """Return those of the store's other unfinished runs, newest first."""
    return [
        other.journal
        for other in attempts(attempt.store)
        if other.folder != attempt.folder and not attempt.store.is_committed(other.state.run_id)
    ]


class Verdicts:
    """The store's earlier judge calls, from committed runs and from unfinished ones. Close it after use."""

    def __init__(self, attempt: Attempt) -> None:
        self._open = ExitStack()
        self._journals = [
            self._open.enter_context(journal.held_open()) for journal in stopped_journals(attempt)
        ]
        self._store = attempt.store
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._in_use = threading.Lock()

    def close(self) -> None:
        """Waits for a search on another thread."""
        with self._in_use:
            self._open.close()

    def find(self, keys: Collection[str]) -> dict[str, Call]:
        """Under each key that has any, the latest call that gave a result, else one that failed.

        Only a call from a journal has an `id`.
        """
        with self._in_use:
            found = rereading(lambda: self._committed(keys))
            for journal in reversed(self._journals):
                for key in keys:
                    call, known = journal.find("judge", key), found.get(key)
                    if call and (
                        not known or (call.error is None and (known.error or known.reply != call.reply))
                    ):
                        found[key] = call
        return found

    def _committed(self, keys: Collection[str]) -> dict[str, Call]:
        # Not before: it opens a file of every earlier run, which a fresh or unjudged run never reads.
        if self._connection is None or care.get() != TRUSTING:
            self._connection = self._open.enter_context(self._store.connect(["calls"]))
        self._connection.register("wanted", pa.table({"key": pa.array(list(keys), pa.string())}))
        return {row["key"]: Call(**row) for row in rows(self._connection, _EARLIER)}


@contextmanager
def judging_alone(attempt: Attempt) -> Iterator[None]:
    """Wait until no other run of the suite here is judging, or both would pay for the same verdicts."""
    lock = FileLock(attempt.store.work / f"{digest(attempt.state.suite)[:16]}.judging")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice(f"Waiting for another run of {attempt.state.suite} to finish judging, to reuse its verdicts.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
