"""The pages of runs and trends."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ragtide.history.baselines import find_baselines
from ragtide.history.store import rows
from ragtide.language.translation import stored
from ragtide.metrics.stats.estimates import ALL
from ragtide.records import Row
from ragtide.report.glossary import explain_term
from ragtide.report.page import trend_charts
from ragtide.report.run_list import list_runs
from ragtide.report.trend import trend
from ragtide.web.jobs import job_of
from ragtide.web.paging import PAGE, Skip, neighbours
from ragtide.web.responses import page
from ragtide.web.site import Site

_POINTS = 200
_TRIGGERS = {
    "manual": stored("started by hand"),
    "schedule": stored("started by the schedule"),
    "start": stored("started with the service"),
    "sync": stored("started by a sync"),
    "import": stored("imported from Bedrock"),
    "calibrate": stored("a calibration of the judge"),
}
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
    def runs(suite: str = "", skip: Skip = 0, old: str = "", new: str = "") -> HTMLResponse:
        found = list_runs(store)
        own = [run for run in found if suite in ("", run["suite"])]
        shown = own[skip : skip + PAGE]
        judged = {run["suite"] for run in shown if run["verdict"]}
        return page(
            "runs.html",
            ["runs.js"],
            ["lists.css"],
            store=store.root,
            suite=suite,
            suites=sorted({run["suite"] for run in found} | {suite} - {""}, key=str.casefold),
            runs=shown,
            baselines={find_baselines(store, name).baseline for name in judged},
            chosen=_chosen([run for run in own if run["verdict"]], old, new),
            jobs={run["run_id"]: job_of(store, run["run_id"]) for run in shown if "progress" in run},
            meanings=map(explain_term, ("baseline", "trial", "rescoring")),
            triggers=_TRIGGERS,
            pages=neighbours(skip, len(own), suite=suite, old=old, new=new),
        )

    @router.get("/trends")
    def trends(suite: str = "", slice: str = ALL) -> HTMLResponse:
        with store.connect(["estimates"]) as connection:
            suites = [row["suite"] for row in rows(connection, _SUITES)]
            suite = suite if suite in suites else next(iter(suites), "")
            slices = [row["slice"] for row in rows(connection, _SLICES, suite)]
        slice = slice if slice in slices else ALL
        charts = trend_charts(trend(store, None, suite, slice, _POINTS), link=True, fewest=1)
        return page(
            "trends.html",
            ["charts.js"],
            suite=suite,
            suites=suites,
            slice=slice,
            slices=slices,
            trends=charts,
        )

    return router


def _chosen(runs: list[Row], old: str, new: str) -> dict[str, str]:
    """Return the two runs to compare: those asked for, or else the latest and the one before it."""
    if len(runs) < 2:
        return {}
    # The first that fits is taken, so trials and rescorings go last.
    runs = sorted(runs, key=lambda run: bool(run["trial"] or run["rescore_of"]))
    newer = min(runs, key=lambda run: run["run_id"] != new)
    older = min(
        runs,
        key=lambda run: (
            run["run_id"] != old,
            run is newer,
            run["suite"] != newer["suite"],
            run["started_at"] > newer["started_at"],
        ),
    )
    return {"old": older["run_id"], "new": newer["run_id"]}
