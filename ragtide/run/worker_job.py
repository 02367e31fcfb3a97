"""One worker's part of a stage: some shards, and an equal share of each of the suite's limits."""

import asyncio
import tempfile
from collections.abc import Callable, Coroutine
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ragtide.calls.retries import run_async
from ragtide.calls.user_code import forget_modules
from ragtide.errors import Stopped
from ragtide.history.attempt import Attempt
from ragtide.history.store import Store
from ragtide.history.worker_files import WorkerFiles
from ragtide.metrics.base import AnyMetric
from ragtide.metrics.registry import MetricContext, find_metric, judge_settings
from ragtide.models.openai_server import default_base_url, key_variable
from ragtide.records import digest
from ragtide.run.context import RunContext, open_session
from ragtide.run.shards import Shards, Worked
from ragtide.suite.dimensions import Prompted
from ragtide.suite.settings import Endpoint
from ragtide.suite.suite import Suite
from ragtide.suite.validation import servers
from ragtide.systems.own import system_addresses

Work = Callable[[RunContext, Shards], Coroutine[Any, Any, list[Worked]]]
_HEARTBEAT = 0.5
"""The journal is sent on at this interval in seconds, which is the most that a worker's death can lose."""


class JobResult:
    """What a worker's job returns. It is not a dataclass, because Prefect would walk and copy one."""

    def __init__(self, worked: list[Worked], notices: list[str]) -> None:
        self.worked, self.notices = worked, notices


class WorkerJob:
    """A job that is sent to a worker. It holds no key, as each worker reads its own environment."""

    def __init__(
        self, run: RunContext, work: Work, lease: str, number: int, count: int, shards: Shards
    ) -> None:
        self.number, self.shards = number, shards
        self._work, self._lease, self._count = work, lease, count
        self._state, self._expected = run.attempt.state, _identity(run.suite, run.metrics)
        self._suite = self._share_of(run.suite, run.session.budget.spent)

    def work(self) -> JobResult:
        from distributed import get_worker

        # Dask clears this folder up after a worker that died.
        with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
            store = Store(self._suite.store)
            store.work = Path(folder)
            attempt = Attempt(store, store.work / self._state.seed, self._state.model_copy(deep=True))
            files = WorkerFiles(attempt)
            files.receive("in/work", store.work)
            if not attempt.folder.exists():
                raise Stopped(
                    f"A Dask worker cannot see the store, {store.root}. Put it on S3 or a shared disk."
                )
            files.receive(f"in/{self.number}", attempt.scratch)
            # A worker that died may already have paid for some calls.
            files.receive_calls(self.number)
            shards = [replace(shard, folder=attempt.scratch / shard.folder.name) for shard in self.shards]
            given = {file: file.stat().st_mtime_ns for shard in shards for file in shard.files()}
            worked = run_async(self._reporting(self._context(attempt), shards, files))
            made = (f for done in worked for f in done.shard.files() if given.get(f) != f.stat().st_mtime_ns)
            files.send("out", made, attempt.scratch)
        at_home = zip(worked, (shard.folder for shard in self.shards), strict=True)
        return JobResult(
            [done._replace(shard=replace(done.shard, folder=home)) for done, home in at_home],
            attempt.state.notices,
        )

    def _context(self, attempt: Attempt) -> RunContext:
        suite = self._suite
        forget_modules(suite.own_code)
        known = MetricContext(suite.judge, suite.embedder, suite.dimensions)
        metrics = [find_metric(name, known) for name in suite.metrics]
        for own, expected in zip(_identity(suite, metrics), self._expected, strict=False):
            if own != expected:
                raise Stopped(
                    f'A Dask worker has "{own}" where the run has "{expected}". Give both the same version '
                    "of ragtide and of your code, and the same variables, and name the region in the suite."
                )
        return RunContext(suite, metrics, attempt, open_session(suite, attempt))

    def _share_of(self, suite: Suite, spent: float) -> Suite:
        """Return the suite with this job's equal share of the budget and of each limit."""
        dimensions = {
            name: definition.model_copy(
                update={"judge": self._share(judge_settings(definition.judge, suite.judge))}
            )
            if isinstance(definition, Prompted)
            else self._share(definition)
            for name, definition in suite.dimensions.items()
        }
        budget = suite.budget and spent + (suite.budget - spent) / self._count
        shares = {name: self._share(getattr(suite, name)) for name in ("retriever", "generator", "judge")}
        return suite.model_copy(update=shares | {"dimensions": dimensions, "budget": budget, "notify": None})

    def _share(self, settings: Any) -> Any:
        if not (most := getattr(settings, "max_concurrency", None)):
            return settings
        own: dict[str, object] = {"max_concurrency": max(1, len(range(self.number, most, self._count)))}
        if rate := getattr(settings, "rate", None):
            own["rate"] = rate / self._count
        if isinstance(settings, Endpoint) and settings.vendor == "openai":
            # The worker's own OPENAI_BASE_URL could be another server, with other judgments.
            url = default_base_url()
            own |= {"base_url": settings.base_url or url, "api_key_env": key_variable(settings, url)}
        return settings.model_copy(update=own)

    async def _reporting(self, run: RunContext, shards: Shards, files: WorkerFiles) -> list[Worked]:
        """Do the work, and send on its journal as it grows."""
        from distributed import get_worker

        worker, journal = get_worker(), run.attempt.journal
        tasks, key = worker.state.tasks, worker.get_current_task()
        sent, working, stopping = journal.size(), asyncio.create_task(self._work(run, shards)), False
        try:
            while True:
                finished, _ = await asyncio.wait([working], timeout=_HEARTBEAT)
                if piece := journal.bytes_since(sent):
                    await asyncio.to_thread(files.send_calls, self.number, piece)
                    sent += len(piece)
                if finished:
                    break
                # Dask cannot end a thread. It only marks the task, as after `kill -9` of the run.
                if not stopping and (
                    tasks[key].state == "cancelled"
                    or not await asyncio.to_thread(files.holds_lease, self._lease)
                ):
                    stopping = working.cancel()
        finally:
            working.cancel()
        if working.cancelled():
            raise Stopped("The run has ended.")
        return working.result()


def _identity(suite: Suite, metrics: list[AnyMetric]) -> list[str]:
    """Return how a run scores and where its calls go, as this machine understands the suite."""
    return [
        f"ragtide {version('ragtide')}",
        *(str(metric.signature) for metric in metrics),
        f"the system {digest(system_addresses(suite))[:8]}",
        *dict.fromkeys(server.name for server in servers(suite, metrics)),
    ]
