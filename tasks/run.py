"""What every stage is given, and the decorator that makes a stage a Prefect task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from time import perf_counter
from typing import Concatenate, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from ragtide.formats.documents import Folder, file_hash
from ragtide.history.attempt import Attempt, State, begin
from ragtide.history.store import Store
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.suite.settings import Suite
from ragtide.tasks.check import check_settings

P = ParamSpec("P")
T = TypeVar("T")


class Run:
    """Not a dataclass, which Prefect would walk and copy on every task call."""

    attempt: Attempt

    def __init__(self, suite: Suite, limit: int | None) -> None:
        self.suite, self.limit = suite, limit
        self.metrics = check_settings(suite)
        self.dataset_hash = file_hash(suite.dataset)
        self.folder = suite.retriever and Folder(suite.retriever.path, without=(suite.dataset, suite.store))
        self.kb_version = self.folder and self.folder.version()

    def note(self, text: str) -> None:
        """Keep a notice with the run. Its summary shows it."""
        if text not in self.attempt.state.notices:
            self.attempt.state.notices.append(text)
            self.attempt.save()


@contextmanager
def open_run(suite: Suite, limit: int | None, fresh: bool) -> Iterator[Run]:
    run = Run(suite, limit)
    fingerprint = digest(suite.results_settings(), limit, run.dataset_hash, run.kb_version)
    with begin(Store(suite.store), State(suite=suite.name, fingerprint=fingerprint, fresh=fresh)) as attempt:
        run.attempt = attempt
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
