"""Serving suites: a deployment for each, a watcher where one can be, and a runner for their flow runs."""

import asyncio
import re
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Scheduled
from prefect.types.entrypoint import EntrypointType

from ragtide.errors import BadInput
from ragtide.flows.dry_run import dry_run
from ragtide.flows.launch import launch
from ragtide.flows.server import any_server
from ragtide.flows.triggered import recent_runs, triggered
from ragtide.flows.watcher import Watcher
from ragtide.history.baselines import find_baselines
from ragtide.history.store import Store
from ragtide.progress import notice
from ragtide.providers.sync_events import EVENT, RESOURCE, watched
from ragtide.suite.suite import Suite
from ragtide.tasks.knowledge import observe
from ragtide.tasks.notify import webhook_url

_FROM_EVENT = {
    "sync": {
        "__prefect_kind": "json",
        "value": {"__prefect_kind": "jinja", "template": "{{ event.payload | tojson }}"},
    },
    "event": "{{ event.id | string }}",
}


def serve(suites: Mapping[Path, Suite], port: int | None) -> None:
    """Until Ctrl-C or SIGTERM. All that can be checked is checked first."""
    if len({suite.name for suite in suites.values()}) < len(suites):
        raise BadInput("Two of these suites have one name. Give each its own `name`.")
    deployments = [_deployment(path, suite) for path, suite in suites.items()]
    stores = [Store(root) for root in dict.fromkeys(suite.store for suite in suites.values())]
    with ExitStack() as stack:
        for store in stores:
            _claim(store, stack)
        watchers = [
            Watcher(suite, suite.schedule.on_sync, state.version)
            for suite in suites.values()
            if suite.schedule and suite.schedule.on_sync and (state := observe(suite))
        ]
        url = get_current_settings().api.url
        launched = None if url else stack.enter_context(launch(stores[0].work / "prefect", port))
        url = stack.enter_context(any_server(launched))
        runner = Runner("ragtide", query_seconds=1, prefetch_seconds=0, limit=2 + 2 * len(suites))
        for suite, deployment in zip(suites.values(), deployments, strict=True):
            _resume(deployment_id := runner.add_deployment(deployment))
            _make_baseline(suite, deployment_id)
        for store in stores:
            store.server_address.write_text(url)
            stack.callback(store.server_address.unlink, missing_ok=True)
        stack.callback((stop := threading.Event()).set)
        for watcher in watchers:
            threading.Thread(target=watcher.watch, args=[url, stop], daemon=True).start()
        for suite in suites.values():
            notice(f"{suite.name}: {_when(suite)}. Store: {suite.store}")
        print(f"Prefect's UI: {get_current_settings().ui_url or url.removesuffix('/api')}", flush=True)
        with suppress(KeyboardInterrupt):
            asyncio.run(runner.start())


def _deployment(path: Path, suite: Suite) -> RunnerDeployment:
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
    dry_run(path, suite)
    resources = [
        RESOURCE.format(schedule.on_sync),
        RESOURCE.format(watched(schedule.on_sync or "", suite.name)),
    ]
    trigger = DeploymentEventTrigger(
        expect={EVENT}, match={"prefect.resource.id": resources}, parameters=_FROM_EVENT
    )
    deployment: Any = triggered.to_deployment(
        re.sub(r"[/%&<>]", "-", suite.name),
        parameters={"suite": str(path.resolve()), "store": str(suite.store)},
        schedules=crons,
        triggers=[trigger] if schedule.on_sync else [],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return deployment  # type: ignore[no-any-return]


def _claim(store: Store, stack: ExitStack) -> None:
    store.work.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(store.work / "serve.lock", timeout=0))
    except Timeout:
        raise BadInput(
            f"{store.root} is already served. Stop that `ragtide serve`, and give one all the suites."
        ) from None


def _resume(deployment_id: Any) -> None:
    """Run again what was cut short when `serve` was. A run that is no longer needed sees that for itself."""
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


def _make_baseline(suite: Suite, deployment_id: Any) -> None:
    """Take a first run now. Otherwise the first sync, however harmful, would have nothing to fail against."""
    if not find_baselines(Store(suite.store), suite.name).baseline:
        notice(f"{suite.name} has no baseline, so it runs now.")
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(deployment_id, parameters={"first": True})


def _when(suite: Suite) -> str:
    cron, kb = (suite.schedule.cron, suite.schedule.on_sync) if suite.schedule else (None, None)
    return "runs " + " and ".join(filter(None, [cron and f'at "{cron}"', kb and f"after each sync of {kb}"]))
