"""An unfinished run: a locked folder under `work/` with its state, journal and draft tables."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from ragtide.errors import BadInput, Stopped
from ragtide.files import reaching
from ragtide.history.drafts import Drafts
from ragtide.history.journal import Journal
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
    on_cluster: bool = False
    """Workers may have left paid results in the store that the journal does not have yet."""
    seconds: dict[str, float] = {}
    notices: list[str] = []


class Attempt:
    def __init__(self, store: Store, folder: Path, state: State) -> None:
        self.store, self.folder, self.state = store, folder, state
        self.journal = Journal(folder / "journal.jsonl")
        self.scratch = folder / "scratch"
        """For all that can be made again."""
        self.continues: str | None = None
        """The id of the stopped or inconclusive run whose journal this attempt took over."""

    def save(self) -> None:
        draft = self.folder / "state.draft"
        draft.write_text(self.state.model_dump_json(), "utf-8")
        draft.replace(self.folder / "state.json")

    @property
    def drafts(self) -> Drafts:
        """The tables that the run will commit."""
        return Drafts(self.scratch / "tables", self.state.run_id, "zstd")


@contextmanager
def begin(store: Store, wanted: State) -> Iterator[Attempt]:
    """Continue the run that `wanted` describes if one was left unfinished, else start it."""
    store.check_writable()
    attempt, lock = _take_over(store, wanted) or _start(store, wanted)
    keep = True
    try:
        shutil.rmtree(attempt.scratch, ignore_errors=True)
        attempt.scratch.mkdir()
        attempt.save()
        yield attempt
        # An inconclusive run's journal stays, so that the next run retries only its failures.
        keep = _is_retried(attempt)
        _retire_older(attempt)
    except BadInput:
        keep = any(attempt.journal)
        raise
    except Exception as error:
        # A crash that would come again after the commit must not hold the suite to this run.
        keep = isinstance(error, Stopped) or store.verdict(attempt.state.run_id) in (None, "inconclusive")
        raise
    finally:
        shutil.rmtree(attempt.scratch, ignore_errors=True)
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
        attempt.scratch.mkdir()
        if earlier := next((found for found in attempts(store) if _continues(wanted, found)), None):
            wanted.seed = earlier.state.seed
            if not _is_retried(earlier):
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


@contextmanager
def locked(attempt: Attempt) -> Iterator[bool]:
    """Holds it, unless it is running, and says whether it does."""
    lock = _lock(attempt.folder, timeout=0)
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()


def is_running(attempt: Attempt) -> bool:
    with locked(attempt) as free:
        return not free


def discard(attempt: Attempt) -> bool:
    """Remove an attempt, unless it is running."""
    with locked(attempt) as free:
        if free:
            (attempt.folder / "state.json").unlink(missing_ok=True)
    if free:
        shutil.rmtree(attempt.folder, ignore_errors=True)
    return free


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
    if _is_retried(attempt):
        return not wanted.fresh
    # One that was cut short just after its commit counts too: its user has seen no result yet.
    return not attempt.state.keyed and (attempt.state.fresh or not wanted.fresh)


def _is_retried(attempt: Attempt) -> bool:
    """Whether it is continued as a new run."""
    return attempt.store.verdict(attempt.state.run_id) == "inconclusive"


def _take_over(store: Store, wanted: State) -> tuple[Attempt, FileLock] | None:
    for attempt in attempts(store):
        # The short wait outlasts a `ragtide runs` that is testing the lock.
        if _continues(wanted, attempt) and (lock := _lock(attempt.folder, timeout=0.2)):
            state = attempt.state.model_copy(update={"judge": wanted.judge})
            retry = wanted.model_copy(update={"seed": state.seed})
            attempt.continues, attempt.state = state.run_id, retry if _is_retried(attempt) else state
            return attempt, lock
    return None


def _retire_older(finished: Attempt) -> None:
    """Resumed later, an older attempt at the same run would publish its stale answers as the latest."""
    new = finished.state
    for attempt in attempts(finished.store):
        same = (attempt.state.fingerprint, attempt.state.judge) == (new.fingerprint, new.judge)
        if same and attempt.state.started_at < new.started_at:
            discard(attempt)
