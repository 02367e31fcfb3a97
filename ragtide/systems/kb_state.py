"""The state of a suite's knowledge base, where it can be seen from outside."""

import time
from datetime import datetime

from ragtide.calls.retries import Pool, run_async
from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.files import matching
from ragtide.errors import CallFailed, Stopped
from ragtide.records import KbState
from ragtide.suite.continuous import Schedule
from ragtide.suite.suite import Suite
from ragtide.suite.systems import BedrockRetriever, FolderRetriever


def folder_of(suite: Suite) -> Folder | None:
    if not isinstance(suite.retriever, FolderRetriever):
        return None
    own = [*matching(suite.dataset, suite.read).values(), *filter(None, [suite.read.qrels])]
    return Folder(suite.retriever.path, without=(*own, suite.store))


def observe(suite: Suite) -> KbState | None:
    """Return the knowledge base's current state, or None if it cannot be seen.

    Bedrock's ingestion jobs are read only with `on_sync`, as they need permissions of their own.
    """
    if folder := folder_of(suite):
        return KbState(folder.version())
    if isinstance(suite.retriever, BedrockRetriever) and suite.schedule and suite.schedule.on_sync:
        return _ingestion_state(suite.retriever)
    return None


def unchanged_since(suite: Suite, moment: datetime) -> bool:
    """Return whether a Bedrock knowledge base is known to have been changed by no job since that moment."""
    if not isinstance(suite.retriever, BedrockRetriever):
        return True
    try:
        state = _ingestion_state(suite.retriever)
    except Stopped:
        return False
    return not state.busy and (state.changed_at or 0) < moment.timestamp()


def _ingestion_state(retriever: BedrockRetriever) -> KbState:
    from ragtide.systems.bedrock_syncs import read_state

    try:
        return run_async(Pool("The knowledge base", 1).call(lambda: read_state(retriever)))
    except CallFailed as error:
        raise Stopped(f"The knowledge base's ingestion jobs cannot be read: {error}") from None


def settle_seconds(suite: Suite) -> float:
    """Return how long to wait after a polled change.

    Bedrock's new vectors take minutes to become searchable.
    """
    settle = (suite.schedule or Schedule()).settle
    return (300 if isinstance(suite.retriever, BedrockRetriever) else 10) if settle is None else settle


def poll_seconds(suite: Suite) -> float:
    on_disk = isinstance(suite.retriever, FolderRetriever) and "://" not in str(suite.retriever.path)
    return (suite.schedule or Schedule()).poll or (2 if on_disk else 10)


class Debouncer:
    """Tells when a knowledge base has been unchanged for long enough."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._since = seconds, time.time()
        self._last: KbState | None = None

    def settled(self, state: KbState | None) -> bool:
        if state != self._last:
            self._last, self._since = state, time.time()
        since = min(self._since, state.changed_at) if state and state.changed_at is not None else self._since
        return not (state and state.busy) and time.time() - since >= self._seconds
