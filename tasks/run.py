"""What every stage is given, and the decorator that makes a stage a Prefect task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from ragtide.formats.documents import Folder
from ragtide.history.attempt import Attempt, State, begin, rehearse
from ragtide.history.store import Store
from ragtide.library import with_library
from ragtide.metrics.metric import AnyMetric
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.suite.loading import is_suite_file
from ragtide.suite.suite import Suite
from ragtide.suite.systems import FolderRetriever
from ragtide.tasks.budget import Budget
from ragtide.tasks.check import cautions, check_settings

P = ParamSpec("P")
T = TypeVar("T")


class Run:
    """Not a dataclass, which Prefect would walk and copy on every task call."""

    attempt: Attempt
    budget: Budget
    finished_at: datetime | None = None
    """Set for an imported run, which finished long before it is published."""

    def __init__(
        self, path: Place, suite: Suite, limit: int | None, trigger: str, metrics: list[AnyMetric] | None
    ) -> None:
        self.file = path.resolve() if is_suite_file(path) else None
        self.suite, self.limit, self.trigger = with_library(suite), limit, trigger
        self.from_library = sorted(self.suite.dimensions.keys() - suite.dimensions.keys())
        self.metrics = metrics or check_settings(self.suite)
        self.dataset_hash = file_hash(suite.dataset)
        self.folder = (
            Folder(suite.retriever.path, (suite.dataset, suite.store))
            if isinstance(suite.retriever, FolderRetriever)
            else None
        )
        self.kb_version = self.folder.version() if self.folder else None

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
    *,
    trigger: str = "manual",
    dry: bool = False,
    metrics: list[AnyMetric] | None = None,
) -> Iterator[Run]:
    """`path` is the file that the suite came from. A dry run leaves no trace in the store."""
    if limit is not None and limit < 1:
        raise BadInput("--limit: expected a whole number from 1 up.")
    run = Run(path, suite, limit, trigger, metrics)
    settings = run.suite.results_settings()
    judge = digest(
        settings.pop("judge"), [found.pop("judge", None) for found in settings["dimensions"].values()]
    )
    fingerprint = digest(settings, limit, run.dataset_hash, run.kb_version)
    state = State(suite=suite.name, fingerprint=fingerprint, judge=judge, fresh=fresh)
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
