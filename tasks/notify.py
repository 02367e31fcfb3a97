"""Telling people of a run that failed, was inconclusive, or crashed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from prefect.blocks.core import Block

from ragtide.errors import BadInput
from ragtide.progress import notice
from ragtide.report.markdown import summary_markdown
from ragtide.suite.continuous import Notify
from ragtide.suite.suite import Suite


def webhook_url(settings: Notify) -> str | None:
    if not settings.webhook or not settings.webhook.startswith("${env:"):
        return settings.webhook
    if not (url := os.environ.get(name := settings.webhook[6:-1], "").strip()).startswith("http"):
        raise BadInput(f"notify.webhook: the environment variable {name} holds no URL. Set it.")
    return url


def notify_of_verdict(suite: Suite, summary: dict[str, Any]) -> None:
    if summary["verdict"] != "pass":
        facts = {key: summary[key] for key in ("run_id", "verdict", "trigger", "kb_version", "findings")}
        _send(suite, facts, summary_markdown(summary))


def notify_of_crash(suite: Suite, reason: str) -> None:
    _send(suite, {"verdict": "crashed"}, f"{suite.name}: the run could not finish. {reason}")


@contextmanager
def notifying_of_errors(suite: Suite) -> Iterator[None]:
    if suite.notify:
        webhook_url(suite.notify)
    try:
        yield
    except Exception as error:
        notify_of_crash(suite, str(error) or type(error).__name__)
        raise


def _send(suite: Suite, facts: dict[str, Any], text: str) -> None:
    """A notification that fails is reported, and changes nothing about the run."""
    if not (settings := suite.notify):
        return
    try:
        if url := webhook_url(settings):
            httpx.post(url, json={"suite": suite.name, **facts, "text": text}, timeout=20).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # Not the error's own text: it quotes the URL, which is often the secret.
        what = (
            error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        notice(f"The webhook could not be notified ({what}). Check notify.webhook.")
    try:
        if settings.block:
            block: Any = Block.load(settings.block, _sync=True)  # type: ignore[call-arg]
            block.notify(text, f"ragtide: {suite.name} {facts['verdict']}", _sync=True)
    except Exception as error:
        notice(
            f"The block {settings.block} could not be notified ({type(error).__name__}). Check notify.block."
        )
