"""What starts a served run, and whether that run is still needed."""

import secrets
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort

from ragtide.errors import Stopped
from ragtide.history.baselines import find_baselines
from ragtide.history.store import Store, rows
from ragtide.records import KbState, digest
from ragtide.run.request import Trigger
from ragtide.suite.suite import Suite
from ragtide.systems.kb_state import Debouncer, observe, poll_seconds, settle_seconds

_LONGEST_WAIT = 12 * 3600
_BEGUN_BEFORE = "select run_id from runs where started_at < $1"
_LAST_SYNC = """
select kb_state, kb_changed from runs where suite = $1 and trigger = 'sync' order by finished_at desc limit 1
"""


def recent_runs(deployment_id: Any) -> list[FlowRun]:
    """Return a deployment's flow runs that are due or done, oldest first."""
    with get_client(sync_client=True) as client:
        wanted = DeploymentFilter(id=DeploymentFilterId(any_=[deployment_id]))
        found = client.read_flow_runs(
            deployment_filter=wanted, sort=FlowRunSort.EXPECTED_START_TIME_DESC, limit=200
        )
    now = datetime.now(UTC)
    return [run for run in reversed(found) if run.expected_start_time and run.expected_start_time <= now]


class Signal:
    """What started this flow run."""

    def __init__(self, suite: Suite, flow_run: FlowRun) -> None:
        self._suite, self._flow_run, self._store = suite, flow_run, Store(suite.store)
        self.sync: dict[str, Any] | None = flow_run.parameters.get("sync")
        self.polled = bool(self.sync and "change" in self.sync)
        self.first = bool(flow_run.parameters.get("first"))
        self._run_id = self._id(flow_run)

    def trigger(self) -> Trigger:
        if self.sync is None and self._run_id:
            return Trigger("schedule", self._run_id)
        if self.sync is None:
            # A run with an id continues no other, whose window of the logs would be an older one.
            own_id = secrets.token_hex(6) if self._suite.read.window_moves else None
            return Trigger("start" if self.first else "manual", own_id)
        version = self.sync.get("version")
        synced = Trigger("sync", self._run_id, None if version is None else str(version))
        return replace(synced, is_superseded=lambda: self._superseded(only_announced=True))

    def skip_reason(self, state: KbState | None = None) -> str | None:
        if self._flow_run.parameters.get("collect"):
            return "it was only to collect batches"
        if self._run_id and self._store.is_committed(self._run_id):
            return f"run {self._run_id} has already done it"
        if self.first and find_baselines(self._store, self._suite.name).baseline:
            return "the suite has a baseline by now"
        if self._superseded():
            return "a later one has come"
        if self.polled and self.sync and state:
            if state.version != self.sync["version"]:
                return "the knowledge base has changed again"
            with self._store.connect(["runs"]) as connection:
                if rows(connection, _LAST_SYNC, self._suite.name) == [
                    {"kb_state": state.version, "kb_changed": False}
                ]:
                    return "the last sync's run was on this same state"
        return None

    def _id(self, flow_run: FlowRun) -> str | None:
        """Return the run's id, or None for a manual run.

        The same sync or cron time always gives the same id.
        """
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

    def _superseded(self, only_announced: bool = False) -> bool:
        """Return whether a later signal of the same kind waits. A repeat counts from when it first came."""
        if not (self._run_id and self._flow_run.deployment_id):
            return False
        first_came: dict[str, datetime | None] = {}
        for run in recent_runs(self._flow_run.deployment_id):
            sync = run.parameters.get("sync")
            # A change that the watcher saw must not displace the version that a script announced.
            counts = "change" not in (sync or {}) or (self.polled and not only_announced)
            if (run_id := self._id(run)) and counts and (sync is None) == (self.sync is None):
                first_came.setdefault(run_id, run.expected_start_time)
        if not (mine := first_came.get(self._run_id)):
            return False
        later = {run_id for run_id, came in first_came.items() if came and came > mine}
        with self._store.connect(["runs"]) as connection:
            # A signal whose run began before this one came is a repeat that Prefect no longer remembers.
            return bool(later - {row["run_id"] for row in rows(connection, _BEGUN_BEFORE, mine)})


def wait_until_still(suite: Suite, signal: Signal) -> KbState | None:
    state = observe(suite)
    if signal.polled and signal.sync:
        # The watcher has already waited. Another state may be a passing one, which it would never announce.
        seconds = 0 if state and state.version == signal.sync["version"] else settle_seconds(suite)
    elif signal.first and not (state and state.changed_at):
        # Waiting would only give the first sync time to change what the baseline should measure.
        seconds = 0
    elif signal.sync is not None:
        seconds = (suite.schedule and suite.schedule.settle) or 0
    else:
        seconds = settle_seconds(suite) if state and suite.schedule and suite.schedule.on_sync else 0
    debouncer, deadline = Debouncer(seconds), time.monotonic() + _LONGEST_WAIT
    while not debouncer.settled(state):
        if time.monotonic() > deadline:
            raise Stopped("The knowledge base has not stood still for 12 hours. Check its ingestion jobs.")
        time.sleep(min(poll_seconds(suite), seconds or 60))
        state = observe(suite)
    return state
