"""The checks that keep `serve` from going on silently when it cannot run anything."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient

from ragtide.errors import RagtideError
from ragtide.progress import notice
from ragtide.run.request import RunRequest
from ragtide.serving.notifications import notify_of_trouble, remember_recipients
from ragtide.suite.loading import load_suite
from ragtide.suite.suite import Suite

_EVERY, _LONGEST_SILENCE = 1.0, 120.0
"""These are the seconds between checks, and the longest that a server may be silent, as in a restart."""


class Watchdog:
    def __init__(self, suites: Mapping[Path, Suite], check: Callable[[RunRequest], object]) -> None:
        """Set up the checks. `check` raises for a suite that cannot run."""
        self._suites, self._check = dict(suites), check
        self._checked = dict(suites)
        self._problems: dict[Path, list[str]] = {path: [] for path in suites}
        """This holds each file's problem at the last two checks."""
        remember_recipients(self._suites)

    def watch(self, client: SyncPrefectClient, has_ended: Callable[[], bool], stop: threading.Event) -> None:
        answered_at = time.monotonic()
        while not stop.wait(_EVERY):
            for path in self._suites:
                self._check_file(path)
            if has_ended():
                self._give_up("its Prefect server has ended")
            if client.api_healthcheck() is None:
                answered_at = time.monotonic()
            elif time.monotonic() - answered_at > _LONGEST_SILENCE:
                self._give_up(f"its Prefect server has not answered for {_LONGEST_SILENCE:g} seconds")

    def _check_file(self, path: Path) -> None:
        try:
            suite = self._suites[path] = load_suite(path, store=str(self._suites[path].store))
            # The whole check reads the dataset, so it runs only for new settings, and at most twice.
            if suite != self._checked[path]:
                self._checked[path] = suite if self._problems[path] else self._checked[path]
                self._check(RunRequest(suite, path))
                self._checked[path] = suite
        except RagtideError as error:
            earlier, self._problems[path] = self._problems[path], [*self._problems[path][-1:], str(error)]
            # A problem is reported once, when seen a second time, since an editor may still be saving the
            # file.
            if earlier[-1:] == [str(error)] and earlier != self._problems[path]:
                notice(text := f"Its file is broken, so no run can start. {error}")
                notify_of_trouble(self._suites[path], text)
        else:
            self._problems[path] = []
            remember_recipients(self._suites)

    def _give_up(self, why: str) -> None:
        notice(text := f"`ragtide serve` has stopped, because {why}. Start it again.")
        for suite in self._suites.values():
            notify_of_trouble(suite, text)
        # Prefect's runner would try to reach the server for minutes as it stops. Its flow runs end with us.
        os._exit(3)
