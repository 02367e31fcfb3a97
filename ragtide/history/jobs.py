"""Jobs, which are runs that a page started, and the datasets uploaded for them. Both are under `work/`."""

import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field

from ragtide.files import replace_file
from ragtide.history.attempt import attempts, try_lock
from ragtide.history.store import Store

_ABANDONED = 86_400
"""A job or an upload that no run needs is removed after this many seconds."""


class JobState(BaseModel):
    suite: str
    choices: dict[str, list[str]]
    """This is the form as it was sent. The settings made from it may hold secrets, so they are not kept."""
    suites: dict[str, Path]
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    resume: bool = False
    runs: list[str] = []
    """These are the ids of the runs that it has opened. The last is the present one."""
    error: str | None = None
    out_of_budget: bool = False
    finished: bool = False

    @property
    def upload(self) -> str | None:
        return next(iter(self.choices.get("upload", [])), None)


@dataclass
class Job:
    folder: Path
    state: JobState

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def stop_file(self) -> Path:
        """The job's process interrupts itself when this file appears, so no other can be hit by mistake."""
        return self.folder / "stop"

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def save(self) -> None:
        replace_file(self.folder / "job.json", self.state.model_dump_json().encode())

    def is_running(self) -> bool:
        """Return whether its process holds its lock. Ask this only inside `holding_jobs`."""
        if lock := try_lock(self.folder, timeout=0):
            lock.release()
        return lock is None

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def is_id(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{12}", name))


def read_job(store: Store, job_id: str) -> Job | None:
    folder = store.work / "jobs" / job_id
    with suppress(OSError, ValueError):
        if is_id(job_id):
            return Job(folder, JobState.model_validate_json((folder / "job.json").read_bytes()))
    return None


def jobs(store: Store) -> list[Job]:
    """Return every job, newest first."""
    found = filter(None, (read_job(store, folder.name) for folder in store.work.glob("jobs/*")))
    return sorted(found, key=lambda job: job.state.started_at, reverse=True)


@contextmanager
def holding_jobs(store: Store) -> Iterator[None]:
    """Keep others from starting, testing or removing a job meanwhile."""
    with FileLock(store.make_work() / "jobs" / "lock"):
        yield


def upload_folder(store: Store, upload: str) -> Path:
    return store.work / "uploads" / upload


def tidy(store: Store, deleted: Collection[str] = ()) -> None:
    """Remove the jobs and uploads of deleted runs, and those that were abandoned."""
    if not any((store.work / part).is_dir() for part in ("jobs", "uploads")):
        return
    with holding_jobs(store):
        # In this order, a run that is committed meanwhile is in at least one of the lists.
        known = {attempt.state.run_id for attempt in attempts(store)}
        known |= {Path(name).stem for name in store.tables.names("runs")}
        needed, released = set(), set()
        for job in jobs(store):
            runs = set(job.state.runs)
            # A finished job is kept only to tie its upload to its run.
            has_use = runs & known and (job.state.upload or not job.state.finished)
            is_deleted = not runs & known and not runs.isdisjoint(deleted)
            if (is_deleted or (not has_use and _is_old(job.folder / "job.json"))) and not job.is_running():
                job.remove()
                released.add(job.state.upload)
            else:
                needed.add(job.state.upload)
        for folder in store.work.glob("uploads/*"):
            if folder.name not in needed and (folder.name in released or _is_old(folder)):
                shutil.rmtree(folder, ignore_errors=True)


def _is_old(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime > _ABANDONED
    return False
