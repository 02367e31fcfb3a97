"""An unfinished run: a locked folder under `work/` with its state, journal and staged tables."""

import re
import shutil
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ragtide.calls.batch_journal import BatchJournal
from ragtide.calls.journal import Journal
from ragtide.files import replace_file
from ragtide.history.state import State
from ragtide.history.store import Store

_saving = threading.Lock()


class Attempt:
    def __init__(self, store: Store, folder: Path, state: State) -> None:
        self.store, self.folder, self.state = store, folder, state
        self.journal = Journal(folder / "journal.jsonl")
        self.batches = BatchJournal(folder / "batches.json")
        self.measured = folder / "measured"
        """While the run waits for a batch, this folder holds its items, passages and answers."""
        self.is_late = False
        """A later command is finishing the run, so the system may no longer be the one that it measured."""
        self.scratch = folder / "scratch"
        """This folder holds the files that can be made again."""
        self.continues: str | None = None
        """This is the id of the stopped or inconclusive run whose journal this attempt took over."""
        self.passed_over: str | None = None
        """This sentence says why an earlier run, which `--resume` would continue, is not continued."""

    def save(self) -> None:
        # A stage's progress is saved from another thread, which must not put back an older state.
        with _saving:
            replace_file(self.folder / "state.json", self.state.model_dump_json().encode())

    def reload(self) -> bool:
        """Read the state again, and return whether the attempt is still there."""
        state = _read_state(self.store, self.folder)
        self.state = state or self.state
        return state is not None

    def written_at(self) -> datetime:
        return _written_at(self.folder)

    def clear_scratch(self) -> None:
        """Remove what can be made again, unless the attempt is running."""
        with locked(self) as free:
            if free:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def note(self, text: str | None) -> None:
        """Keep a notice with the run. Its summary shows it."""
        if text and text not in self.state.notices:
            self.state.notices.append(text)
            self.save()

    def empty(self) -> None:
        """Remove the attempt's files. The state goes last, so a crash leaves no text without an owner."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        shutil.rmtree(self.measured, ignore_errors=True)
        for file in sorted(self.folder.glob("*"), key=lambda file: file.name == "state.json"):
            if file.is_file() and file.name != "lock":
                file.unlink(missing_ok=True)


def attempts(store: Store) -> list[Attempt]:
    """Return every attempt that has a folder, newest first."""
    folders = (folder for folder in store.work.glob("*") if re.fullmatch("[0-9a-f]{12}", folder.name))
    found = [Attempt(store, folder, state) for folder in folders if (state := _read_state(store, folder))]
    return sorted(found, key=lambda attempt: attempt.state.started_at, reverse=True)


def waiting_runs(store: Store, suite: str) -> list[Attempt]:
    """Return the suite's runs that were stopped after they had submitted a batch, oldest first."""
    return [
        attempt
        for attempt in reversed(attempts(store))
        if attempt.state.suite == suite
        and attempt.state.has_submitted
        and attempt.measured.exists()
        and not (store.is_committed(attempt.state.run_id) or is_running(attempt))
    ]


@contextmanager
def locked(attempt: Attempt) -> Iterator[bool]:
    """Lock the attempt unless it is running, and yield whether the lock was taken."""
    lock = try_lock(attempt.folder, timeout=0)
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()


def is_running(attempt: Attempt) -> bool:
    try:
        with locked(attempt) as free:
            return not free
    except OSError:
        # The lock cannot be tried in a read-only store.
        return False


def discard(attempt: Attempt) -> bool:
    """Remove an attempt, unless it is running or has a batch to collect."""
    with locked(attempt) as free:
        goes = free and not attempt.batches
        if goes:
            attempt.empty()
    if goes:
        shutil.rmtree(attempt.folder, ignore_errors=True)
    return goes


def _read_state(store: Store, folder: Path) -> State | None:
    try:
        return State.model_validate_json((folder / "state.json").read_bytes())
    except FileNotFoundError:
        if not (folder / "journal.jsonl").exists():
            return None
    except OSError:
        return None
    except ValueError:
        pass
    # This stand-in state matches no command, so it is never continued. The run's judgments and spending still
    # count.
    run_id = next((call.run_id for call in deque(Journal(folder / "journal.jsonl"), maxlen=1)), folder.name)
    store.tables.report(f"The stopped run {run_id} is left out: {folder / 'state.json'} is damaged.")
    return State(
        suite="",
        fingerprint="",
        judge="",
        fresh=False,
        run_id=run_id,
        seed=folder.name,
        started_at=_written_at(folder),
    )


def _written_at(folder: Path) -> datetime:
    for path in (folder / "state.json", folder):
        with suppress(FileNotFoundError):
            return datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return datetime.now(UTC)


def try_lock(folder: Path, timeout: float) -> FileLock | None:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(timeout)
    except Timeout:
        return None
    return lock
