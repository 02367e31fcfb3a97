"""One worker's part of a stage: some shards, and an equal share of each of the suite's limits."""

import asyncio
import tempfile
from collections.abc import Callable, Coroutine
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

from ragtide.calls.retries import run_async
from ragtide.errors import Stopped
from ragtide.history.attempt import Attempt
from ragtide.history.store import Store
from ragtide.history.worker_files import WorkerFiles
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.registry import find_metric
from ragtide.models.openai_server import default_base_url, key_variable
from ragtide.models.registry import open_chat, open_system
from ragtide.records import digest
from ragtide.run.context import Run
from ragtide.run.shards import Shard, Shards
from ragtide.suite.settings import CallLimits, ChatModel, Endpoint
from ragtide.suite.validation import identify
from ragtide.systems.own import system_addresses
from ragtide.systems.python import forget

T = TypeVar("T")
Work = Callable[[Run, Shards], Coroutine[Any, Any, T]]
_SECTIONS = ("retriever", "generator", "judge")
_BEAT = 0.5
"""Seconds between two pieces of the journal: the most that a worker's death can lose."""


class Lane(Generic[T]):
    """Travels to the worker. It holds no key: each worker reads its own environment."""

    def __init__(self, run: Run, work: Work[T], ticket: str, number: int, count: int, shards: Shards) -> None:
        self.number, self.shards = number, shards
        self._work, self._ticket, self._count = work, ticket, count
        self._state, spent = run.attempt.state, run.budget.spent
        budget = run.suite.budget and spent + (run.suite.budget - spent) / count
        self._suite = run.suite.model_copy(update={"budget": budget, "notify": None})
        self._base_url, self._expected = default_base_url(), _identity(run)

    def work(self) -> tuple[T, list[str]]:
        """The work's result, and the notices that came of it."""
        from distributed import get_worker

        # Dask clears this folder up after a worker that died.
        with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
            store = Store(self._suite.store)
            store.work = Path(folder)
            attempt = Attempt(store, store.work / self._state.seed, self._state.model_copy(deep=True))
            exchange = WorkerFiles(attempt)
            exchange.receive("in/work", store.work)
            if not attempt.folder.exists():
                raise Stopped(
                    f"A Dask worker cannot see the store, {store.root}. Put it on S3 or a shared disk."
                )
            exchange.receive(f"in/{self.number}", attempt.scratch)
            # What a worker that died had already paid for.
            exchange.receive_calls(self.number)
            shards = [Shard(attempt.scratch / s.folder.name, s.run_id, s.items) for s in self.shards]
            given = {file: file.stat().st_mtime_ns for shard in shards for file in shard.files()}
            result = run_async(self._reporting(self._run(attempt), shards, exchange))
            made = (f for shard in shards for f in shard.files() if given.get(f) != f.stat().st_mtime_ns)
            exchange.send("out", made, attempt.scratch)
            return result, attempt.state.notices

    def _run(self, attempt: Attempt) -> Run:
        suite = self._suite
        found = (
            find_metric(n, identify, suite.embedder, suite.judge, suite.dimensions) for n in suite.metrics
        )
        metrics = [
            replace(m, judge=self._share(m.judge)) if isinstance(m, JudgedMetric) else m for m in found
        ]
        shares = {name: self._share(getattr(suite, name)) for name in _SECTIONS}
        forget(suite.retriever, suite.generator)
        run = Run(suite.model_copy(update=shares), metrics, attempt)
        for own, expected in zip(_identity(run), self._expected, strict=True):
            if own != expected:
                raise Stopped(
                    f'A Dask worker has "{own}" where the run has "{expected}". '
                    "Give both the same version of ragtide and the same variables for `url`, "
                    "and name the region in the suite."
                )
        return run

    def _share(self, settings: Any) -> Any:
        if not isinstance(settings, CallLimits):
            return settings
        calls = max(1, len(range(self.number, settings.max_concurrency, self._count)))
        rate = {"rate": settings.rate / self._count} if settings.rate else {}
        # The worker's own OPENAI_BASE_URL could be another server, with other verdicts.
        unnamed = (
            isinstance(settings, Endpoint) and settings.model.startswith("openai/") and not settings.base_url
        )
        url = {"base_url": self._base_url} if unnamed else {}
        if isinstance(settings, Endpoint):
            # Whether the default key is meant for a server is the run's to say, for the same reason.
            url |= {"api_key_env": name} if (name := key_variable(settings, self._base_url)) else {}
        return settings.model_copy(update={"max_concurrency": calls, **rate, **url})

    async def _reporting(self, run: Run, shards: Shards, exchange: WorkerFiles) -> T:
        """Do the work, and send on its journal as it grows."""
        from distributed import get_worker

        worker, journal = get_worker(), run.attempt.journal
        tasks, key = worker.state.tasks, worker.get_current_task()
        sent, working, stopping = journal.size(), asyncio.create_task(self._work(run, shards)), False
        try:
            while True:
                finished, _ = await asyncio.wait([working], timeout=_BEAT)
                if piece := journal.bytes_since(sent):
                    await asyncio.to_thread(exchange.send_calls, self.number, piece)
                    sent += len(piece)
                if finished:
                    break
                # Dask cannot end a thread. It only marks the task, as after `kill -9` of the run.
                if not stopping and (
                    tasks[key].state == "cancelled"
                    or not await asyncio.to_thread(exchange.goes_on, self._ticket)
                ):
                    stopping = working.cancel()
        finally:
            working.cancel()
        if working.cancelled():
            raise Stopped("The run has ended.")
        return working.result()


def _identity(run: Run) -> list[str]:
    """How a run scores, and where its calls go, as this machine understands the suite."""
    suite = run.suite
    systems = [system for section in ("retriever", "generator") if (system := open_system(section, suite))]
    models = [("judge", metric.judge) for metric in run.metrics if isinstance(metric, JudgedMetric)]
    chats = [
        open_chat(section, model)
        for section, model in [
            *models,
            *[("generator", suite.generator)] * (not suite.retrieves_and_generates),
        ]
        if isinstance(model, ChatModel) and model.remote
    ]
    servers = [system.server.name for system in systems] + [chat.server.name for chat in chats]
    # A worker's own environment could name another address for the user's system.
    servers.append(f"the system {digest(system_addresses(suite))[:8]}")
    return [f"ragtide {version('ragtide')}", *(metric.signature for metric in run.metrics), *servers]
