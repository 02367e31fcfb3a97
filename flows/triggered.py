"""The flow that deployments run: an evaluation for a cron time or a sync, exactly once."""

import atexit
import gc
import os
import threading
import time
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect import flow, get_run_logger
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext

from ragtide.errors import Stopped
from ragtide.flows.evaluate import conclude, run_suite
from ragtide.flows.waiting import finish_waiting_runs
from ragtide.history.attempt import waiting_runs
from ragtide.history.store import Store
from ragtide.records import digest
from ragtide.report.types import Summary
from ragtide.run.request import RunRequest
from ragtide.serving.notifications import notify_of_crash, notifying_of_errors
from ragtide.serving.signals import Signal, wait_until_still
from ragtide.suite.loading import load_suite


def _on_crashed(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """Send a crash notification. The runner calls this when the flow's own process has died."""
    notify_of_crash(Path(flow_run.parameters["suite"]), state.message or "")


def _end_with_parent(parent: int) -> None:
    """Exit when the runner is gone.

    After `kill -9` of the runner, this process would otherwise keep holding the suite's lock.
    """
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(3)


@flow(name="evaluate-on-trigger", on_crashed=[_on_crashed])
def triggered(
    suite: str,
    store: str | None = None,
    sync: dict[str, Any] | None = None,
    event: str | None = None,
    first: bool = False,
    collect: bool = False,
) -> Summary | None:
    """Evaluate a served suite, or return None where another run does the job.

    `sync` is an event's payload and `event` its id. `first` marks the run that is to make the baseline,
    and `collect` one that only finishes the runs that were waiting for a batch.
    """
    context = FlowRunContext.get()
    if context is None or context.flow_run is None:
        raise Stopped("This flow is for deployments. Call `evaluate` instead.")
    # The process is this flow's alone, so it collects garbage as the command does.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    return run_if_needed(Path(suite), store, context.flow_run)


def run_if_needed(path: Path, store: str | None, flow_run: FlowRun) -> Summary | None:
    """Read the suite afresh and evaluate it, unless another run does this flow run's job."""
    with notifying_of_errors(path):
        loaded = load_suite(path, store=store)
        signal, work = Signal(loaded, flow_run), Store(loaded.store).make_work()
        lock = FileLock(work / f"{digest(loaded.name)[:16]}.lock")
        if waiting_runs(Store(loaded.store), loaded.name):
            # This comes first, as the waiting run may be the very one that this flow run was for.
            with lock:
                finish_waiting_runs(RunRequest(loaded, path.resolve()), conclude, may_continue=False)
        if not (reason := signal.skip_reason()):
            with lock:
                if not (reason := signal.skip_reason(wait_until_still(loaded, signal))):
                    return run_suite(RunRequest(loaded, path.resolve(), signal.trigger()))
    get_run_logger().info("No run is needed: %s.", reason)
    return None
