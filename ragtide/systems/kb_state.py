"""The state of a suite's knowledge base, where it can be seen from outside."""

import time
from collections import deque
from datetime import datetime
from pathlib import Path

from ragtide.calls.retries import Pool, run_async
from ragtide.datasets.documents.cache import FolderCache
from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.files import matching
from ragtide.errors import CallFailed, Stopped
from ragtide.files import PathLike
from ragtide.records import KbState
from ragtide.suite.continuous import Schedule
from ragtide.suite.suite import Suite
from ragtide.suite.systems import BedrockRetriever, FolderRetriever

_IDLE_SHARE = 0.02
"""Watching a folder that stands still takes this share of a core at most. docs/documents.md says so too."""


def folder_of(suite: Suite, work: Path, read_only: bool = False) -> Folder | None:
    """Return the suite's folder as it is now, with its cache in a store's `work` folder."""
    if not (root := suite.documents_path):
        return None
    return Folder(root, _own_files(suite), FolderCache(root, work, read_only))


def _own_files(suite: Suite) -> list[PathLike]:
    return [*matching(suite.dataset, suite.read).values(), *filter(None, [suite.read.qrels]), suite.store]


def observe(suite: Suite, folder: Folder | None = None) -> KbState | None:
    """Return the knowledge base's current state, or that of its `folder`, or None if it cannot be seen.

    Bedrock's ingestion jobs are read only with `on_sync`, as they need permissions of their own.
    """
    if isinstance(suite.retriever, FolderRetriever):
        folder = folder or Folder(suite.retriever.path, _own_files(suite), trust_stamps=True)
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


class Pace:
    """Tells how long to wait between looks at a knowledge base that stands still."""

    def __init__(self, suite: Suite) -> None:
        self._least = poll_seconds(suite)
        self._adapts = (
            isinstance(suite.retriever, FolderRetriever) and not (suite.schedule or Schedule()).poll
        )
        # The cheapest of a few looks counts, because one that hashes new files says little about the next.
        self._costs = deque([0.0], maxlen=3)

    def after(self, cpu_seconds: float) -> float:
        """Return the wait after a look that took this long."""
        self._costs.append(cpu_seconds)
        return max(self._least, min(self._costs) / _IDLE_SHARE) if self._adapts else self._least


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
