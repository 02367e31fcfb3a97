"""An unfinished run: a locked folder under `work/` with its state, journal and draft tables."""

import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from ragtide.errors import BadInput
from ragtide.files import reaching
from ragtide.history.journal import Journal
from ragtide.history.schemas import TABLES
from ragtide.history.store import Store


class State(BaseModel):
    suite: str
    fingerprint: str
    """A hash of the settings, dataset and knowledge base: a run resumes only under the same one."""
    judge: str
    """The same for the judge's settings, which may still be corrected until it has given a verdict."""
    fresh: bool
    keyed: bool = False
    """Its id comes from a sync or a cron time, so it continues no run but itself."""
    run_id: str = Field(default_factory=lambda: secrets.token_hex(6))
    seed: str = Field(default_factory=lambda: secrets.token_hex(6))
    """Stays with the journal, where a retry gets a new `run_id`."""
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    stage: str = "ingest"
    seconds: dict[str, float] = {}
    notices: list[str] = []


class Attempt:
    def __init__(self, store: Store, folder: Path, state: State) -> None:
        self.store, self.folder, self.state = store, folder, state
        self.journal = Journal(folder)
        self.continues: str | None = None
        """The id of the stopped or inconclusive run whose journal this attempt took over."""

    def save(self) -> None:
        draft = self.folder / "state.draft"
        draft.write_text(self.state.model_dump_json(), "utf-8")
        draft.replace(self.folder / "state.json")

    def write(self, table: str, rows: Iterable[Mapping[str, Any]]) -> Path:
        """Write the draft of a stored table."""
        path, schema = self.folder / f"{table}.parquet", TABLES[table]
        stamped = ({**row, "run_id": self.state.run_id} for row in rows)
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            while batch := list(islice(stamped, 10_000)):
                writer.write_table(pa.Table.from_pylist(batch, schema))
        return path


def read(table: Path) -> Iterator[dict[str, Any]]:
    with pq.ParquetFile(table) as file:
        for batch in file.iter_batches(1000):
            yield from batch.to_pylist()


@contextmanager
def begin(store: Store, wanted: State) -> Iterator[Attempt]:
    """Continue the run that `wanted` describes if one was left unfinished, else start it."""
    store.check_writable()
    attempt, lock = _take_over(store, wanted) or _start(store, wanted)
    keep = True
    try:
        attempt.save()
        yield attempt
        # An inconclusive run's journal stays, so that the next run retries only its failures.
        keep = store.verdict(attempt.state.run_id) == "inconclusive"
        _retire_older(attempt)
    except BadInput:
        keep = any(attempt.journal)
        raise
    finally:
        for draft in attempt.folder.glob("*.parquet"):
            draft.unlink()
        if not keep:
            (attempt.folder / "state.json").unlink()
        lock.release()
        if not keep:
            shutil.rmtree(attempt.folder, ignore_errors=True)


@contextmanager
def rehearse(store: Store, wanted: State) -> Iterator[Attempt]:
    """An attempt outside the store, for a dry run, with a copy of the journal that it would take over."""
    with tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        attempt = Attempt(store, Path(folder), wanted)
        if earlier := next((found for found in attempts(store) if _continues(wanted, found)), None):
            wanted.seed = earlier.state.seed
            if not store.verdict(earlier.state.run_id):
                wanted.run_id = earlier.state.run_id
            for call in earlier.journal:
                attempt.journal.append(call)
        yield attempt


def attempts(store: Store) -> list[Attempt]:
    """Every attempt that has a folder, newest first."""
    found = []
    for path in store.work.glob("*/state.json"):
        with suppress(FileNotFoundError):
            found.append(Attempt(store, path.parent, State.model_validate_json(path.read_bytes())))
    return sorted(found, key=lambda attempt: attempt.state.started_at, reverse=True)


def is_running(attempt: Attempt) -> bool:
    if lock := _lock(attempt.folder, timeout=0):
        lock.release()
    return lock is None


def discard(attempt: Attempt) -> bool:
    """Remove an attempt, unless it is running."""
    if lock := _lock(attempt.folder, timeout=0):
        (attempt.folder / "state.json").unlink(missing_ok=True)
        lock.release()
        shutil.rmtree(attempt.folder, ignore_errors=True)
    return lock is not None


def _lock(folder: Path, timeout: float) -> FileLock | None:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(timeout)
    except Timeout:
        return None
    return lock


def _start(store: Store, state: State) -> tuple[Attempt, FileLock]:
    folder = store.work / state.seed
    with reaching(folder):
        folder.mkdir(parents=True)
    lock = FileLock(folder / "lock", thread_local=False)
    lock.acquire()
    return Attempt(store, folder, state), lock


def _continues(wanted: State, attempt: Attempt) -> bool:
    if attempt.state.fingerprint != wanted.fingerprint:
        return False
    if attempt.state.judge != wanted.judge and any(
        c.stage == "judge" and not c.error for c in attempt.journal
    ):
        return False
    if wanted.keyed:
        return attempt.state.run_id == wanted.run_id
    if verdict := attempt.store.verdict(attempt.state.run_id):
        return verdict == "inconclusive" and not wanted.fresh
    return not attempt.state.keyed and (attempt.state.fresh or not wanted.fresh)


def _take_over(store: Store, wanted: State) -> tuple[Attempt, FileLock] | None:
    for attempt in attempts(store):
        # The short wait outlasts a `ragtide runs` that is testing the lock.
        if _continues(wanted, attempt) and (lock := _lock(attempt.folder, timeout=0.2)):
            state = attempt.state.model_copy(update={"judge": wanted.judge})
            retry = wanted.model_copy(update={"seed": state.seed})
            attempt.continues, attempt.state = state.run_id, retry if store.verdict(state.run_id) else state
            return attempt, lock
    return None


def _retire_older(finished: Attempt) -> None:
    """Resumed later, an older attempt at the same run would publish its stale answers as the latest."""
    new = finished.state
    for attempt in attempts(finished.store):
        same = (attempt.state.fingerprint, attempt.state.judge) == (new.fingerprint, new.judge)
        if same and attempt.state.started_at < new.started_at:
            discard(attempt)
