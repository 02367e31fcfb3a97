"""The event that says a sync has finished. It is posted directly, as `emit_event` can lose it silently."""

import os
from base64 import b64encode
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import httpx

from ragtide.errors import RagtideError
from ragtide.records import digest

EVENT, RESOURCE = "ragtide.kb.synced", "ragtide.kb.{}"


def watched(kb: str, suite: str) -> str:
    """Return the name under which a suite's watcher announces syncs.

    Each suite has its own, or two suites would each get both events.
    """
    return f"{kb}.{digest(suite)[:8]}"


def post_sync(api_url: str, kb: str, payload: dict[str, Any], password: str | None) -> bool:
    """Deliver the event, and return whether any deployment waits for it."""
    resource = RESOURCE.format(kb)
    event = {
        "id": str(uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": EVENT,
        "resource": {"prefect.resource.id": resource},
        "payload": payload,
    }
    auth = password or os.environ.get("PREFECT_API_AUTH_STRING")
    key = os.environ.get("PREFECT_API_KEY")
    header = f"Basic {b64encode(auth.encode()).decode()}" if auth else key and f"Bearer {key}"
    try:
        url = httpx.URL(api_url)
        with httpx.Client(
            base_url=url,
            headers={"Authorization": header} if header else None,
            timeout=20,
            trust_env=url.host not in ("127.0.0.1", "localhost"),
        ) as client:
            client.post("events", json=[event]).raise_for_status()
            automations = client.post("automations/filter", json={})
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        what = (
            f"HTTP {error.response.status_code}"
            if isinstance(error, httpx.HTTPStatusError)
            else type(error).__name__
        )
        raise RagtideError(
            f"The event did not reach {api_url.rpartition('@')[2]} ({what}). "
            "Start `ragtide serve`, or check PREFECT_API_URL and PREFECT_API_AUTH_STRING."
        ) from None
    return automations.is_error or any(
        repr(resource) in str(found["trigger"]) for found in automations.json()
    )
