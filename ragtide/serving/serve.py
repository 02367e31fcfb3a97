"""Serving suites: a deployment for each, a watcher where one can be, and a runner for their flow runs."""

import asyncio
import os
import re
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Scheduled
from prefect.types.entrypoint import EntrypointType

from ragtide.errors import BadInput, EmptyWindow, printable
from ragtide.history.attempt import waiting_runs
from ragtide.history.baselines import find_baselines
from ragtide.history.store import Store
from ragtide.progress import notice
from ragtide.run.request import RunRequest
from ragtide.serving.events import EVENT, RESOURCE, watched
from ragtide.serving.launch import launch
from ragtide.serving.notifications import webhook_url
from ragtide.serving.served import announce, claimed, lasting_password, password_file
from ragtide.serving.server import any_server
from ragtide.serving.signals import recent_runs
from ragtide.serving.watchdog import Watchdog
from ragtide.serving.watcher import Watcher
from ragtide.suite.suite import Suite
from ragtide.systems.kb_state import observe

_FROM_EVENT = {
    "sync": {
        "__prefect_kind": "json",
        "value": {"__prefect_kind": "jinja", "template": "{{ event.payload | tojson }}"},
    },
    "event": "{{ event.id | string }}",
}


def serve(
    suites: Mapping[Path, Suite],
    port: int | None,
    flow: Flow[..., Any],
    check: Callable[[RunRequest], object],
) -> None:
    """Deploy `flow` for each suite, until Ctrl-C or SIGTERM. `check` raises for a suite that cannot run."""
    if len({suite.name for suite in suites.values()}) < len(suites):
        raise BadInput("Two of these suites have one name. Give each its own `name`.")
    check = partial(_check_unless_quiet, check)
    deployments = [_deployment(path, suite, flow, check) for path, suite in suites.items()]
    stores = [Store(root) for root in dict.fromkeys(suite.store for suite in suites.values())]
    with ExitStack() as stack:
        for store in stores:
            stack.enter_context(claimed(store))
        watchers = [
            Watcher(suite, suite.schedule.on_sync, state.version)
            for suite in suites.values()
            if suite.schedule and suite.schedule.on_sync and (state := observe(suite))
        ]
        launched, chosen_password = None, None
        if not get_current_settings().api.url:
            given = os.environ.get("PREFECT_API_AUTH_STRING")
            chosen_password = None if given else lasting_password(stores[0])
            launched = stack.enter_context(launch(stores[0].work / "prefect", port, given or chosen_password))
        url, watchdog = stack.enter_context(any_server(launched)), Watchdog(suites, check)
        runner = Runner("ragtide", query_seconds=1, prefetch_seconds=0, limit=2 + 2 * len(suites))
        for suite, deployment in zip(suites.values(), deployments, strict=True):
            _resume(deployment_id := runner.add_deployment(deployment))
            _collect_batches(suite, deployment_id)
            _make_baseline(suite, deployment_id)
        for store in stores:
            announce(store, url, chosen_password)
        client = stack.enter_context(get_client(sync_client=True))
        stack.callback((stop := threading.Event()).set)
        has_ended = launched.has_ended if launched else lambda: False
        threading.Thread(target=watchdog.watch, args=[client, has_ended, stop], daemon=True).start()
        for watcher in watchers:
            threading.Thread(target=watcher.watch, args=[client, stop], daemon=True).start()
        for suite in suites.values():
            notice(f"{suite.name}: {_when(suite)}. Store: {suite.store}")
        print(f"Prefect's UI: {get_current_settings().ui_url or url.removesuffix('/api')}")
        if launched:
            # The password itself is not printed, since this output often goes to a log that others can read.
            where = password_file(stores[0]) if chosen_password else "PREFECT_API_AUTH_STRING"
            print(printable(f"To log in there, paste the whole text of {where}"))
        sys.stdout.flush()
        with suppress(KeyboardInterrupt):
            asyncio.run(runner.start())


def _check_unless_quiet(check: Callable[[RunRequest], object], request: RunRequest) -> None:
    """Check a suite. A log with no recent rows is no fault of the suite, and must not stop later runs."""
    try:
        check(request)
    except EmptyWindow as error:
        notice(f"{error} The suite is served all the same.")


def _deployment(
    path: Path, suite: Suite, flow: Flow[..., Any], check: Callable[[RunRequest], object]
) -> RunnerDeployment:
    schedule = suite.schedule
    if not schedule or not (schedule.cron or schedule.on_sync):
        raise BadInput(f"{path}: nothing would start a run. Add [schedule] with cron or on_sync.")
    try:
        crons = [Cron(schedule.cron, timezone=schedule.timezone)] if schedule.cron else []
    except ValueError:
        raise BadInput(
            f'{path}: schedule.cron: "{schedule.cron}" is not valid. Write one like "0 2 * * *".'
        ) from None
    if suite.notify:
        webhook_url(suite.notify)
    check(RunRequest(suite, path))
    resources = [
        RESOURCE.format(schedule.on_sync),
        RESOURCE.format(watched(schedule.on_sync or "", suite.name)),
    ]
    trigger = DeploymentEventTrigger(
        expect={EVENT}, match={"prefect.resource.id": resources}, parameters=_FROM_EVENT
    )
    deployment: Any = flow.to_deployment(
        re.sub(r"[/%&<>]", "-", printable(suite.name)),
        parameters={"suite": str(path.resolve()), "store": str(suite.store)},
        schedules=crons,
        triggers=[trigger] if schedule.on_sync else [],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return deployment  # type: ignore[no-any-return]


def _resume(deployment_id: Any) -> None:
    """Reschedule the runs that were cut short when `serve` stopped. One no longer needed skips itself."""
    cut_short = (
        StateType.PENDING,
        StateType.RUNNING,
        StateType.CRASHED,
        StateType.CANCELLING,
        StateType.CANCELLED,
    )
    last = {
        run.auto_scheduled: run
        for run in recent_runs(deployment_id)
        if run.state_type in cut_short and (run.auto_scheduled or run.parameters.get("sync") is not None)
    }
    with get_client(sync_client=True) as client:
        for run in last.values():
            client.set_flow_run_state(run.id, Scheduled(), force=True)


def _collect_batches(suite: Suite, deployment_id: Any) -> None:
    """Finish the runs that wait for a batch, even those that Prefect does not remember."""
    if waiting_runs(Store(suite.store), suite.name):
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(deployment_id, parameters={"collect": True})


def _make_baseline(suite: Suite, deployment_id: Any) -> None:
    """Start a run if the suite has no baseline, or the first sync would have nothing to fail against."""
    if not find_baselines(Store(suite.store), suite.name).baseline:
        notice(f"{suite.name} has no baseline, so it runs now.")
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(deployment_id, parameters={"first": True})


def _when(suite: Suite) -> str:
    cron, kb = (suite.schedule.cron, suite.schedule.on_sync) if suite.schedule else (None, None)
    return "runs " + " and ".join(filter(None, [cron and f'at "{cron}"', kb and f"after each sync of {kb}"]))
