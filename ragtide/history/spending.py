"""What stopped runs spent. A later run records it, once, so that the history's cost is all that was paid."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice

from ragtide.calls.journal import Call
from ragtide.history.attempt import Attempt, attempts, locked


def own_calls(attempt: Attempt) -> Iterator[Call]:
    return attempt.journal.paid_by(attempt.state.run_id)


def recorded(attempt: Attempt) -> int:
    """Return how many of the run's first calls another run has already recorded."""
    counts = attempt.state.recorded_by.items()
    return max((count for run_id, count in counts if attempt.store.is_committed(run_id)), default=0)


@contextmanager
def taking_over(attempt: Attempt) -> Iterator[dict[str, list[Call]]]:
    """Yield, by run, the unrecorded calls of stopped runs that this run is to record.

    These are the suite's stopped runs, and those whose judgments were reused. Each is marked first and stays
    locked meanwhile. The mark counts once this run is committed.
    """
    reused, found = {call.id for call in attempt.journal if call.restored}, {}
    with ExitStack() as held:
        for other in attempts(attempt.store):
            if other.folder == attempt.folder or attempt.store.is_committed(other.state.run_id):
                continue
            related = other.state.suite in (attempt.state.suite, "") or any(
                c.id in reused for c in own_calls(other)
            )
            if related and held.enter_context(locked(other)) and other.reload():
                done = recorded(other)
                if calls := list(islice(own_calls(other), done, None)):
                    other.state.recorded_by[attempt.state.run_id] = done + len(calls)
                    other.save()
                    found[other.state.run_id] = calls
        yield found
