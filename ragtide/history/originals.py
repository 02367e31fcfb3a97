"""The run that a rescoring was made from."""

from ragtide.history.store import Store, rows
from ragtide.records import Row


def original_of(store: Store, run_id: str) -> Row:
    """Return the run's row in `runs` or, if it is a rescoring, its original's."""
    with store.connect(["runs"], runs=[run_id]) as connection:
        (run,) = rows(connection, "from runs")
    return original_of(store, run["rescore_of"]) if run["rescore_of"] else run
