"""The pages on which people label a run."""

import threading
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from ragtide.report.audit import audits
from ragtide.review.form import UNDECIDED
from ragtide.review.queue import AUDIT_SIZE, Queue, latest_rows, rater_name, raters_of
from ragtide.review.results import comments, differences
from ragtide.web.responses import page
from ragtide.web.site import Site

Size = Annotated[int | None, Query(ge=1)]


class Step(BaseModel):
    """What a rater's page sends."""

    metric: str
    rater: str
    size: Annotated[int, Field(ge=1)] | None = None
    skipped_first: bool = False
    subject: str = ""
    labels: list[str] = []
    comment: Annotated[str, Field(max_length=10_000)] = ""


def routes(site: Site) -> APIRouter:
    store = site.store
    router, opening = APIRouter(prefix="/review"), threading.Lock()
    kept = lru_cache(32)(lambda run, metric: Queue(store, store.find_run(run), metric))

    def queue_of(run_id: str, metric: str) -> Queue:
        # Raters who arrive together must get the same queue, which knows who holds which item.
        with opening:
            return kept(run_id, metric)

    def opened(run_id: str, step: Step) -> tuple[Queue, str]:
        return queue_of(run_id, step.metric), rater_name(step.rater, raters_of(store))

    @router.get("/{run}")
    def overview(run: str, rater: str = "", metric: str = "", size: Size = None) -> HTMLResponse:
        run_id = store.find_run(run)
        found, begun = audits(store, run_id), {row["metric"] for row in latest_rows(store)}
        queues = {name: queue_of(run_id, name) for name in found if name in begun}
        return page(
            "reviews.html",
            styles=["review.css"],
            run_id=run_id,
            audits=found,
            differences={name: differences(queue) for name, queue in queues.items()},
            comments={name: comments(queue) for name, queue in queues.items()},
            rater=rater,
            sizes=dict.fromkeys(found, AUDIT_SIZE) | ({metric: size} if size else {}),
        )

    @router.get("/{run}/queue")
    def queue(
        run: str, metric: str, rater: str = "", size: Size = None, skipped: bool = False
    ) -> HTMLResponse:
        """The address alone says who is labelling, so that tabs, reloads and Back cannot mix raters up."""
        found = queue_of(store.find_run(run), metric)
        data = {
            "run": found.run_id,
            "metric": metric,
            "rater": rater.strip() and rater_name(rater, raters_of(store)),
            "size": size,
            "skipped_first": skipped,
            "undecided": not found.human and UNDECIDED,
        }
        chosen = {"metric": metric} | ({"size": size} if size else {})
        if not data["rater"]:
            return page("review_name.html", ["review_name.js"], ["review.css"], data=data, chosen=chosen)
        return page("review.html", ["review.js"], ["review.css"], data=data, chosen=chosen)

    @router.post("/{run}/next")
    def next_item(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        return queue.next(rater, step.size, step.skipped_first)

    @router.post("/{run}/label")
    def label(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        queue.label(rater, step.subject, step.labels, step.comment)
        return queue.next(rater, step.size, step.skipped_first)

    @router.post("/{run}/skip")
    def skip(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        queue.skip(rater, step.subject, step.comment)
        return queue.next(rater, step.size, step.skipped_first)

    @router.post("/{run}/undo")
    def undo(run: str, step: Step) -> dict[str, Any]:
        queue, rater = opened(run, step)
        queue.undo(rater, step.subject)
        return queue.next(rater, step.size, wanted=step.subject)

    return router
