"""Results that were paid for before: the judgments of the store's earlier runs."""

import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from ragtide.calls.journal import Call, Journal
from ragtide.calls.session import FindEarlier
from ragtide.history.attempt import Attempt, attempts
from ragtide.history.damage import rereading
from ragtide.history.store import Store, rows
from ragtide.progress import notice
from ragtide.records import digest

_EARLIER = """
select run_id, 'judge' as stage, model, key, reply, notice, error, finish_reason
from calls join wanted using (key) join runs using (run_id)
qualify row_number() over (partition by key order by status = 'ok' desc, finished_at desc) = 1
"""


def tries_folder(store: Store) -> Path:
    """Return the folder for the journals of dimensions that were tried. Deleting any run empties it."""
    return store.work / "reports" / "tries"


def stopped_journals(attempt: Attempt) -> list[Journal]:
    """Return the journals of the store's other unfinished runs, newest first, and then those of tries."""
    stopped = [
        other.journal
        for other in attempts(attempt.store)
        if other.folder != attempt.folder and not attempt.store.is_committed(other.state.run_id)
    ]
    return [*stopped, *map(Journal, sorted(tries_folder(attempt.store).glob("*.jsonl")))]


@contextmanager
def earlier_judgments(attempt: Attempt) -> Iterator[FindEarlier]:
    """Yield a function that finds the store's earlier judge calls, in committed and unfinished runs.

    Under each key it returns the latest call that gave a result, else one that failed. Only a call from a
    journal has an `id`.
    """
    in_use, stack = threading.Lock(), ExitStack()
    journals = [stack.enter_context(journal.held_open()) for journal in stopped_journals(attempt)]

    def committed(keys: Collection[str]) -> dict[str, Call]:
        with attempt.store.connect(["calls"], call_keys=keys) as connection:
            connection.register("wanted", pa.table({"key": pa.array(list(keys), pa.string())}))
            return {row["key"]: Call(**row) for row in rows(connection, _EARLIER)}

    def find(keys: Collection[str]) -> dict[str, Call]:
        with in_use:
            found = rereading(lambda: committed(keys))
            for journal, key in product(reversed(journals), keys):
                call, known = journal.find("judge", key), found.get(key)
                if call and (
                    not known or (call.error is None and (known.error or known.reply != call.reply))
                ):
                    found[key] = call
        return found

    try:
        yield find
    finally:
        # A search may be under way on another thread.
        with in_use:
            stack.close()


@contextmanager
def judging_alone(attempt: Attempt, batched: bool) -> Iterator[None]:
    """Wait until no other run of the suite here is judging, or both would pay for the same judgments.

    A batch can take a day, so only another batched run waits for it.
    """
    kind = "batching" if batched else "judging"
    lock = FileLock(attempt.store.work / f"{digest(attempt.state.suite)[:16]}.{kind}")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice(f"Waiting for another run of {attempt.state.suite} to finish judging, to reuse its verdicts.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
