"""The report of a run or of two compared, and the items of a run too large to list at once."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from ragtide.report.listing import Wanted, matching
from ragtide.report.page import report_page
from ragtide.report.summary import summarize
from ragtide.report.sweep_page import sweep_page
from ragtide.report.sweep_summary import summarize_sweep
from ragtide.web.site import Site


def routes(site: Site) -> APIRouter:
    store = site.store
    router = APIRouter()

    def shown(run_id: str, old_id: str | None = None) -> HTMLResponse:
        run = summarize(store, run_id)
        return HTMLResponse(report_page(store, run, old_id, served=True))

    @router.get("/runs/{run}")
    def report(run: str) -> HTMLResponse:
        if store.is_sweep(run_id := store.find_run(run, sweeps_too=True)):
            return HTMLResponse(sweep_page(summarize_sweep(store, run_id), served=True))
        return shown(run_id)

    @router.get("/compare")
    def compare(old: str = "", new: str = "") -> HTMLResponse:
        return shown(store.find_run(new), store.find_run(old))

    @router.get("/runs/{run}/items")
    def items(run: str, wanted: Annotated[Wanted, Query()]) -> Response:
        old_id = store.find_run(wanted.old) if wanted.old else None
        found = matching(store, store.find_run(run), old_id, wanted)
        return Response(str(found.data), media_type="application/json")

    return router
