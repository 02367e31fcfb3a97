"""Repairing a suite's questions: the estimate, the proposal, and a person's choice among its repairs."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from ragtide.errors import BadInput, RagtideError
from ragtide.language.translation import retranslate, stored, tr
from ragtide.questions.proposals import Kept, Proposals
from ragtide.questions.repairs import Proposal
from ragtide.records import Row, digest
from ragtide.run.question_set import present_version
from ragtide.suite.suite import Suite
from ragtide.web.differences import differences
from ragtide.web.responses import page
from ragtide.web.site import Site

_KINDS = {
    "rewrite": {
        "name": stored("New answers for stale questions"),
        "means": stored(
            "A model wrote these from the edited documents. Accept one only if the edit is right."
        ),
    },
    "move": {
        "name": stored("Sources that moved"),
        "means": stored("The question stays the same, and names the document that has its answer now."),
    },
    "add": {
        "name": stored("Questions for new documents"),
        "means": stored("A model wrote these. Accept those that a real user might ask."),
    },
    "drop": {
        "name": stored("Lost questions"),
        "means": stored(
            "Dropping a lost question hides a regression: the system can no longer answer it, and no run "
            "will show that. Drop it only if the knowledge was removed on purpose."
        ),
    },
}
_ADVICE = re.compile(r"(?<=\.) [^.]*--[a-z].*")
"""A note may end in advice on the command's options, which a page does not have."""


class Change(BaseModel):
    suite: str
    version: str
    """This names the estimate or the proposal that the page showed."""
    ids: list[str] = []


class Repairing:
    """One suite's proposal, which a thread makes so that no request has to wait for the model."""

    def __init__(self, site: Site, name: str) -> None:
        self._site, self._name, self._proposals = site, name, Proposals(site.store, name)
        self._lock, self._failure = threading.Lock(), ""
        self.is_working = False

    def shown(self) -> Row:
        """Return what the page shows at the present step."""
        if self.is_working:
            return {"step": "working", "version": "", "failure": ""}
        suite, kept = self._site.suite(self._name), self._proposals.read()
        # Taken first, so that it is never newer than the estimate.
        version = _estimate_version(suite)
        if kept.proposal and _is_current(kept.proposal, suite):
            step, proposal, version = "choice", kept.proposal, _version(kept.proposal)
        else:
            step, proposal = "estimate", _propose(suite, dry=True)
        return {
            "step": step,
            "version": version,
            "proposal": proposal,
            "of": {kind: [one for one in proposal.repairs if one.kind == kind] for kind in _KINDS},
            "notes": [retranslate(_ADVICE.sub("", note)) for note in proposal.notes],
            "rejected": kept.rejected,
            "outdated": kept.proposal and step == "estimate",
            "failure": retranslate(_ADVICE.sub("", self._failure)),
        }

    def start(self, version: str) -> None:
        suite = self._site.suite(self._name)
        with self._lock:
            proposal = self._proposals.read().proposal
            if self.is_working or (proposal and _is_current(proposal, suite)):
                return
            if version != _estimate_version(suite):
                raise BadInput(
                    tr("The suite, its dataset or its documents have changed. Reload to see the new cost.")
                )
            self.is_working, self._failure = True, ""
        threading.Thread(target=self._work, args=[suite], daemon=True).start()

    def choose(self, change: Change, accept: bool) -> None:
        with self._changing(change) as (kept, _):
            kept.rejected = kept.rejected - {*change.ids} if accept else kept.rejected | {*change.ids}

    def discard(self, change: Change) -> None:
        with self._changing(change) as (kept, _):
            kept.proposal = None

    def apply(self, change: Change) -> None:
        """Make the repairs with these ids, and count all the others as rejected."""
        from ragtide.tasks.apply_repairs import apply_repairs

        with self._changing(change) as (kept, proposal):
            if not _is_current(proposal, suite := self._site.suite(self._name)):
                raise BadInput(
                    tr(
                        "The dataset or the documents have changed, so nothing was written. Reload to have "
                        "the repairs proposed again."
                    )
                )
            kept.copies = apply_repairs(suite, proposal, change.ids)
            kept.rejected = (kept.rejected | {one.id for one in proposal.repairs}) - {*change.ids}
            kept.proposal = None

    @contextmanager
    def _changing(self, change: Change) -> Iterator[tuple[Kept, Proposal]]:
        with self._lock:
            kept = self._proposals.read()
            if not kept.proposal or change.version != _version(kept.proposal):
                raise BadInput(tr("This proposal has been used or replaced. Reload the page."))
            if {*change.ids} - {one.id for one in kept.proposal.repairs}:
                raise BadInput(tr("This repair was not proposed. Reload the page."))
            yield kept, kept.proposal
            self._proposals.write(kept)

    def _work(self, suite: Suite) -> None:
        try:
            proposal = _propose(suite, dry=False)
            with self._lock:
                self._proposals.write(Kept(proposal=proposal, rejected=self._proposals.read().rejected))
        except RagtideError as error:
            self._failure = str(error)
        except Exception:
            self._failure = stored("The repairs could not be proposed. The server's terminal says why.")
            raise
        finally:
            self.is_working = False


def _propose(suite: Suite, dry: bool) -> Proposal:
    # The models' libraries are slow to load, and most visits need none.
    from ragtide.tasks.propose_repairs import propose_repairs

    return propose_repairs(suite, drop_gone="offer", dry=dry)


def _is_current(proposal: Proposal, suite: Suite) -> bool:
    return (proposal.dataset_hash, proposal.documents_version) == present_version(suite)


def _version(proposal: Proposal) -> str:
    return digest(proposal.dataset_hash, proposal.documents_version, [one.id for one in proposal.repairs])


def _estimate_version(suite: Suite) -> str:
    """Return a hash of what the cost depends on."""
    models = [getattr(section, "model", None) for section in (suite.generator, suite.judge)]
    return digest(*present_version(suite), models, str(suite.prices))


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/questions")
    known = {name: Repairing(site, name) for name in site.suites}

    def of(name: str) -> Repairing:
        if name not in known:
            raise BadInput(tr('No suite called "{name}" was given to `ragtide ui`.', name=name))
        return known[name]

    @router.get("/repairs")
    def repairs(suite: str) -> HTMLResponse:
        shown = of(suite).shown()
        shown.update(suite=suite, kinds=_KINDS, differences=differences)
        return page("repairs.html", ["repairs.js"], ["lists.css"], **shown)

    @router.get("/working")
    def working(suite: str) -> bool:
        return of(suite).is_working

    @router.post("/propose")
    def propose(change: Change) -> Row:
        of(change.suite).start(change.version)
        return {}

    @router.post("/accept")
    def accept(change: Change) -> Row:
        of(change.suite).choose(change, accept=True)
        return {}

    @router.post("/reject")
    def reject(change: Change) -> Row:
        of(change.suite).choose(change, accept=False)
        return {}

    @router.post("/discard")
    def discard(change: Change) -> Row:
        of(change.suite).discard(change)
        return {}

    @router.post("/apply")
    def apply(change: Change) -> Row:
        of(change.suite).apply(change)
        return {}

    return router
