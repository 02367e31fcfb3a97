"""What an unfinished run has spent so far."""

import json
import threading
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ragtide.history.attempt import Attempt


class Spent(NamedTuple):
    calls: int = 0
    failed: int = 0
    cost: float = 0
    unpriced: int = 0
    """The cost leaves out this many calls, whose price or usage is unknown."""


class _Reader:
    """This reads only what a journal has gained, since a page asks every second."""

    def __init__(self, path: Path, run_id: str) -> None:
        self._path, self._run_id, self._place = path, run_id, 0
        self._spent, self._reading = Spent(), threading.Lock()

    def read(self) -> Spent:
        with self._reading, self._path.open("rb") as file:
            file.seek(self._place)
            for line in file:
                try:
                    call = json.loads(line)
                except ValueError:
                    # The last line may still be being written. Any other was torn by a crash.
                    if not line.endswith(b"\n"):
                        break
                    call = {}
                self._place += len(line)
                if call.get("run_id") == self._run_id and not call["restored"]:
                    calls, failed, cost, unpriced = self._spent
                    self._spent = Spent(
                        calls + 1,
                        failed + (call["error"] is not None),
                        cost + (call["cost"] or 0),
                        unpriced + (call["cost"] is None),
                    )
            return self._spent


_reader = lru_cache(64)(_Reader)


def spent_by(attempt: Attempt) -> Spent:
    try:
        return _reader(attempt.journal.path, attempt.state.run_id).read()
    except FileNotFoundError:
        return Spent()
