"""What a command, a schedule or a Python call asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ragtide.suite.suite import Suite


@dataclass(frozen=True)
class Trigger:
    """Why a run takes place."""

    name: str = "manual"
    run_id: str | None = None
    """A sync or a cron time fixes the id, so that it is run only once."""
    kb_version: str | None = None
    """This is the announced version. Without one, the knowledge base's observed version is used."""
    ended_at: datetime | None = None
    """This is set for an imported run, which finished long before it is published."""
    is_superseded: Callable[[], bool] = bool
    """This says whether another sync has been announced since."""


@dataclass(frozen=True)
class RunRequest:
    suite: Suite
    file: Path | None = None
    """This is the suite's file, if it has one."""
    trigger: Trigger = Trigger()
    limit: int | None = None
    fresh: bool = False
    trial: bool = False
    """A trial never becomes a baseline or a last pass automatically."""
    baseline: str | None = None
    """This names the one run to compare with, in place of the suite's baseline and last pass."""
    resume: bool = False
    """An earlier run is continued even where the system may have changed."""
    changed: bool = False
    """The last run's answers are carried over where the generator would be asked the same."""
    rescore: str | None = None
    """This is the id of a stored run, whose answers are scored in place of the dataset's or the system's."""
    dry: bool = False
    """The calls are only counted, and the store is left as it is."""
    in_memory: bool = False
    """The dataset is a temporary copy of rows that a Python call gave."""

    @property
    def only_changed(self) -> bool:
        return self.changed or self.trigger.name == "sync"

    @property
    def dataset_name(self) -> str:
        return "rows" if self.in_memory else str(self.suite.dataset)
