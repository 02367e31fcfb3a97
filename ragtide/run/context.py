"""What every stage is given, and the decorator that makes a stage a Prefect task."""

import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial, wraps
from pathlib import Path
from time import perf_counter
from typing import Any, Concatenate, ParamSpec, TypeVar
from uuid import UUID

from ragtide.calls.budget import Budget
from ragtide.errors import BadInput, Stopped
from ragtide.files import PathLike, file_hash
from ragtide.history.attempt import Attempt, begin, rehearse
from ragtide.history.state import State
from ragtide.history.store import Store
from ragtide.history.worker_files import recover
from ragtide.metrics.base import AnyMetric
from ragtide.progress import notice
from ragtide.records import KbState, digest
from ragtide.run.resuming import Request
from ragtide.suite.library import with_library
from ragtide.suite.loading import is_suite_file
from ragtide.suite.suite import Suite
from ragtide.suite.validation import cautions, check_settings
from ragtide.systems.kb_state import folder_of, observe, unchanged_since
from ragtide.systems.own import system_version
from ragtide.systems.python import forget

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Trigger:
    """Why a run takes place."""

    trigger: str = "manual"
    run_id: str | None = None
    kb_version: str | None = None
    """As announced. Otherwise it is what can be seen of the knowledge base."""
    trial: bool = False
    """It departs from the suite as written, and so never becomes a baseline by itself."""
    silent: bool = False
    """Nobody is notified of it."""
    baseline: str | None = None
    """The name of the one run to compare with, in place of the suite's baseline and last pass."""
    resume: bool = False
    """An earlier run is continued even where the system may have changed."""
    ended_at: datetime | None = None
    """Of an imported run, which finished long before it is published."""
    superseded: Callable[[], bool] = bool
    """Whether another sync has been announced since."""


class Run:
    """Not a dataclass, which Prefect would walk and copy on every task call."""

    # These are set in the flow's own process, and not on a cluster's workers.
    file: Path | None
    limit: int | None
    occasion: Trigger
    from_library: list[str]
    dataset_hash: str
    kb_state: KbState | None

    def __init__(self, suite: Suite, metrics: list[AnyMetric], attempt: Attempt) -> None:
        self.suite, self.metrics, self.attempt = suite, metrics, attempt
        self.budget, self.folder = Budget(suite, attempt), folder_of(suite)
        self.seen_sources = False
        self.repeat = 0
        """Above 0, the calls repeat those that the run has made, and share no result or session with them."""
        self.documents: dict[str, str] = {}
        """Each document's hash by its source, once they are read."""

    def session(self, conversation_id: str, restarts: int = 0) -> str:
        """New for each run, so that a service with a memory does not recall the last one."""
        seed = self.attempt.state.seed + "again" * self.repeat
        return str(UUID(digest(seed, conversation_id, restarts)[:32]))

    def note(self, text: str | None) -> None:
        """Keep a notice with the run. Its summary shows it."""
        if text and text not in self.attempt.state.notices:
            self.attempt.state.notices.append(text)
            self.attempt.save()


@contextmanager
def open_run(
    path: PathLike,
    suite: Suite,
    limit: int | None,
    fresh: bool,
    occasion: Trigger,
    *,
    dry: bool = False,
    metrics: list[AnyMetric] | None = None,
) -> Iterator[Run]:
    """`path` is the file that the suite came from. A dry run leaves no trace in the store."""
    if limit is not None and limit < 1:
        raise BadInput("--limit: expected a whole number from 1 up.")
    forget(suite.retriever, suite.generator)
    whole = with_library(suite)
    metrics = metrics or check_settings(whole)
    dataset_hash, kb_state = file_hash(suite.dataset), observe(suite)
    settings = whole.results_settings()
    judge = digest(
        settings.pop("judge"), [found.pop("judge", None) for found in settings["dimensions"].values()]
    )
    fingerprint = digest(settings, limit, dataset_hash, kb_state and kb_state.version)
    gate = digest(suite.gate and suite.gate.model_dump(exclude_unset=True), occasion.trial, occasion.baseline)
    state = State(
        suite=suite.name,
        fingerprint=fingerprint,
        judge=judge,
        system=system_version(suite),
        gate=gate,
        fresh=fresh,
    )
    if occasion.run_id:
        state.run_id, state.keyed = occasion.run_id, True
    state.started_at = occasion.ended_at or state.started_at
    recover(store := Store(suite.store))
    request = Request(state, occasion.resume, cache(partial(unchanged_since, suite)))
    with (rehearse if dry else begin)(store, request) as attempt:
        run = Run(whole, metrics, attempt)
        run.file, run.limit, run.occasion = path.resolve() if is_suite_file(path) else None, limit, occasion
        run.from_library = sorted(whole.dimensions.keys() - suite.dimensions.keys())
        run.dataset_hash, run.kb_state = dataset_hash, kb_state
        for caution in cautions(run.suite, run.metrics):
            run.note(caution)
        if earlier := attempt.continues:
            notice(f"Continuing run {earlier}, keeping what it had finished.")
        elif attempt.passed_over:
            notice(attempt.passed_over)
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
        except (OSError, sqlite3.OperationalError) as error:
            what = getattr(error, "strerror", None) or error
            raise Stopped(
                f"{run.attempt.folder}: {what}. Check the free space and the permissions."
            ) from error
        finally:
            state.seconds[name] = state.seconds.get(name, 0) + perf_counter() - start
            # A full disk must not hide the error that it caused, or undo a run that is committed.
            with suppress(OSError):
                run.attempt.save()

    @wraps(function)
    def call(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = (as_task(timed) if in_flow() else timed)(run, *args, **kwargs)
        return result

    return call


def in_flow() -> bool:
    """Without loading Prefect, which takes longer than a small run does."""
    return bool((context := sys.modules.get("prefect.context")) and context.FlowRunContext.get())


def as_task(function: Callable[..., Any], name: str | None = None) -> Any:
    from prefect import Task
    from prefect.cache_policies import NO_CACHE

    # Results are files in the run's folder, and resuming rests on the journal, not on Prefect's cache.
    return Task(function, name or function.__name__, cache_policy=NO_CACHE, persist_result=False, retries=0)
