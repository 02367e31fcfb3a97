"""The page that follows an unfinished run. Only a run that a page started can be stopped or resumed."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from ragtide.errors import BadInput
from ragtide.history import jobs as records
from ragtide.history.attempt import Attempt, attempts, is_running
from ragtide.history.jobs import Job
from ragtide.history.store import Store
from ragtide.language.translation import stored, tr
from ragtide.report.terminal import cost_text
from ragtide.web import jobs
from ragtide.web.choices import order_of
from ragtide.web.fields import BUDGET
from ragtide.web.forecasts import can_resume
from ragtide.web.problems import in_words
from ragtide.web.responses import page
from ragtide.web.site import Site
from ragtide.web.spending import Spent, spent_by
from ragtide.web.uploads import find_upload

_STEPS = (
    (stored("Reading the dataset"), ("ingest", "sample", "restore", "follow_documents")),
    (stored("Retrieving passages"), ("retrieve", "find_unchanged")),
    (stored("Generating answers"), ("generate",)),
    (stored("Scoring the answers"), ("judge",)),
    (stored("Comparing with earlier runs"), ("aggregate", "compare", "check_limits")),
    (stored("Storing the run and its report"), ("publish", "publish_sweep")),
)
"""These are the steps that the page shows, each with its stages."""
_STATUS = {
    "starting": stored("Starting up"),
    "running": stored("In progress"),
    "stopping": stored("Stopping"),
    "stopped": stored("Stopped"),
    "failed": stored("Stopped by an error"),
    "finished": stored("Finished"),
}
_IDLE = ("stopped", "failed")


class Resume(BaseModel):
    budget: str = ""


@dataclass(frozen=True)
class Followed:
    """A job, a run that has begun, or both."""

    id: str
    suite: str
    started_at: datetime
    status: str
    run_id: str | None
    job: Job | None
    attempt: Attempt | None

    @property
    def title(self) -> str:
        return tr(_STATUS[self.status])


def unfinished(store: Store) -> list[Followed]:
    """Return the jobs and the commands' runs that are not finished, newest first."""
    begun = {attempt.state.run_id: attempt for attempt in attempts(store) if attempt.state.suite}
    own = [job for job in records.jobs(store) if not job.state.finished]
    found = [_of_job(store, job.id, begun) for job in own]
    found += [_of_run(store, attempt) for attempt in begun.values()]
    by_run = {one.run_id or one.id: one for one in reversed(found) if one}
    listed = (one for one in by_run.values() if one.status != "finished")
    return sorted(listed, key=lambda one: one.started_at, reverse=True)


def routes(site: Site) -> APIRouter:
    store, router = site.store, APIRouter(prefix="/jobs/{name}")

    @router.get("")
    def follow(name: str) -> Response:
        view = _view(store, name)
        if view["report"]:
            return RedirectResponse(view["report"], 303)
        return page("job.html", ["job.js"], ["console.css"], view=view)

    @router.get("/progress")
    def progress(name: str) -> dict[str, Any]:
        return _view(store, name)

    @router.post("/stop")
    def stop(name: str) -> dict[str, Any]:
        jobs.stop(store, name)
        return _view(store, name)

    @router.post("/resume")
    def resume(name: str, sent: Resume) -> dict[str, Any]:
        choices = jobs.find_job(store, name).state.choices
        if sent.budget.strip():
            choices = choices | {BUDGET.key: [sent.budget]}
        # The server may have been given other suites since the job began.
        order = order_of(site, choices)
        if (run := _find(store, name)) and run.job:
            if run.attempt and run.status in _IDLE and not can_resume(order):
                raise BadInput(
                    tr(
                        "The suite, its dataset or its documents have changed, so this run cannot go on. "
                        "Undo the change, or start a new evaluation."
                    )
                )
            jobs.resume(store, name, {"choices": choices, "suites": site.suites})
        return _view(store, name)

    @router.post("/dismiss")
    def dismiss(name: str) -> dict[str, str]:
        jobs.dismiss(store, name)
        return {"address": "/new"}

    return router


def _find(store: Store, name: str) -> Followed | None:
    begun = {attempt.state.run_id: attempt for attempt in attempts(store)}
    return _of_job(store, name, begun) or (_of_run(store, begun[name]) if name in begun else None)


def _of_job(store: Store, job_id: str, begun: dict[str, Attempt]) -> Followed | None:
    if not records.read_job(store, job_id):
        return None
    with records.holding_jobs(store):
        # The state is read again after the lock is tried, or a job that has just ended would lack its error.
        is_alive = (job := records.read_job(store, job_id)) and job.is_running()
        if not (job := records.read_job(store, job_id)):
            return None
    run_id = next(reversed(job.state.runs), None)
    attempt = begun.get(run_id or "")
    if run_id and store.is_committed(run_id):
        status = "finished"
    elif is_alive:
        status = "stopping" if job.stop_file.exists() else "running" if run_id else "starting"
    elif attempt and is_running(attempt):
        # A command or another job has taken the run over.
        return _of_run(store, attempt)
    else:
        status = "failed" if job.state.error else "stopped"
    return Followed(job.id, job.state.suite, job.state.started_at, status, run_id, job, attempt)


def _of_run(store: Store, attempt: Attempt) -> Followed:
    state = attempt.state
    status = "running" if is_running(attempt) else "stopped"
    status = "finished" if store.is_committed(state.run_id) else status
    return Followed(state.run_id, state.suite, state.started_at, status, state.run_id, None, attempt)


def _view(store: Store, name: str) -> dict[str, Any]:
    """Return all that the page shows, in the reader's language."""
    if not (run := _find(store, name)):
        if records.is_id(name) and store.is_committed(name):
            return {"report": f"/runs/{name}"}
        raise BadInput(tr("There is no such job. It may have been deleted, or started by a command."))
    job, spent = run.job, spent_by(run.attempt) if run.attempt else Spent()
    is_idle = run.status in _IDLE
    return {
        "id": run.id,
        "report": f"/runs/{run.run_id}" if run.status == "finished" else None,
        "suite": run.suite,
        "started_at": run.started_at.isoformat(),
        "status": run.status,
        "title": run.title,
        "steps": _steps(run),
        "spending": _spending(spent),
        "error": _error(store, job) if job and run.status == "failed" else None,
        "manage": f"/runs/{run.run_id}/manage" if run.attempt and is_idle else None,
        "shown": {
            "read-only": not job,
            "stop": bool(job) and run.status in ("starting", "running"),
            "resuming": bool(job) and is_idle,
            "raising": bool(job and job.state.out_of_budget),
            "dismiss": bool(job) and is_idle and not run.attempt,
        },
    }


def _error(store: Store, job: Job) -> str:
    if job.state.out_of_budget:
        return tr("The budget is used up. Give a higher one to go on.")
    name = None
    with suppress(BadInput):
        name = find_upload(store, job.state.upload or "").name
    return in_words(job.state.error or "", name)


def _steps(run: Followed) -> list[dict[str, Any]]:
    state = run.attempt and run.attempt.state
    current = next((n for n, (_, stages) in enumerate(_STEPS) if state and state.stage in stages), -1)
    steps = []
    for number, (title, stages) in enumerate(_STEPS):
        counts = [state.progress[name] for name in stages if state and name in state.progress]
        done, total = counts[0] if counts and number <= current else (0, 0)
        steps.append(
            {
                "title": tr(title),
                "state": "done" if number < current else "current" if number == current else "waiting",
                "done": done,
                "total": total,
                "count": tr("{done:,} of {total:,}", done=done, total=total) if total else "",
            }
        )
    return steps


def _spending(spent: Spent) -> list[str]:
    values = spent._asdict() | {"cost": cost_text(spent.cost)}
    lines = [tr("Calls made: {calls:,}. Failed: {failed:,}. Spent so far: {cost}.", **values)]
    if spent.unpriced:
        lines.append(tr("Calls whose cost is unknown, and is not counted: {unpriced:,}.", **values))
    return lines
