"""What a stage is given, and how a run is opened."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

from ragtide.calls.budget import Budget
from ragtide.calls.session import CallSession
from ragtide.calls.user_code import forget_modules
from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.files import hash_of
from ragtide.errors import BadInput
from ragtide.history.attempt import Attempt
from ragtide.history.reuse import earlier_judgments
from ragtide.history.state import State
from ragtide.history.store import Store
from ragtide.history.worker_files import recover
from ragtide.metrics.base import AnyMetric
from ragtide.progress import notice
from ragtide.records import KbState, digest
from ragtide.run.attempts import begin, dry_run_attempt
from ragtide.run.request import RunRequest
from ragtide.run.resuming import Wanted
from ragtide.suite.library import with_library
from ragtide.suite.suite import Suite
from ragtide.suite.validation import cautions, check_settings
from ragtide.systems.folder import FolderIndex
from ragtide.systems.kb_state import folder_of, observe, unchanged_since
from ragtide.systems.own import system_version

ON_OPEN: ContextVar[Callable[[str], None]] = ContextVar("on_open", default=lambda _: None)
"""This is told each run's id before the run makes any call."""


@dataclass(frozen=True)
class RunContext:
    """All that work on a shard needs. A cluster's worker has this much too."""

    suite: Suite
    """The suite includes the dimensions that come from the library."""
    metrics: list[AnyMetric]
    attempt: Attempt
    session: CallSession


@dataclass(frozen=True)
class Run(RunContext):
    """A run in the process that began it."""

    request: RunRequest
    dataset_hash: str
    kb_state: KbState | None
    folder: Folder | None
    indexes: dict[object, FolderIndex] = field(default_factory=dict, kw_only=True)
    """These are the indexes that the run has built, so that a sweep builds each once."""
    _folders: dict[object, Folder | None] = field(default_factory=dict, kw_only=True)

    def with_suite(self, suite: Suite) -> Self:
        """Return the run with other settings of the system, and with the folder that those name."""
        self._folders.setdefault(self.suite.documents_path, self.folder)
        if suite.documents_path not in self._folders:
            self._folders[suite.documents_path] = folder_of(suite, self.attempt.store.work, self.request.dry)
        return replace(self, suite=suite, folder=self._folders[suite.documents_path])

    def public_settings(self) -> dict[str, Any]:
        return self.suite.public_settings() | {
            "dataset": self.request.dataset_name,
            "limit": self.request.limit,
        }

    def stored_settings(self) -> dict[str, Any]:
        """Return the public settings, with the definitions that the run's scores rest on."""
        return self.public_settings() | {
            "library": sorted(self.suite.dimensions.keys() - self.request.suite.dimensions.keys()),
            "rubrics": {metric.name: metric.definition for metric in self.metrics if metric.definition},
        }


def open_session(suite: Suite, attempt: Attempt, only_counts: bool = False) -> CallSession:
    state = attempt.state
    session = CallSession(
        attempt.journal,
        state.run_id,
        Budget(suite.budget, suite.prices),
        state.seed,
        earlier=CallSession.earlier if state.fresh else partial(earlier_judgments, attempt),
        on_notice=attempt.note,
        planned={} if only_counts else None,
    )
    session.count_spending()
    return session


@contextmanager
def open_run(request: RunRequest, metrics: list[AnyMetric] | None = None) -> Iterator[Run]:
    """Check the suite, and begin or continue its run. `metrics` stands in for those that the suite names."""
    if request.limit is not None and request.limit < 1:
        raise BadInput("--limit: expected a whole number from 1 up.")
    suite = with_library(request.suite)
    forget_modules(suite.own_code)
    metrics = metrics or check_settings(suite)
    dataset_hash, store = request.rescore or hash_of(suite.dataset, suite.read), Store(suite.store)
    folder = folder_of(suite, store.work, read_only=request.dry)
    kb_state = observe(suite, folder)
    state = _state(request, suite, dataset_hash, kb_state)
    wanted = Wanted(state, request.resume, cache(partial(unchanged_since, suite)), suite.read.window_moves)
    recover(store)
    with (dry_run_attempt if request.dry else begin)(store, wanted) as attempt:
        ON_OPEN.get()(attempt.state.run_id)
        for caution in cautions(suite, metrics):
            attempt.note(caution)
        if attempt.continues:
            notice(f"Continuing run {attempt.continues}, keeping what it had finished.")
        elif attempt.passed_over:
            notice(attempt.passed_over)
        session = open_session(suite, attempt, only_counts=request.dry)
        yield Run(suite, metrics, attempt, session, request, dataset_hash, kb_state, folder)


def _state(request: RunRequest, suite: Suite, dataset_hash: str, kb_state: KbState | None) -> State:
    settings, trigger = suite.results_settings(), request.trigger
    judges = settings.pop("judge"), [found.pop("judge", None) for found in settings["dimensions"].values()]
    # A sweep continues no run, and no run a sweep. Its calls are keyed by setting, so its grid may change.
    kind = ["sweep"] if trigger.name == "sweep" else []
    state = State(
        suite=suite.name,
        fingerprint=digest(settings, request.limit, dataset_hash, kb_state and kb_state.version, *kind),
        judge=digest(*judges),
        system=system_version(suite),
        gate=digest(
            suite.gate and suite.gate.model_dump(exclude_unset=True), request.trial, request.baseline
        ),
        fresh=request.fresh,
        keyed=trigger.run_id is not None,
        rescore_of=request.rescore,
    )
    state.run_id, state.started_at = trigger.run_id or state.run_id, trigger.ended_at or state.started_at
    return state
