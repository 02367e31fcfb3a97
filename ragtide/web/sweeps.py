"""The list of sweeps."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ragtide.report.sweep_summary import list_sweeps
from ragtide.web.paging import PAGE, Skip, neighbours
from ragtide.web.responses import page
from ragtide.web.site import Site


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/sweeps")
    def sweeps(skip: Skip = 0) -> HTMLResponse:
        found = list_sweeps(site.store, skip, PAGE + 1)
        pages = neighbours(skip, skip + len(found))
        return page("sweeps.html", styles=["lists.css"], sweeps=found[:PAGE], pages=pages)

    return router
