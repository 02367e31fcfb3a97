"""The flow that deployments run: an evaluation for a cron time or a sync, exactly once."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect import flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterId
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext

from ragtide.errors import Stopped
from ragtide.flows.evaluate import run_suite
from ragtide.history.store import Store, rows
from ragtide.records import KbState, digest
from ragtide.suite.loading import load_suite
from ragtide.suite.suite import Suite
from ragtide.tasks.knowledge import Settling, observe, poll_seconds, settle_seconds
from ragtide.tasks.notify import notify_of_crash, notifying_of_errors
from ragtide.tasks.run import Occasion

_LONGEST_WAIT = 12 * 3600
_LAST_SYNC = """
select kb_state from runs where suite = $1 and trigger = 'sync' and not kb_changed
order by finished_at desc limit 1
"""


def _on_crashed(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """Called by the runner where the flow's own process died."""
    given = flow_run.parameters
    notify_of_crash(load_suite(Path(given["suite"]), store=given.get("store")), state.message or "")


@flow(name="evaluate-on-trigger", on_crashed=[_on_crashed])
def triggered(
    suite: str, store: str | None = None, sync: dict[str, Any] | None = None, event: str | None = None
) -> dict[str, Any] | None:
    """`sync` is an event's payload and `event` its id. Returns None where another run does the job."""
    loaded, context = load_suite(Path(suite), store=store), FlowRunContext.get()
    if context is None or context.flow_run is None:
        raise Stopped("This flow is for deployments. Call `evaluate` instead.")
    signal = _Signal(loaded, context.flow_run)
    opened = Store(loaded.store)
    opened.work.mkdir(parents=True, exist_ok=True)
    if not (reason := signal.needless()):
        with FileLock(opened.work / f"{digest(loaded.name)[:16]}.lock"):
            with notifying_of_errors(loaded):
                state = _wait_until_still(loaded, signal)
            if not (reason := signal.needless(state)):
                return run_suite(Path(suite), loaded, occasion=signal.occasion())
    get_run_logger().info("No run is needed: %s.", reason)
    return None


def recent_runs(deployment_id: Any) -> list[FlowRun]:
    """A deployment's flow runs that are due or done, oldest first."""
    with get_client(sync_client=True) as client:
        wanted = DeploymentFilter(id=DeploymentFilterId(any_=[deployment_id]))
        found = client.read_flow_runs(
            deployment_filter=wanted, sort=FlowRunSort.EXPECTED_START_TIME_DESC, limit=200
        )
    now = datetime.now(UTC)
    return [run for run in reversed(found) if run.expected_start_time and run.expected_start_time <= now]


class _Signal:
    """What started this flow run."""

    def __init__(self, suite: Suite, flow_run: FlowRun) -> None:
        self._suite, self._flow_run, self._store = suite, flow_run, Store(suite.store)
        self.sync: dict[str, Any] | None = flow_run.parameters.get("sync")
        self.polled = bool(self.sync and "change" in self.sync)
        self._run_id = self._id(flow_run)

    def occasion(self) -> Occasion:
        if self.sync is None:
            return Occasion("schedule" if self._run_id else "manual", run_id=self._run_id)
        version = self.sync.get("version")
        synced = Occasion("sync", self._run_id, None if version is None else str(version))
        return replace(synced, overtaken=lambda: self._overtaken(only_announced=True))

    def needless(self, state: KbState | None = None) -> str | None:
        if self._run_id and self._store.verdict(self._run_id):
            return f"run {self._run_id} has already done it"
        if self._overtaken():
            return "a later one has come"
        if self.polled and self.sync and state:
            if state.version != self.sync["version"]:
                return "the knowledge base has changed again"
            with self._store.connect(["runs"]) as connection:
                if rows(connection, _LAST_SYNC, self._suite.name) == [{"kb_state": state.version}]:
                    return "`ragtide synced` has announced the same change"
        return None

    def _id(self, flow_run: FlowRun) -> str | None:
        """The same sync, or the same cron time, always names the same run."""
        if (sync := flow_run.parameters.get("sync")) is not None:
            version = sync.get("version")
            key = (
                [flow_run.parameters.get("event") or str(flow_run.id)]
                if version is None
                else [str(version), sync.get("change")]
            )
            return digest(self._suite.name, self._suite.schedule and self._suite.schedule.on_sync, key)[:12]
        due = flow_run.expected_start_time
        return digest(self._suite.name, due.timestamp())[:12] if flow_run.auto_scheduled and due else None

    def _overtaken(self, only_announced: bool = False) -> bool:
        """Whether a later signal of the same kind waits. A repeat counts from when it first came."""
        if not (self._run_id and self._flow_run.deployment_id):
            return False
        later: list[FlowRun] = []
        seen: set[str | None] = set()
        for run in recent_runs(self._flow_run.deployment_id):
            run_id, sync = self._id(run), run.parameters.get("sync")
            # The watcher's word for a change must not displace the version that a script announced.
            counts = (sync is None) == (self.sync is None) and (
                "change" not in (sync or {}) or (self.polled and not only_announced)
            )
            if (
                run_id
                and counts
                and self._run_id in seen
                and run_id not in seen
                and not self._store.verdict(run_id)
            ):
                later.append(run)
            seen.add(run_id)
        return bool(later)


def _wait_until_still(suite: Suite, signal: _Signal) -> KbState | None:
    state = observe(suite)
    if signal.sync is not None:
        # The watcher has already waited, and a script's word needs no settling unless the suite says so.
        seconds = 0 if signal.polled or not suite.schedule else suite.schedule.settle or 0
    else:
        seconds = settle_seconds(suite) if state and suite.schedule and suite.schedule.on_sync else 0
    settling, deadline = Settling(seconds), time.monotonic() + _LONGEST_WAIT
    while not settling.settled(state):
        if time.monotonic() > deadline:
            raise Stopped("The knowledge base has not stood still for 12 hours. Check its ingestion jobs.")
        time.sleep(min(poll_seconds(suite), seconds or 60))
        state = observe(suite)
    return state
