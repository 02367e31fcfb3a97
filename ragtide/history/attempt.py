"""An unfinished run: a locked folder under `work/` with its state, journal and draft tables."""

import secrets
import shutil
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
from ragtide.history.journal import Journal
from ragtide.history.schemas import TABLES
from ragtide.history.store import Store


class State(BaseModel):
    suite: str
    fingerprint: str
    """A hash of the settings, dataset and knowledge base: a run resumes only under the same one."""
    fresh: bool
    run_id: str = Field(default_factory=lambda: secrets.token_hex(6))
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
    attempt, lock = _take_over(store, wanted) or _start(store, wanted)
    keep = True
    try:
        attempt.save()
        yield attempt
        # An inconclusive run's journal stays, so that the next run retries only its failures.
        keep = store.verdict(attempt.state.run_id) == "inconclusive"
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


def attempts(store: Store) -> list[Attempt]:
    """Every attempt that has a folder, newest first."""
    found = []
    for path in (store.root / "work").glob("*/state.json"):
        with suppress(FileNotFoundError):
            found.append(Attempt(store, path.parent, State.model_validate_json(path.read_bytes())))
    return sorted(found, key=lambda attempt: attempt.state.started_at, reverse=True)


def is_running(attempt: Attempt) -> bool:
    if lock := _lock(attempt.folder, timeout=0):
        lock.release()
    return lock is None


def _lock(folder: Path, timeout: float) -> FileLock | None:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(timeout)
    except Timeout:
        return None
    return lock


def _start(store: Store, state: State) -> tuple[Attempt, FileLock]:
    folder = store.root / "work" / state.run_id
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise BadInput(
            f"{store.root}: cannot write here ({error.strerror}). Choose another --store."
        ) from error
    lock = FileLock(folder / "lock", thread_local=False)
    lock.acquire()
    return Attempt(store, folder, state), lock


def _take_over(store: Store, wanted: State) -> tuple[Attempt, FileLock] | None:
    for attempt in attempts(store):
        state = attempt.state
        # The short wait outlasts a `ragtide runs` that is testing the lock.
        if state.fingerprint != wanted.fingerprint or not (lock := _lock(attempt.folder, timeout=0.2)):
            continue
        verdict = store.verdict(state.run_id)
        attempt.continues = state.run_id
        if verdict is None and (state.fresh or not wanted.fresh):
            return attempt, lock
        if verdict == "inconclusive" and not wanted.fresh:
            attempt.state = wanted
            return attempt, lock
        lock.release()
        if verdict is not None:
            shutil.rmtree(attempt.folder, ignore_errors=True)
    return None
