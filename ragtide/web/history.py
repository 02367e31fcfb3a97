"""The pages of runs, comparisons and trends."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ragtide.history.store import rows
from ragtide.metrics.stats.estimates import ALL
from ragtide.report.page import report_page, trend_charts
from ragtide.report.run_list import list_runs
from ragtide.report.summary import summarize
from ragtide.report.sweep_page import sweep_page
from ragtide.report.sweep_summary import summarize_sweep
from ragtide.report.trend import trend
from ragtide.web.responses import page
from ragtide.web.site import Site

_PAGE, _POINTS = 200, 200
_SUITES = """
select suite from runs where trigger not in ('calibrate', 'sweep')
group by suite order by max(started_at) desc
"""
_SLICES = """
select distinct slice from estimates semi join (from runs where suite = $1) using (run_id)
order by slice != 'all', slice
"""


def routes(site: Site) -> APIRouter:
    store = site.store
    router = APIRouter()

    @router.get("/")
    def runs(suite: str = "", skip: int = 0) -> HTMLResponse:
        found = list_runs(store)
        own = [run for run in found if suite in ("", run["suite"])]
        return page(
            "runs.html",
            store=store.root,
            suite=suite,
            suites=sorted({run["suite"] for run in found}),
            runs=own[skip : skip + _PAGE],
            older=skip + _PAGE if skip + _PAGE < len(own) else None,
        )

    @router.get("/runs/{run}")
    def report(run: str) -> HTMLResponse:
        if store.is_sweep(run_id := store.find_run(run, sweeps_too=True)):
            return HTMLResponse(sweep_page(summarize_sweep(store, run_id), served=True))
        return HTMLResponse(report_page(store, summarize(store, run_id), served=True))

    @router.get("/compare")
    def compare(old: str = "", new: str = "") -> HTMLResponse:
        return HTMLResponse(
            report_page(store, summarize(store, store.find_run(new)), store.find_run(old), served=True)
        )

    @router.get("/trends")
    def trends(suite: str = "", slice: str = ALL) -> HTMLResponse:
        with store.connect(["estimates"]) as connection:
            suites = [row["suite"] for row in rows(connection, _SUITES)]
            suite = suite or next(iter(suites), "")
            slices = [row["slice"] for row in rows(connection, _SLICES, suite)]
        slice = slice if slice in slices else ALL
        charts = trend_charts(trend(store, None, suite, slice, _POINTS), link=True, fewest=1)
        return page("trends.html", suite=suite, suites=suites, slice=slice, slices=slices, trends=charts)

    return router
