"""Where a stage's shards are worked on: in this process, or in lanes on a Dask cluster."""

import time
from asyncio import CancelledError
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from ragtide.calls.budget import Budget
from ragtide.calls.retries import run_async
from ragtide.errors import BadInput, OutOfBudget, RagtideError, Stopped
from ragtide.history.reuse import stopped_journals
from ragtide.history.worker_files import WorkerFiles
from ragtide.progress import notice
from ragtide.run.context import Run, as_task, in_flow
from ragtide.run.shards import Shards
from ragtide.run.worker import Lane, T, Work
from ragtide.suite.settings import CallLimits
from ragtide.suite.suite import Suite

_PATIENCE = 60
"""Seconds without any worker before the run stops."""


def check_cluster(suite: Suite) -> None:
    if suite.dask and not in_flow():
        notice("Without a Prefect server, [dask] is not used: the shards run in this process.")
    elif suite.dask and not find_spec("prefect_dask"):
        raise BadInput('[dask] needs the extra of that name. In a clone: uv tool install ".[dask]"')


def spread(run: Run, shards: Shards, work: Work[T], callers: Sequence[object]) -> list[T]:
    """Each lane's result. `callers` are the sections whose limits the work is under."""
    if run.suite.dask and in_flow():
        most = [caller.max_concurrency for caller in callers if isinstance(caller, CallLimits)]
        try:
            return _on_cluster(run, run.suite.dask.address, shards, work, min([len(shards), *most]))
        except OutOfBudget:
            # One lane's share is spent. What the others have left may be enough to finish here.
            pass
    return [run_async(work(run, shards))]


def _on_cluster(run: Run, address: str, shards: Shards, work: Work[T], most: int) -> list[T]:
    attempt, exchange = run.attempt, WorkerFiles(run.attempt)
    attempt.state.on_cluster = True
    attempt.save()
    try:
        with _connected(address) as runner:
            count = min(most, _workers(runner, address))
            journals = [attempt.journal, *stopped_journals(attempt)]
            files = [
                journal.path.with_name(name)
                for journal in journals
                for name in ("state.json", journal.path.name)
            ]
            exchange.send("in/work", (file for file in files if file.exists()), attempt.store.work)
            ticket = exchange.go()
            lanes = [Lane(run, work, ticket, number, count, shards[number::count]) for number in range(count)]
            for lane in lanes:
                exchange.send(
                    f"in/{lane.number}", (f for shard in lane.shards for f in shard.files()), attempt.scratch
                )
            task = as_task(Lane.work, f"{attempt.state.stage}-shards")
            futures = [runner.submit(task, {"self": lane}) for lane in lanes]
            results = _results(runner, address, futures, exchange)
        exchange.receive("out", attempt.scratch)
    finally:
        exchange.collect()
        run.budget = Budget(run.suite, attempt)
    for _, notices in results:
        for text in notices:
            run.note(text)
    return [result for result, _ in results]


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address, client_kwargs={"timeout": 10}) as runner:
        try:
            _ = runner.client
        except OSError:
            raise Stopped(
                f"No Dask scheduler answers at {address}. Start it, or correct dask.address."
            ) from None
        yield runner


def _workers(runner: Any, address: str) -> int:
    try:
        runner.client.wait_for_workers(1, _PATIENCE)
        return len(runner.client.nthreads())
    except (OSError, RuntimeError):
        raise Stopped(f"The Dask cluster at {address} has no worker, or is gone. Start one.") from None


def _results(runner: Any, address: str, futures: list[Any], exchange: WorkerFiles) -> list[Any]:
    """Dask gives a lost worker's lane to another. After any other failure, the lanes are told to stop."""
    waiting, start = futures, time.monotonic()
    try:
        while waiting:
            # Less and less often, as each look lists all the pieces so far.
            time.sleep(min(10, 0.2 + (time.monotonic() - start) / 20))
            _workers(runner, address)
            exchange.receive_calls()
            done = [future for future in waiting if future.wrapped_future.done()]
            waiting = [future for future in waiting if future not in done]
            for future in done:
                # The other lanes have their own shares, and calls under way that would be lost.
                with suppress(OutOfBudget):
                    _result(future, address)
    except BaseException:
        # Their calls under way are paid for, and get a moment to reach the store.
        exchange.stop()
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline and not all(future.wrapped_future.done() for future in waiting):
            time.sleep(0.1)
        raise
    return [_result(future, address) for future in futures]


def _result(future: Any, address: str) -> Any:
    try:
        return future.result()
    except RagtideError as error:
        raise (Stopped(f"On a Dask worker: {error}") if isinstance(error, BadInput) else error) from None
    except (Exception, CancelledError) as error:
        raise Stopped(
            f"A worker at {address} could not finish ({type(error).__name__}: {error}). "
            "Check that each has this version of ragtide, enough memory, and access to the store."
        ) from error
