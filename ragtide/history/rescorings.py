"""A run's rescorings: later runs that hold its answers, scored by other metrics or another judge."""

from collections.abc import Collection, Mapping

import polars as pl

from ragtide.history.digest import RunDigest, stored_digest
from ragtide.history.store import Store, rows
from ragtide.metrics.stats.checks import FAILURE_LIMIT

_RESCORINGS = """
select run_id, map(list(metric), list(signature)) as signatures
from runs join estimates using (run_id) where rescore_of = $1 and slice = 'all'
group by run_id, rescored_at order by rescored_at desc
"""


def covers(signatures: Mapping[str, str], wanted: Mapping[str, Collection[str]]) -> bool:
    """Return whether a run has each wanted metric, under one of the signatures that are given for it."""
    return all(signatures.get(name) in own for name, own in wanted.items())


def find_rescoring(store: Store, original: str, wanted: Mapping[str, Collection[str]]) -> str | None:
    """Return the original's latest rescoring that has the wanted signatures and is complete."""
    with store.connect(["estimates"]) as connection:
        found = rows(connection, _RESCORINGS, original)
    for run in found:
        if covers(dict(run["signatures"]), wanted) and is_complete(stored_digest(store, run["run_id"])):
            return str(run["run_id"])
    return None


def is_complete(run: RunDigest) -> bool:
    """Return whether few enough scores failed for the rest to stand for the run.

    Items on which the system's own call failed are left out, as no rescoring can mend those.
    """
    tried = run.scores.filter(pl.col("status") != "not_applicable").join(
        run.items.filter(~pl.col("call_failed")), on="item_id", how="semi"
    )
    shares = tried.group_by("metric").agg(failed=(pl.col("status") == "failed").mean())
    return not (shares["failed"] > FAILURE_LIMIT).any()
