"""Starting, stopping and finding jobs. Each is a process of its own, which outlives the server."""

import secrets
import subprocess
import sys
import threading

from ragtide.errors import BadInput
from ragtide.history.attempt import attempts
from ragtide.history.jobs import Job, JobState, holding_jobs, jobs, read_job
from ragtide.history.store import Store
from ragtide.language.translation import tr

_COMMAND = [sys.executable, "-P", "-m", "ragtide.cli.job"]


def job_of(store: Store, run_id: str) -> str | None:
    """Return the address at which an unfinished run is followed, or None for any other run."""
    if store.is_committed(run_id) or all(attempt.state.run_id != run_id for attempt in attempts(store)):
        return None
    return f"/jobs/{next((job.id for job in jobs(store) if job.state.runs[-1:] == [run_id]), run_id)}"


def find_job(store: Store, job_id: str) -> Job:
    if not (job := read_job(store, job_id)):
        raise BadInput(tr("There is no such job. It may have been deleted, or started by a command."))
    return job


def start(store: Store, state: JobState) -> Job:
    """Start a job. If one with the same choices is running, as after a double click, return that one."""
    with holding_jobs(store):
        for job in jobs(store):
            if job.state.choices == state.choices and job.is_running():
                return job
        job = Job(store.work / "jobs" / secrets.token_hex(6), state)
        job.folder.mkdir()
        _launch(store, job)
    return job


def resume(store: Store, job_id: str, changes: dict[str, object]) -> None:
    """Start a stopped job again, with these changes to its state. Any other job is left as it is."""
    with holding_jobs(store):
        if find_job(store, job_id).is_running():
            return
        job = find_job(store, job_id)
        if not any(map(store.is_committed, job.state.runs[-1:])):
            # A job that opened no run has none of its own to continue, and must not take over another's.
            again = {"resume": bool(job.state.runs), "error": None, "out_of_budget": False}
            job.state = job.state.model_copy(update=changes | again)
            _launch(store, job)


def stop(store: Store, job_id: str) -> None:
    with holding_jobs(store):
        if (job := find_job(store, job_id)).is_running():
            job.stop_file.touch()


def dismiss(store: Store, job_id: str) -> None:
    with holding_jobs(store):
        job = find_job(store, job_id)
        if job.is_running() or any(job_of(store, run) or store.is_committed(run) for run in job.state.runs):
            raise BadInput(tr("This job has a run. Delete the run instead."))
        job.remove()


def _launch(store: Store, job: Job) -> None:
    job.stop_file.unlink(missing_ok=True)
    job.save()
    with job.log.open("wb") as log:
        process = subprocess.Popen(
            [*_COMMAND, str(store.root), str(job.folder)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    # The process closes its output once it holds the job's lock. Until then the job would look stopped.
    if process.stdout:
        with process.stdout:
            process.stdout.read()
    threading.Thread(target=process.wait, daemon=True).start()
