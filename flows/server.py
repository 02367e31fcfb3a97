"""The Prefect server that a flow runs on: the configured one, else one of ragtide's own."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.request import getproxies

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings
from yarl import URL

from ragtide import NO_TELEMETRY
from ragtide.errors import Stopped

P = ParamSpec("P")
R = TypeVar("R")


class FlowWithServer(Flow[P, R]):
    """Prefect's own temporary server is slow to start, prints tracebacks, and survives `kill -9`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        url = get_current_settings().api.url
        with configured_server(url) if url else own_server():
            return super().__call__(*args, **kwargs)


@contextmanager
def configured_server(url: str) -> Iterator[str]:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise Stopped(
                f"The Prefect server at {URL(url).with_user(None)} does not answer ({type(error).__name__}). "
                "Start it, unset PREFECT_API_URL, or pass --direct."
            )
    yield url


@contextmanager
def own_server(home: Path | None = None, port: int | None = None) -> Iterator[str]:
    """With a `home`, a whole server whose database lasts. Without, a throwaway behind a password."""
    password = os.environ.get("PREFECT_API_AUTH_STRING") if home else f"ragtide:{secrets.token_urlsafe()}"
    # Without the user's Prefect settings, which may name a real database.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= NO_TELEMETRY | ({"PREFECT_SERVER_API_AUTH_STRING": password} if password else {})
    arguments = [str(home), *([] if port is None else [str(port)])] if home else []
    # A proxy could not reach this machine's loopback, and must not see the password.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if getproxies() and bypassed != "*" and "127.0.0.1" not in bypassed:
        os.environ["no_proxy"] = f"{bypassed},127.0.0.1".lstrip(",")
    # The server ends when its standard input does, which also holds after `kill -9`. Its own session keeps
    # Ctrl-C from ending it before the flow has reported its state.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "ragtide.flows.server_process", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
        text=True,
    ) as server:
        url = server.stdout.readline().strip() if server.stdout else ""
        if not url.startswith("http"):
            raise Stopped(f"The Prefect server did not start: {url}")
        with temporary_settings(
            {"api.url": url, "api.auth_string": password, "api.key": None, "ui_url": url.removesuffix("/api")}
        ):
            try:
                yield url
            finally:
                # Left until exit, these would try a server that is gone, and say so at length. They go
                # through a thread because inside an event loop they only return a coroutine.
                with ThreadPoolExecutor(1) as thread:
                    for worker in (EventsWorker, APILogWorker):
                        thread.submit(worker.drain_all, timeout=5)
