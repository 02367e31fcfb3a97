"""The page of a suite's questions, each with its state against the documents."""

from collections import Counter

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ragtide.errors import BadInput
from ragtide.language.translation import stored
from ragtide.questions.proposals import Proposals
from ragtide.records import Row
from ragtide.run.question_set import checked_questions, present_version
from ragtide.web.differences import differences
from ragtide.web.paging import PAGE, Skip, neighbours
from ragtide.web.responses import page
from ragtide.web.site import Site

_STATES = {
    "changed": {
        "name": stored("stale"),
        "means": stored("The words that gave the answer were edited, so the reference answer may be wrong."),
    },
    "gone": {
        "name": stored("lost"),
        "means": stored("No document has the answer any more. This counts against the system."),
    },
    "moved": {
        "name": stored("moved"),
        "means": stored("The answer is now in another document, and is scored against that one."),
    },
    "intact": {"name": stored("intact"), "means": stored("The answer is still in its document.")},
    "unknown": {"name": stored("not checked"), "means": stored("There is nothing to check the question by.")},
}


def routes(site: Site) -> APIRouter:
    router = APIRouter()
    known: dict[str, tuple[object, list[Row]]] = {}

    def checked(name: str) -> list[Row]:
        """Return the questions. A check reads every document, so it is kept while its inputs stay."""
        suite = site.suite(name)
        inputs = (suite, present_version(suite), sorted(site.store.tables.names("runs")))
        if name not in known or known[name][0] != inputs:
            with checked_questions(suite) as found:
                known[name] = inputs, found.as_json()
        return known[name][1]

    @router.get("/questions")
    def questions(suite: str = "", state: str = "", skip: Skip = 0, repaired: bool = False) -> HTMLResponse:
        suites = sorted(site.suites, key=str.casefold)
        suite, state = suite or next(iter(suites), ""), state if state in _STATES else ""
        try:
            found, problem = checked(suite) if suite else [], None
        except BadInput as error:
            if suite not in suites:
                raise
            # The page keeps its selector, since another suite may be sound.
            found, problem = [], str(error)
        wanted = [state] if state else ["changed", "gone"]
        listed = [one for own in wanted for one in found if one["state"] == own]
        return page(
            "questions.html",
            styles=["lists.css"],
            suite=suite,
            suites=suites,
            state=state,
            states=_STATES,
            problem=problem,
            counts=Counter(one["state"] for one in found),
            listed=listed[skip : skip + PAGE],
            pages=neighbours(skip, len(listed), suite=suite, state=state),
            copies=Proposals(site.store, suite).read().copies if repaired else [],
            differences=differences,
        )

    return router
