"""Where a stage's shards are worked on: in this process, or in jobs on a Dask cluster."""

import time
from asyncio import CancelledError
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from ragtide.calls.retries import run_async
from ragtide.errors import BadInput, OutOfBudget, RagtideError, Stopped
from ragtide.history.reuse import stopped_journals
from ragtide.history.worker_files import WorkerFiles
from ragtide.progress import notice
from ragtide.run.context import RunContext
from ragtide.run.prefect_tasks import as_task, in_flow
from ragtide.run.shards import Shards, Worked
from ragtide.run.worker_job import Work, WorkerJob
from ragtide.suite.suite import Suite

_WORKER_WAIT_SECONDS = 60
"""The run stops after this many seconds without any worker."""


def check_cluster(suite: Suite) -> None:
    if suite.dask and not in_flow():
        notice("Without a Prefect server, [dask] is not used: the shards run in this process.")
    elif suite.dask and not find_spec("prefect_dask"):
        raise BadInput('[dask] needs the extra of that name. In a clone: uv tool install ".[dask]"')


def map_shards(run: RunContext, shards: Shards, work: Work, callers: Sequence[object]) -> list[Worked]:
    """Do the work on every shard. `callers` are the suite sections whose limits apply to the work."""
    if run.suite.dask and in_flow() and not run.session.only_counts:
        most = [limit for caller in callers if (limit := getattr(caller, "max_concurrency", None))]
        # If one worker spends its share of the budget, what the others have left may be enough to finish in
        # this process.
        with suppress(OutOfBudget):
            return _on_cluster(run, run.suite.dask.address, shards, work, min([len(shards), *most]))
    return run_async(work(run, shards))


def _on_cluster(run: RunContext, address: str, shards: Shards, work: Work, most: int) -> list[Worked]:
    attempt, files = run.attempt, WorkerFiles(run.attempt)
    attempt.state.on_cluster = True
    attempt.save()
    try:
        with _connected(address) as runner:
            count = min(most, _workers(runner, address))
            journals = [journal.path for journal in (attempt.journal, *stopped_journals(attempt))]
            known = [file for journal in journals for file in (journal.with_name("state.json"), journal)]
            files.send("in/work", (file for file in known if file.exists()), attempt.store.work)
            lease = files.grant_lease()
            jobs = [
                WorkerJob(run, work, lease, number, count, shards[number::count]) for number in range(count)
            ]
            for job in jobs:
                files.send(
                    f"in/{job.number}",
                    (file for shard in job.shards for file in shard.files()),
                    attempt.scratch,
                )
            task = as_task(WorkerJob.work, f"{attempt.state.stage}-shards")
            results = _results(runner, address, [runner.submit(task, {"self": job}) for job in jobs], files)
        files.receive("out", attempt.scratch)
    finally:
        files.collect()
        run.session.count_spending()
    for text in (text for result in results for text in result.notices):
        attempt.note(text)
    by_folder = {done.shard.folder: done for result in results for done in result.worked}
    return [by_folder[shard.folder] for shard in shards]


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
        runner.client.wait_for_workers(1, _WORKER_WAIT_SECONDS)
        return len(runner.client.nthreads())
    except (OSError, RuntimeError):
        raise Stopped(f"The Dask cluster at {address} has no worker, or is gone. Start one.") from None


def _results(runner: Any, address: str, futures: list[Any], files: WorkerFiles) -> list[Any]:
    """Wait for the jobs and return their results.

    Dask gives a lost worker's job to another. After any other failure, the jobs are told to stop.
    """
    waiting, start = futures, time.monotonic()
    try:
        while waiting:
            # Polling slows down over time, because each poll lists all the journal pieces so far.
            time.sleep(min(10, 0.2 + (time.monotonic() - start) / 20))
            _workers(runner, address)
            files.receive_calls()
            done = [future for future in waiting if future.wrapped_future.done()]
            waiting = [future for future in waiting if future not in done]
            for future in done:
                # The other jobs have their own shares, and calls under way that would be lost.
                with suppress(OutOfBudget):
                    _result(future, address)
    except BaseException:
        # The jobs' open calls are paid for, so they get a moment to reach the store.
        files.stop()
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
