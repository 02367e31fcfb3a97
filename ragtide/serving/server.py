"""The Prefect server that a flow runs on: the configured one, else one of ragtide's own."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings
from prefect.utilities.annotations import quote
from yarl import URL

from ragtide.errors import Stopped
from ragtide.serving.launch import Launched, launch

P = ParamSpec("P")
R = TypeVar("R")


class FlowWithServer(Flow[P, R]):
    """A flow that starts ragtide's own server if none is configured.

    Prefect's temporary server is slow to start, prints tracebacks, and survives `kill -9`.
    """

    def __init__(self, fn: Callable[P, R]) -> None:
        # Validation would copy a list of rows, and knows nothing of frames.
        super().__init__(fn, validate_parameters=False, persist_result=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Prefect would walk through every row of a list.
        quoted = [quote(value) if isinstance(value, list) else value for value in args]
        with any_server():
            return super().__call__(*quoted, **kwargs)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Tell Prefect only plain values and the names of settings. It must get neither rows nor secrets."""
        plain = {
            name: value if isinstance(value, str | int | Path | None) else "…"
            for name, value in parameters.items()
        }
        return super().serialize_parameters(
            plain | {"settings": dict.fromkeys(parameters.get("settings") or (), "…")}
        )


def _check_health(url: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise Stopped(
                f"The Prefect server at {URL(url).with_user(None)} does not answer ({type(error).__name__}). "
                "Start it, unset PREFECT_API_URL, or pass --direct."
            )


@contextmanager
def any_server(launched: Launched | None = None) -> Iterator[str]:
    """Yield the URL of the configured server, or else of `launched`, or else of a new temporary one."""
    if url := get_current_settings().api.url:
        _check_health(url)
        yield url
    else:
        with nullcontext(launched) if launched else launch() as server, _own_server(server) as url:
            yield url


@contextmanager
def _own_server(launched: Launched) -> Iterator[str]:
    # Prefect imports these as a flow starts. Here they load while the server is still getting ready.
    for name in ("fastapi.encoders", "prefect.artifacts", "prefect.flow_engine", "prefect.task_engine"):
        import_module(name)
    url, password = launched.url(), launched.password
    with temporary_settings(
        {
            "api.url": url,
            "api.auth_string": password,
            "api.key": None,
            "ui_url": url.removesuffix("/api"),
            # The server is the same installation of Prefect.
            "client.server_version_check_enabled": False,
        }
    ):
        try:
            yield url
        finally:
            # If left until exit, these workers would try a server that is gone and print long errors. They
            # are drained in a thread because inside an event loop `drain_all` only returns a coroutine.
            with ThreadPoolExecutor(1) as thread:
                for worker in (EventsWorker, APILogWorker):
                    thread.submit(worker.drain_all, timeout=5)
