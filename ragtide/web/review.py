"""The pages on which people label a run."""

import threading
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from ragtide.report.audit import audits
from ragtide.review.form import UNDECIDED
from ragtide.review.queue import AUDIT_SIZE, Queue, rater_name, raters_of
from ragtide.web.responses import page
from ragtide.web.site import Site


class Step(BaseModel):
    """What a rater's page sends."""

    metric: str
    rater: str
    size: Annotated[int, Field(ge=1)] | None = None
    skipped: set[str] = set()
    subject: str = ""
    labels: list[str] = []
    comment: Annotated[str, Field(max_length=10_000)] = ""


def routes(site: Site) -> APIRouter:
    store = site.store
    router, opening = APIRouter(prefix="/review"), threading.Lock()
    kept = lru_cache(32)(lambda run, metric: Queue(store, store.find_run(run), metric))

    def opened(run: str, step: Step) -> tuple[Queue, str]:
        # Raters who arrive together must get the same queue, which knows who holds which item.
        with opening:
            return kept(run, step.metric), rater_name(step.rater, raters_of(store))

    @router.get("/{run}")
    def overview(run: str, rater: str = "") -> HTMLResponse:
        run_id = store.find_run(run)
        return page("reviews.html", run_id=run_id, audits=audits(store, run_id), rater=rater, size=AUDIT_SIZE)

    @router.get("/{run}/queue")
    def queue(
        run: str, metric: str, rater: str = "", size: Annotated[int | None, Query(ge=1)] = None
    ) -> HTMLResponse:
        found = Queue(store, store.find_run(run), metric)
        data = {
            "run": found.run_id,
            "metric": metric,
            "size": size,
            "undecided": not found.human and UNDECIDED,
        }
        return page("review.html", ["review.js"], rater=rater, data=data)

    @router.post("/{run}/next")
    def next_item(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        return queue.next(rater, step.size, step.skipped)

    @router.post("/{run}/label")
    def label(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        saved = queue.label(rater, step.subject, step.labels, step.comment)
        return queue.next(rater, step.size, step.skipped) | {"saved": saved}

    @router.post("/{run}/undo")
    def undo(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        label = queue.undo(rater)
        undone = label and {key: label[key] for key in ("label", "comment")}
        return queue.next(rater, step.size, step.skipped, label["subject"] if label else None) | {
            "undone": undone
        }

    return router
