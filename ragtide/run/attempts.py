"""Beginning a run, or taking over the journal of an earlier one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ragtide.errors import BadInput, Stopped
from ragtide.files import io_errors
from ragtide.history.attempt import Attempt, attempts, discard, is_running, try_lock
from ragtide.history.state import State
from ragtide.history.store import Store
from ragtide.language.translation import stored
from ragtide.run.resuming import Candidate, Wanted, decide


@contextmanager
def begin(store: Store, wanted: Wanted) -> Iterator[Attempt]:
    """Continue an earlier run where the rules for resuming allow it, else start a new one."""
    store.check_writable()
    attempt, lock = _take_over_or_start(store, wanted)
    with _working_on(attempt, lock):
        yield attempt


@contextmanager
def reopen(attempt: Attempt) -> Iterator[bool]:
    """Take up a stopped run to finish it late. Yield False if another command has taken or finished it."""
    lock = try_lock(attempt.folder, timeout=0.2)
    if lock and attempt.reload() and not attempt.store.is_committed(attempt.state.run_id):
        attempt.continues, attempt.is_late = attempt.state.run_id, True
        with _working_on(attempt, lock):
            yield True
        return
    if lock:
        lock.release()
    yield False


@contextmanager
def _working_on(attempt: Attempt, lock: FileLock) -> Iterator[None]:
    """Hold the attempt, and remove it at the end unless a later run has a use for its journal."""
    store, keep = attempt.store, True
    try:
        shutil.rmtree(attempt.scratch, ignore_errors=True)
        attempt.scratch.mkdir()
        attempt.save()
        yield
        keep = attempt.state.failed_calls
        shutil.rmtree(attempt.measured, ignore_errors=True)
        _retire_older(attempt)
    except BadInput:
        keep = any(attempt.journal)
        raise
    except Exception as error:
        # A crash that would recur after the commit must not make every later command resume this run.
        keep = (
            isinstance(error, Stopped)
            or attempt.state.failed_calls
            or not store.is_committed(attempt.state.run_id)
        )
        raise
    finally:
        keep = keep or bool(attempt.batches)
        shutil.rmtree(attempt.scratch, ignore_errors=True)
        if not keep:
            attempt.empty()
        lock.release()
        if not keep:
            shutil.rmtree(attempt.folder, ignore_errors=True)


@contextmanager
def dry_run_attempt(store: Store, wanted: Wanted) -> Iterator[Attempt]:
    """Yield a dry run's attempt, outside the store, with a copy of the journal that it would take over."""
    with tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        attempt = Attempt(store, Path(folder), wanted.state)
        attempt.scratch.mkdir()
        continuable, attempt.passed_over = _continuable(store, wanted)
        for earlier in continuable[:1]:
            attempt.state = _continued(earlier, wanted.state)
            for call in earlier.journal:
                attempt.journal.append(call)
        yield attempt


def _take_over_or_start(store: Store, wanted: Wanted) -> tuple[Attempt, FileLock]:
    continuable, passed_over = _continuable(store, wanted)
    for attempt in continuable:
        # The short wait outlasts a `ragtide runs` that is testing the lock.
        if held := try_lock(attempt.folder, timeout=0.2):
            # It may have finished, or been deleted, since it was listed.
            if not (attempt.reload() and decide(wanted, _candidate(attempt)).continues):
                held.release()
                continue
            attempt.continues, attempt.state = attempt.state.run_id, _continued(attempt, wanted.state)
            return attempt, held
    attempt = Attempt(store, store.make_work() / wanted.state.seed, wanted.state)
    attempt.passed_over = passed_over
    with io_errors(attempt.folder):
        attempt.folder.mkdir()
    lock = FileLock(attempt.folder / "lock", thread_local=False)
    lock.acquire()
    return attempt, lock


def _continuable(store: Store, wanted: Wanted) -> tuple[list[Attempt], str | None]:
    """Return the attempts that may be continued, newest first, and what to say if there is none."""
    own = (attempt for attempt in attempts(store) if attempt.state.suite == wanted.state.suite)
    decided = [(attempt, decide(wanted, _candidate(attempt))) for attempt in own]
    if found := [attempt for attempt, rule in decided if rule.continues]:
        return found, None
    if wanted.resume:
        why = f" Run {decided[0][0].state.run_id} does not fit: {decided[0][1].when}" if decided else ""
        return [], f"There is no run to resume, so this is a new one.{why}"
    for attempt, rule in decided:
        if rule.reason and not is_running(attempt):
            return [], stored(
                "Run {run} is not continued: {why}. The system is asked afresh.",
                run=attempt.state.run_id,
                why=rule.reason,
            )
    return [], None


def _continued(earlier: Attempt, new: State) -> State:
    """Return the state under which a command goes on with an earlier run's journal."""
    old = earlier.state
    # After `--resume`, the journal may hold the answers of two versions.
    system = new.system if new.system == old.system else None
    if _candidate(earlier).needs_retry:
        return new.model_copy(update={"seed": old.seed, "kept_since": old.answers_since, "system": system})
    return old.model_copy(update={"judge": new.judge, "gate": new.gate, "system": system})


def _retire_older(finished: Attempt) -> None:
    """Discard older attempts at the same run, which would publish stale answers as latest if resumed."""
    new = finished.state
    for attempt in attempts(finished.store):
        same = (attempt.state.fingerprint, attempt.state.judge) == (new.fingerprint, new.judge)
        if same and attempt.state.started_at < new.started_at:
            discard(attempt)


def _candidate(attempt: Attempt) -> Candidate:
    return Candidate(
        attempt.state,
        committed=attempt.store.is_committed(attempt.state.run_id),
        has_judgments=lambda: (
            bool(attempt.batches) or any(call.stage == "judge" and not call.error for call in attempt.journal)
        ),
    )
