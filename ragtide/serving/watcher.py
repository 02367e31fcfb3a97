"""The watcher of a knowledge base that can be polled: a folder, or Bedrock's ingestion jobs."""

import json
import secrets
import threading
import time

from prefect.client.orchestration import SyncPrefectClient

from ragtide.errors import RagtideError
from ragtide.files import replace_file
from ragtide.history.store import Store, rows
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.serving.events import post_sync, watched
from ragtide.suite.suite import Suite
from ragtide.systems.kb_state import Debouncer, Pace, observe, poll_seconds, settle_seconds

_LAST_STATE = """
select kb_state from runs where suite = $1 and kb_state is not null and not trial
order by finished_at desc limit 1
"""


class Watcher:
    """Announces syncs. It remembers the last version announced, so it catches up on one that it missed."""

    def __init__(self, suite: Suite, kb: str, version: str) -> None:
        self._suite, self._kb, store = suite, kb, Store(suite.store)
        self._mark = store.work / f"{digest(suite.name, kb)[:16]}.watched"
        try:
            json.loads(self._mark.read_bytes())
        except (FileNotFoundError, ValueError):
            with store.connect(["runs"]) as connection:
                last = rows(connection, _LAST_STATE, suite.name)
            self._remember(last[0]["kb_state"] if last else version)

    def watch(self, client: SyncPrefectClient, stop: threading.Event) -> None:
        debouncer, complaint = Debouncer(settle_seconds(self._suite)), None
        pace = Pace(self._suite)
        while not stop.is_set():
            wait, start = poll_seconds(self._suite), time.process_time()
            try:
                state, mark = observe(self._suite), json.loads(self._mark.read_bytes())
                if state and state.version == mark["version"]:
                    wait = pace.after(time.process_time() - start)
                if debouncer.settled(state) and state and state.version != mark["version"]:
                    # With `change`, going back to an earlier state counts as a new sync, but a repeated event
                    # does not.
                    post_sync(client, watched(self._kb, self._suite.name), mark | {"version": state.version})
                    self._remember(state.version)
                    notice(f"{self._suite.name}: {self._kb} is now at version {state.version}.")
                complaint = None
            except (RagtideError, OSError) as error:
                if str(error) != complaint:
                    notice(f"{self._suite.name}: {error} Still watching.")
                complaint = str(error)
            stop.wait(wait)

    def _remember(self, version: str) -> None:
        replace_file(self._mark, json.dumps({"version": version, "change": secrets.token_hex(6)}).encode())
