"""Using Prefect without loading it first, which takes longer than a small run does."""

import sys
from collections.abc import Callable
from typing import Any


def in_flow() -> bool:
    return bool((context := sys.modules.get("prefect.context")) and context.FlowRunContext.get())


def as_task(function: Callable[..., Any], name: str) -> Any:
    from prefect import Task
    from prefect.cache_policies import NO_CACHE

    # Results are files in the run's folder, and resuming rests on the journal, not on Prefect's cache.
    return Task(function, name, cache_policy=NO_CACHE, persist_result=False, retries=0)
