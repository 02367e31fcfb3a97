"""Telling people of a run that failed, was inconclusive, or crashed."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from pydantic import ValidationError

from ragtide.calls.network import trusted_authorities
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.progress import notice
from ragtide.report.markdown import summary_markdown
from ragtide.report.types import Summary
from ragtide.suite.continuous import Notify
from ragtide.suite.loading import is_suite_file, read_toml
from ragtide.suite.suite import Suite

_RECIPIENTS = "RAGTIDE_SERVED_RECIPIENTS"
"""Recipients go in this variable, not a flow parameter, as a webhook must not reach Prefect's database."""


def webhook_url(settings: Notify) -> str | None:
    if not settings.webhook or not settings.webhook.startswith("${env:"):
        return settings.webhook
    if not (url := os.environ.get(name := settings.webhook[6:-1], "").strip()).startswith("http"):
        raise BadInput(f"notify.webhook: the environment variable {name} holds no URL. Set it.")
    return url


def notify_of_verdict(suite: Suite, summary: Summary) -> None:
    if suite.notify and summary["verdict"] != "pass":
        facts = {key: summary[key] for key in ("run_id", "verdict", "trigger", "kb_version", "findings")}
        _send(suite.name, suite.notify, facts, summary_markdown(summary))


def notify_of_trouble(suite: Suite, text: str) -> None:
    if suite.notify:
        with suppress(BadInput):
            _send(suite.name, suite.notify, {"verdict": "crashed"}, f"{suite.name}: {text}")


def remember_recipients(suites: Mapping[Path, Suite]) -> None:
    """Tell the flow runs that this process starts whom to notify if they cannot read their suite's file."""
    known = {
        str(path): {"name": s.name, "notify": s.notify and s.notify.model_dump()}
        for path, s in suites.items()
    }
    os.environ[_RECIPIENTS] = json.dumps(known)


def notify_of_crash(path: PathLike, reason: str) -> None:
    """Notify of a crash. `[notify]` is read by itself, as a mistake elsewhere may have caused it."""
    if not is_suite_file(path):
        return
    remembered = json.loads(os.environ.get(_RECIPIENTS, "{}")).get(str(path), {})
    for read in (lambda: read_toml(path), lambda: remembered):
        with suppress(BadInput, ValidationError):
            name, settings = (
                str((data := read()).get("name", path.stem)),
                Notify.model_validate(data.get("notify")),
            )
            _send(name, settings, {"verdict": "crashed"}, f"{name}: the run could not finish. {reason}")
            return


@contextmanager
def notifying_of_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        notify_of_crash(path, str(error) or type(error).__name__)
        raise


def _send(suite: str, settings: Notify, facts: dict[str, Any], text: str) -> None:
    """Send a notification. If that fails, it is reported and changes nothing about the run."""
    try:
        if url := webhook_url(settings):
            body = {"suite": suite, **facts, "text": text}
            httpx.post(url, json=body, timeout=20, verify=trusted_authorities() or True).raise_for_status()
    except BadInput as error:
        notice(f"The webhook could not be notified. {error}")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The error's own text is not shown, because it quotes the URL, which is often the secret.
        what = (
            error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        notice(f"The webhook could not be notified ({what}). Check notify.webhook.")
    try:
        if settings.block:
            from prefect.blocks.core import Block

            block: Any = Block.load(settings.block, _sync=True)  # type: ignore[call-arg]
            block.notify(text, f"ragtide: {suite} {facts['verdict']}", _sync=True)
    except Exception as error:
        notice(
            f"The block {settings.block} could not be notified ({type(error).__name__}). Check notify.block."
        )
