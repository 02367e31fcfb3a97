"""What `runs --json` prints."""

from collections import Counter
from typing import Any

from ragtide.errors import Stopped
from ragtide.history.attempt import Attempt, attempts, is_running
from ragtide.history.store import Store, rows


def _batches(attempt: Attempt) -> list[dict[str, Any]]:
    try:
        return [batch.model_dump(include={"id", "lines", "submitted_at"}) for batch in attempt.batches.read()]
    except Stopped as damage:
        attempt.store.tables.report(str(damage))
        return []


def list_runs(store: Store) -> list[dict[str, Any]]:
    """Return the finished, running and stopped runs, newest first."""
    unfinished = attempts(store)
    with store.connect(["runs"]) as connection:
        runs = rows(
            connection,
            "select run_id, suite, started_at, 'finished' as status, verdict, population, items, trigger, "
            "trial, kb_version, note, rescore_of from runs",
        )
    for attempt in unfinished:
        if (state := attempt.state).suite and not store.is_committed(state.run_id):
            kept = Counter(call.stage for call in attempt.journal if call.error is None)
            runs.append(
                state.model_dump(include={"run_id", "suite", "started_at"})
                | {
                    "status": "running" if is_running(attempt) else "stopped",
                    "verdict": None,
                    "rescore_of": None,
                    "progress": {
                        "stage": state.stage,
                        "answers": kept["generate"],
                        "verdicts": kept["judge"],
                    },
                    "batches": _batches(attempt),
                }
            )
    return sorted(runs, key=lambda run: run["started_at"], reverse=True)
