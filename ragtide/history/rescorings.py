"""A run's rescorings: later runs that hold its answers, scored by other metrics or another judge."""

import json
from collections.abc import Collection, Mapping

from ragtide.history.store import Store, rows
from ragtide.records import Row

_RESCORINGS = """
select run_id, details, map(list(metric), list(signature)) as signatures
from runs join estimates using (run_id) where rescore_of = $1 and slice = 'all'
group by run_id, details, rescored_at order by rescored_at desc
"""


def original_of(store: Store, run_id: str) -> Row:
    """Return the run's row in `runs` or, if it is a rescoring, its original's."""
    with store.connect(["runs"], runs=[run_id]) as connection:
        (run,) = rows(connection, "from runs")
    return original_of(store, run["rescore_of"]) if run["rescore_of"] else run


def covers(signatures: Mapping[str, str], wanted: Mapping[str, Collection[str]]) -> bool:
    """Return whether a run has each wanted metric, under one of the signatures that are given for it."""
    return all(signatures.get(name) in own for name, own in wanted.items())


def find_rescoring(store: Store, original: str, wanted: Mapping[str, Collection[str]]) -> str | None:
    """Return the original's latest rescoring that has the wanted signatures and is complete."""
    with store.connect(["estimates"]) as connection:
        found = rows(connection, _RESCORINGS, original)
    for run in found:
        if covers(dict(run["signatures"]), wanted) and is_complete(json.loads(run["details"])["findings"]):
            return str(run["run_id"])
    return None


def is_complete(findings: Collection[Row]) -> bool:
    """Return whether few enough scores failed for the rest to stand for the run."""
    return all(finding["kind"] != "failures" for finding in findings)
