"""The pages on which an evaluation or a rescoring is set up, priced and started."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlencode

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from ragtide.errors import BadInput, RagtideError
from ragtide.history.jobs import JobState, tidy
from ragtide.history.library import read_library
from ragtide.language.translation import tr
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.registry import METRICS, MetricContext, find_metric
from ragtide.report.glossary import explain_metric
from ragtide.suite.settings import ChatModel, JudgeSettings
from ragtide.web import jobs, uploads
from ragtide.web.basis import Basis, Choices, basis_of, chosen
from ragtide.web.choices import EMBEDDED, NO_MODEL, Mistakes, order_of
from ragtide.web.fields import LONGEST, price_fields
from ragtide.web.following import unfinished
from ragtide.web.forecasts import forecast_of, version_of
from ragtide.web.problems import beside_fields, in_words
from ragtide.web.responses import page
from ragtide.web.servers import known_servers, server_id
from ragtide.web.site import Site


class Start(BaseModel):
    query: str
    version: str | None = None
    """This names the forecast that the page showed."""


class _Metric(NamedTuple):
    name: str
    about: str
    group: str


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/new")

    @router.get("")
    def form(request: Request) -> HTMLResponse:
        return _form(site, _choices(request.url.query))

    @router.get("/check")
    def check(request: Request) -> HTMLResponse:
        choices = _choices(request.url.query)
        try:
            order = order_of(site, choices)
            # The version is taken first, so that it is never newer than the forecast.
            version, forecast = version_of(order), forecast_of(order)
        except RagtideError as error:
            return _form(site, choices, error)
        upload = order.basis.upload
        notices = [text for text in forecast["notices"] if not text.startswith("Columns of ")]
        return page(
            "start.html",
            ["start.js"],
            ["console.css"],
            order=order,
            forecast=forecast,
            version=version,
            notices=[in_words(text, upload and upload.name) for text in notices],
            query=urlencode(choices, doseq=True),
        )

    @router.post("/start")
    def start(sent: Start) -> dict[str, str]:
        choices = _choices(sent.query)
        order = order_of(site, choices)
        if sent.version is not None and sent.version != version_of(order):
            raise BadInput(
                tr("The suite, its dataset or its documents have changed. Reload to see the new cost.")
            )
        state = JobState(suite=order.suite.name, choices=choices, suites=site.suites)
        job = jobs.start(site.store, state)
        tidy(site.store)
        return {"address": f"/jobs/{job.id}"}

    return router


def _choices(query: str) -> dict[str, list[str]]:
    return {name: values for name, values in parse_qs(query, True).items() if name != "lang"}


def _form(site: Site, choices: dict[str, list[str]], error: RagtideError | None = None) -> HTMLResponse:
    if "rescore" not in choices:
        choices = {"suite": list(site.suites)[:1]} | choices
    try:
        basis = basis_of(site, choices)
    except BadInput as own:
        if "rescore" in choices:
            raise
        basis, error = None, own
    upload = basis.upload if basis else None
    mistakes = error.by_field if isinstance(error, Mistakes) else beside_fields(str(error or ""))
    return page(
        "new.html",
        ["new.js"],
        ["console.css"],
        status=400 if error else 200,
        basis=basis,
        given=list(choices),
        suites=list(site.suites),
        value=lambda name, own="": chosen(choices, name) if name in choices else own,
        mistakes=mistakes,
        problem=in_words(str(error), upload and upload.name) if error and not mistakes else None,
        unfinished=[] if "rescore" in choices else unfinished(site.store),
        most_bytes=uploads.MOST_BYTES,
        longest=LONGEST,
        **(_parts(site, basis, choices) if basis else {}),
    )


def _parts(site: Site, basis: Basis, choices: Choices) -> dict[str, Any]:
    ticked = [name for name in choices.get("metric", basis.suite.metrics) if name]
    return {
        "groups": basis.groups(),
        "ticked": ticked,
        "metrics": list(_metrics(site, basis, ticked)),
        "models": {name: _model(site, basis, name) for name in ["judge", *["generator"] * basis.generates]},
    }


def _metrics(site: Site, basis: Basis, ticked: list[str]) -> Iterator[_Metric]:
    """Yield what can be scored, with the suite's own metrics first."""
    suite, library = basis.suite, read_library(site.store)
    about = {name: str(entry.definition.get("description", "")) for name, entry in library.items()}
    about |= {name: definition.description for name, definition in suite.dimensions.items()}
    depth = suite.retriever.depth if suite.retriever else 5
    built_in = [name.replace("@K", f"@{depth}") for name in METRICS.names()]
    context = MetricContext(JudgeSettings(model="local"))
    for name in dict.fromkeys([*suite.metrics, *about, *built_in, *ticked]):
        if name in about:
            own = tr("A dimension of this suite.") if name in suite.dimensions else tr("From the library.")
            said, group = about[name] or own, "dimensions"
        else:
            said, group = explain_metric(name) or "", "judged" if _is_judged(name, context) else "computed"
        yield _Metric(name, said, "own" if name in suite.metrics else group)


def _is_judged(name: str, context: MetricContext) -> bool:
    try:
        return isinstance(find_metric(name, context), JudgedMetric)
    except BadInput:
        # The local judge refuses the metrics that only a chat model can judge.
        return name in METRICS.names()


def _model(site: Site, basis: Basis, section: str) -> dict[str, Any]:
    """Return a section's server, and each option's title and usual model."""
    own: ChatModel | None = getattr(basis.suite, section)
    is_judge = section == "judge"
    embedded = tr("The local judge, on this machine") if is_judge else tr("Quote the passages, with no model")
    options = {
        NO_MODEL: (tr("No judge") if is_judge else tr("Retrieve only"), ""),
        EMBEDDED[section]: (embedded, ""),
    }
    for name, server in known_servers(site).items():
        usual = own if own and server_id(own) == name else server.settings
        options[name] = server.title, usual.model.partition("/")[2]
    return {"own": server_id(own) if own else NO_MODEL, "options": options, "prices": price_fields(section)}
