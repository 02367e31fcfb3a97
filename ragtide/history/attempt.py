"""An unfinished run: a locked folder under `work/` with its state, journal and draft tables."""

import re
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ragtide.calls.journal import Journal
from ragtide.errors import BadInput, Stopped
from ragtide.files import io_errors
from ragtide.history.staged import StagedTables
from ragtide.history.state import State
from ragtide.history.store import Store
from ragtide.run.resuming import Candidate, Request, decide


class Attempt:
    def __init__(self, store: Store, folder: Path, state: State) -> None:
        self.store, self.folder, self.state = store, folder, state
        self.journal = Journal(folder / "journal.jsonl")
        self.scratch = folder / "scratch"
        """For all that can be made again."""
        self.continues: str | None = None
        """The id of the stopped or inconclusive run whose journal this attempt took over."""
        self.passed_over: str | None = None
        """The sentence that says why an earlier run, which `--resume` would continue, is not continued."""

    def as_candidate(self) -> Candidate:
        return Candidate(
            self.state,
            committed=self.store.is_committed(self.state.run_id),
            has_verdicts=lambda: any(call.stage == "judge" and not call.error for call in self.journal),
        )

    def save(self) -> None:
        draft = self.folder / "state.draft"
        draft.write_text(self.state.model_dump_json(), "utf-8")
        draft.replace(self.folder / "state.json")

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

    @property
    def drafts(self) -> StagedTables:
        """The tables that the run will commit."""
        return StagedTables(self.scratch / "tables", self.state.run_id, "zstd")


@contextmanager
def begin(store: Store, request: Request) -> Iterator[Attempt]:
    """Continue an earlier run where the rules for resuming allow it, else start a new one."""
    store.check_writable()
    attempt, lock = _take_over_or_start(store, request)
    keep = True
    try:
        shutil.rmtree(attempt.scratch, ignore_errors=True)
        attempt.scratch.mkdir()
        attempt.save()
        yield attempt
        keep = attempt.state.failed_calls
        _retire_older(attempt)
    except BadInput:
        keep = any(attempt.journal)
        raise
    except Exception as error:
        # A crash that would come again after the commit must not hold the suite to this run.
        keep = (
            isinstance(error, Stopped)
            or attempt.state.failed_calls
            or not store.is_committed(attempt.state.run_id)
        )
        raise
    finally:
        shutil.rmtree(attempt.scratch, ignore_errors=True)
        if not keep:
            _empty(attempt)
        lock.release()
        if not keep:
            shutil.rmtree(attempt.folder, ignore_errors=True)


@contextmanager
def rehearse(store: Store, request: Request) -> Iterator[Attempt]:
    """An attempt outside the store, for a dry run, with a copy of the journal that it would take over."""
    with tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        attempt = Attempt(store, Path(folder), request.state)
        attempt.scratch.mkdir()
        continuable, attempt.passed_over = _continuable(store, request)
        for earlier in continuable[:1]:
            attempt.state = _continued(earlier, request.state)
            for call in earlier.journal:
                attempt.journal.append(call)
        yield attempt


def attempts(store: Store) -> list[Attempt]:
    """Every attempt that has a folder, newest first."""
    folders = (folder for folder in store.work.glob("*") if re.fullmatch("[0-9a-f]{12}", folder.name))
    found = [Attempt(store, folder, state) for folder in folders if (state := _read_state(store, folder))]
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
    try:
        with locked(attempt) as free:
            return not free
    except OSError:
        # The lock cannot be tried in a read-only store.
        return False


def discard(attempt: Attempt) -> bool:
    """Remove an attempt, unless it is running."""
    with locked(attempt) as free:
        if free:
            _empty(attempt)
    if free:
        shutil.rmtree(attempt.folder, ignore_errors=True)
    return free


def _empty(attempt: Attempt) -> None:
    """The state goes last, so that no text stays behind in a folder that a crash left without an owner."""
    shutil.rmtree(attempt.scratch, ignore_errors=True)
    for file in sorted(attempt.folder.glob("*"), key=lambda file: file.name == "state.json"):
        if file.is_file() and file.name != "lock":
            file.unlink(missing_ok=True)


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
    # It matches no command, so it is never continued. Its verdicts and its spending still count.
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


def _lock(folder: Path, timeout: float) -> FileLock | None:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(timeout)
    except Timeout:
        return None
    return lock


def _take_over_or_start(store: Store, request: Request) -> tuple[Attempt, FileLock]:
    continuable, passed_over = _continuable(store, request)
    for attempt in continuable:
        # The short wait outlasts a `ragtide runs` that is testing the lock.
        if held := _lock(attempt.folder, timeout=0.2):
            # It may have finished, or been deleted, since it was listed.
            if not (attempt.reload() and decide(request, attempt.as_candidate()).continues):
                held.release()
                continue
            attempt.continues, attempt.state = attempt.state.run_id, _continued(attempt, request.state)
            return attempt, held
    attempt = Attempt(store, store.make_work() / request.state.seed, request.state)
    attempt.passed_over = passed_over
    with io_errors(attempt.folder):
        attempt.folder.mkdir()
    lock = FileLock(attempt.folder / "lock", thread_local=False)
    lock.acquire()
    return attempt, lock


def _continuable(store: Store, request: Request) -> tuple[list[Attempt], str | None]:
    """Return the attempts that may be continued, newest first, and what to say if there is none."""
    own = (attempt for attempt in attempts(store) if attempt.state.suite == request.state.suite)
    decided = [(attempt, decide(request, attempt.as_candidate())) for attempt in own]
    if found := [attempt for attempt, rule in decided if rule.continues]:
        return found, None
    if request.resume:
        why = f" Run {decided[0][0].state.run_id} does not fit: {decided[0][1].when}" if decided else ""
        return [], f"There is no run to resume, so this is a new one.{why}"
    for attempt, rule in decided:
        if rule.reason and not is_running(attempt):
            text = f"Run {attempt.state.run_id} is not continued: {rule.reason}. The system is asked afresh."
            return [], text
    return [], None


def _continued(earlier: Attempt, wanted: State) -> State:
    """Return the state under which a command goes on with an earlier run's journal."""
    old = earlier.state
    # After `--resume`, the journal may hold the answers of two versions.
    system = wanted.system if wanted.system == old.system else None
    if earlier.as_candidate().needs_retry:
        return wanted.model_copy(update={"seed": old.seed, "kept_since": old.answers_since, "system": system})
    return old.model_copy(update={"judge": wanted.judge, "gate": wanted.gate, "system": system})


def _retire_older(finished: Attempt) -> None:
    """Resumed later, an older attempt at the same run would publish its stale answers as the latest."""
    new = finished.state
    for attempt in attempts(finished.store):
        same = (attempt.state.fingerprint, attempt.state.judge) == (new.fingerprint, new.judge)
        if same and attempt.state.started_at < new.started_at:
            discard(attempt)
