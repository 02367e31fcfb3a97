"""The event that says a sync has finished. It is posted directly, as `emit_event` can lose it silently."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import get_current_settings

from ragtide.calls.network import LOOPBACK
from ragtide.errors import RagtideError
from ragtide.records import digest

EVENT, RESOURCE = "ragtide.kb.synced", "ragtide.kb.{}"


def configured_url() -> str | None:
    """Return the address of the server that the environment or Prefect's profile names."""
    return os.environ.get("PREFECT_API_URL") or get_current_settings().api.url


def watched(kb: str, suite: str) -> str:
    """Return the name under which a suite's watcher announces syncs.

    Each suite has its own, or two suites would each get both events.
    """
    return f"{kb}.{digest(suite)[:8]}"


@contextmanager
def connected(own_url: str | None, own_password: str | None) -> Iterator[SyncPrefectClient]:
    """Yield a client for the server in PREFECT_API_URL, else the store's, else that of Prefect's profile.

    The store's password goes to the store's server alone, and a profile's to no server but the profile's.
    """
    api = get_current_settings().api
    if not (url := os.environ.get("PREFECT_API_URL") or own_url or api.url):
        raise RagtideError("No `ragtide serve` is running on this store. Start one, or set PREFECT_API_URL.")
    password: str | None
    if own_password and _same(url, own_url):
        password, key = own_password, None
    elif not api.url or _same(url, api.url):
        password, key = (
            secret.get_secret_value() if secret else None for secret in (api.auth_string, api.key)
        )
    else:
        password, key = os.environ.get("PREFECT_API_AUTH_STRING"), os.environ.get("PREFECT_API_KEY")
    with _delivering(url):
        proxies = {"trust_env": httpx.URL(url).host not in LOOPBACK}
        client = SyncPrefectClient(url, auth_string=password, api_key=key, httpx_settings=proxies)
    with client:
        yield client


def post_sync(client: SyncPrefectClient, kb: str, payload: dict[str, Any]) -> None:
    event = {
        "id": str(uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": EVENT,
        "resource": {"prefect.resource.id": RESOURCE.format(kb)},
        "payload": payload,
    }
    with _delivering(str(client.api_url)):
        client.request("POST", "/events", json=[event])


def has_listener(client: SyncPrefectClient, kb: str) -> bool:
    """Return whether a deployment may be waiting for this knowledge base's syncs."""
    try:
        automations = client.request("POST", "/automations/filter", json={}).json()
    except httpx.HTTPError:
        return True
    return any(repr(RESOURCE.format(kb)) in str(found["trigger"]) for found in automations)


def _same(url: str, other: str | None) -> bool:
    first, second = (text.rstrip("/").replace("//localhost:", "//127.0.0.1:") for text in (url, other or ""))
    return first == second


@contextmanager
def _delivering(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        what = (
            f"HTTP {error.response.status_code}"
            if isinstance(error, httpx.HTTPStatusError)
            else type(error).__name__
        )
        raise RagtideError(
            f"The event did not reach {url.rpartition('@')[2]} ({what}). "
            "Start `ragtide serve`, or check PREFECT_API_URL and PREFECT_API_AUTH_STRING."
        ) from None
