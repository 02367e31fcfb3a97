"""Using Prefect without loading it first, which takes longer than a small run does."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def in_flow() -> bool:
    return bool((context := sys.modules.get("prefect.context")) and context.FlowRunContext.get())


def as_task(function: Callable[..., Any], name: str) -> Any:
    from prefect import Task
    from prefect.cache_policies import NO_CACHE

    # Results are files in the run's folder, and resuming rests on the journal, not on Prefect's cache.
    return Task(function, name, cache_policy=NO_CACHE, persist_result=False, retries=0)


def plain_task(function: Callable[P, T]) -> Callable[P, T]:
    """Run the function as a task that takes and returns nothing, so Prefect walks through no rows."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        results = []

        def work() -> None:
            results.append(function(*args, **kwargs))

        (as_task(work, function.__name__) if in_flow() else work)()
        return results[0]

    return call
