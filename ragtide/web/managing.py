"""The page on which a run is made the baseline, rescored or deleted, and its suite downloaded."""

from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from ragtide.errors import BadInput
from ragtide.history import deleting
from ragtide.history.attempt import attempts, is_running
from ragtide.history.baselines import find_baselines, pin
from ragtide.history.damage import rereading
from ragtide.history.originals import original_of
from ragtide.history.store import Store, rows
from ragtide.language.translation import tr
from ragtide.web.jobs import job_of
from ragtide.web.responses import page
from ragtide.web.site import Site
from ragtide.web.suite_file import suite_text


class Confirmed(BaseModel):
    runs: set[str]
    """These are the runs that the page said would go."""


def routes(site: Site) -> APIRouter:
    store, router = site.store, APIRouter(prefix="/runs/{name}")

    @router.get("/manage")
    def manage(name: str) -> HTMLResponse:
        run_id = name if job_of(store, name) else store.find_run(name, sweeps_too=True)
        with store.connect(["runs"], damaged_too=True) as connection:
            run = next(iter(rows(connection, "from runs where run_id = $1", run_id)), None)
        return page(
            "manage.html",
            ["manage.js"],
            ["console.css"],
            run_id=run_id,
            run=run,
            address=job_of(store, run_id) or f"/runs/{run_id}",
            is_baseline=run and find_baselines(store, run["suite"]).baseline == (run["rescore_of"] or run_id),
            has_suite=run and (run["suite"] in site.suites or not run["suite_file"]),
        )

    @router.post("/baseline")
    def baseline(name: str) -> dict[str, str]:
        return {"suite": pin(store, store.find_run(name))}

    @router.get("/suite.toml")
    def download(name: str) -> Response:
        run, gate = original_of(store, store.find_run(name)), None
        with suppress(BadInput):
            gate = site.suite(run["suite"]).gate
        headers = {"Content-Disposition": f'attachment; filename="suite-{run["run_id"]}.toml"'}
        return Response(suite_text(run, gate), media_type="application/toml", headers=headers)

    @router.get("/delete")
    def confirm(name: str) -> HTMLResponse:
        return page("delete.html", ["manage.js"], ["console.css"], run_id=name, plan=_plan(store, name))

    @router.post("/delete")
    def delete(name: str, confirmed: Confirmed) -> dict[str, list[str]]:
        plan = _plan(store, name)
        if {run["run_id"] for run in plan.runs} != confirmed.runs:
            raise BadInput(tr("What would go has changed since this page was opened. Reload it."))
        deleting.delete(store, plan.runs)
        return {"deleted": sorted(confirmed.runs)}

    return router


def _plan(store: Store, name: str) -> deleting.Plan:
    if any(attempt.state.run_id == name and is_running(attempt) for attempt in attempts(store)):
        raise BadInput(tr("This run is in progress. Stop it before you delete it."))
    return rereading(lambda: deleting.plan(store, [name], None))
