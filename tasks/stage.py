"""The decorator that makes a function a stage."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from threading import Event, Thread
from time import perf_counter
from typing import Concatenate, ParamSpec, TypeVar

from ragtide.errors import Stopped
from ragtide.history.attempt import Attempt
from ragtide.progress import listening
from ragtide.run.context import Run
from ragtide.run.prefect_tasks import as_task, in_flow

P = ParamSpec("P")
T = TypeVar("T")
_WORK: ContextVar[Callable[[], None]] = ContextVar("work")


def _do_work() -> None:
    """Do the current stage's work.

    The task takes, returns and encloses nothing. Prefect would walk through every row of its parameters,
    and it sends a running task's function to Dask with each job that the task submits.
    """
    _WORK.get()()


@contextmanager
def _keeping_progress(attempt: Attempt, name: str) -> Iterator[None]:
    """Keep the stage's counts in the run's state, and save that twice a second for the pages to read."""
    ended, moved = Event(), Event()

    def count(done: int, total: int) -> None:
        attempt.state.progress = attempt.state.progress | {name: (done, total)}
        moved.set()

    def keep_saving() -> None:
        while not ended.wait(0.5):
            if moved.is_set():
                moved.clear()
                with suppress(OSError):
                    attempt.save()

    saver = Thread(target=keep_saving, daemon=True)
    saver.start()
    try:
        with listening(count):
            yield
    finally:
        ended.set()
        saver.join()


def stage(function: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
    """Time the function, and run it as a Prefect task.

    Outside a flow, as with `--direct`, it is just called.
    """

    @wraps(function)
    def call(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        attempt, name, results = run.attempt, function.__name__, []

        def timed() -> None:
            attempt.state.stage = name
            attempt.save()
            start = perf_counter()
            try:
                with _keeping_progress(attempt, name):
                    results.append(function(run, *args, **kwargs))
            except (OSError, sqlite3.OperationalError) as error:
                what = getattr(error, "strerror", None) or error
                raise Stopped(
                    f"{attempt.folder}: {what}. Check the free space and the permissions."
                ) from error
            finally:
                attempt.state.seconds[name] = attempt.state.seconds.get(name, 0) + perf_counter() - start
                # A full disk must not hide the error that it caused, or undo a run that is committed.
                with suppress(OSError):
                    attempt.save()

        token = _WORK.set(timed)
        try:
            (as_task(_do_work, name) if in_flow() else _do_work)()
        finally:
            _WORK.reset(token)
        return results[0]

    return call
