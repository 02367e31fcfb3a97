"""What every stage is given, and the decorator that makes a stage a Prefect task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from time import perf_counter
from typing import Concatenate, ParamSpec, TypeVar
from uuid import UUID

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from ragtide.errors import BadInput
from ragtide.files import Place, file_hash
from ragtide.history.attempt import Attempt, State, begin, rehearse
from ragtide.history.store import Store
from ragtide.library import with_library
from ragtide.metrics.metric import AnyMetric
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.suite.loading import is_suite_file
from ragtide.suite.suite import Suite
from ragtide.tasks.budget import Budget
from ragtide.tasks.check import cautions, check_settings
from ragtide.tasks.knowledge import folder_of, observe

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Occasion:
    """Why a run takes place."""

    trigger: str = "manual"
    run_id: str | None = None
    kb_version: str | None = None
    """As announced. Otherwise it is what can be seen of the knowledge base."""
    trial: bool = False
    """It departs from the suite as written, and so never becomes a baseline by itself."""
    ended_at: datetime | None = None
    """Of an imported run, which finished long before it is published."""
    overtaken: Callable[[], bool] = bool
    """Whether another sync has been announced since."""


class Run:
    """Not a dataclass, which Prefect would walk and copy on every task call."""

    attempt: Attempt
    budget: Budget

    def __init__(
        self,
        path: Place,
        suite: Suite,
        limit: int | None,
        occasion: Occasion,
        metrics: list[AnyMetric] | None,
    ) -> None:
        self.file = path.resolve() if is_suite_file(path) else None
        self.suite, self.limit, self.occasion = with_library(suite), limit, occasion
        self.from_library = sorted(self.suite.dimensions.keys() - suite.dimensions.keys())
        self.metrics = metrics or check_settings(self.suite)
        self.dataset_hash = file_hash(suite.dataset)
        self.folder, self.kb_state = folder_of(suite), observe(suite)
        self.seen_sources = False
        self.documents: dict[str, str] = {}
        """Each document's hash by its source, once they are read."""

    def session(self, conversation_id: str, restarts: int = 0) -> str:
        """New for each run, so that a service with a memory does not recall the last one."""
        return str(UUID(digest(self.attempt.state.seed, conversation_id, restarts)[:32]))

    def note(self, text: str | None) -> None:
        """Keep a notice with the run. Its summary shows it."""
        if text and text not in self.attempt.state.notices:
            self.attempt.state.notices.append(text)
            self.attempt.save()


@contextmanager
def open_run(
    path: Place,
    suite: Suite,
    limit: int | None,
    fresh: bool,
    occasion: Occasion,
    *,
    dry: bool = False,
    metrics: list[AnyMetric] | None = None,
) -> Iterator[Run]:
    """`path` is the file that the suite came from. A dry run leaves no trace in the store."""
    if limit is not None and limit < 1:
        raise BadInput("--limit: expected a whole number from 1 up.")
    run = Run(path, suite, limit, occasion, metrics)
    settings = run.suite.results_settings()
    judge = digest(
        settings.pop("judge"), [found.pop("judge", None) for found in settings["dimensions"].values()]
    )
    fingerprint = digest(settings, limit, run.dataset_hash, run.kb_state and run.kb_state.version)
    state = State(suite=suite.name, fingerprint=fingerprint, judge=judge, fresh=fresh)
    if occasion.run_id:
        state.run_id, state.keyed = occasion.run_id, True
    state.started_at = occasion.ended_at or state.started_at
    with (rehearse if dry else begin)(Store(suite.store), state) as attempt:
        run.attempt, run.budget = attempt, Budget(run.suite, attempt)
        for caution in cautions(run.suite, run.metrics):
            run.note(caution)
        if earlier := attempt.continues:
            text = (
                f"Resumed run {earlier}, keeping what it had finished."
                if earlier == attempt.state.run_id
                else f"Retried only the failures of run {earlier}, keeping all its other results."
            )
            notice(text)
            run.note(text)
        yield run


def stage(function: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
    """A timed Prefect task. Outside a flow run, as with `--direct`, the same function is called plainly."""

    @wraps(function)
    def timed(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        state, name = run.attempt.state, function.__name__
        state.stage = name
        run.attempt.save()
        start = perf_counter()
        try:
            return function(run, *args, **kwargs)
        finally:
            state.seconds[name] = state.seconds.get(name, 0) + perf_counter() - start
            run.attempt.save()

    # Results are files in the run's folder, and resuming rests on the journal, not on Prefect's cache.
    as_task = task(name=function.__name__, cache_policy=NO_CACHE, persist_result=False, retries=0)(timed)

    @wraps(function)
    def call(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return (as_task if FlowRunContext.get() else timed)(run, *args, **kwargs)

    return call
