"""The views as users see them: the committed runs, completed by the labels that people gave since."""

from collections.abc import Collection
from pathlib import Path

import duckdb
import pyarrow as pa

from ragtide.history.schemas import TABLES
from ragtide.history.store import Store, rows
from ragtide.suite.loading import find_store

_PEOPLE = """
create {scope} table people as
with votes as (select subject, avg(value) as value, avg(value) > 0.5 as passed from labels
    where drawn = 'all' group by subject)
select subject, votes.value, votes.passed,
    mode(label order by file) filter (labels.passed = votes.passed) as label,
    string_agg(rater || ': ' || label || coalesce('. ' || comment, ''), chr(10) order by file) as reason
from votes join labels using (subject) group by all
"""
_SCORES = """
alter view scores rename to committed_scores;
create {scope} view scores as
select s.* replace (
    if(p.subject is null, s.status, 'scored') as status, coalesce(p.value, s.value) as value,
    coalesce(p.passed, s.passed) as passed, coalesce(p.label, s.label) as label,
    coalesce(p.reason, s.reason) as reason)
from committed_scores s left join people p on s.subject = p.subject
"""
_WAITING = """
select run_id, metric from estimates join runs using (run_id)
semi join (from labels where drawn = 'all') using (suite, metric) where slice = 'all' and pending > 0
"""
_LABELLED = """
select run_id || metric as metric, status, value, passed, label, conversation_id, stratum, weight,
    ['all', 'stratum=' || slice] as slices
from scores semi join waiting using (run_id, metric) join items using (run_id, item_id)
order by run_id, metric, item_id
"""
_REVISED = (
    *("mean", "low", "high", "pass_rate", "scored", "pending"),
    *("mean_if_failed_0", "mean_if_failed_1", "labels"),
)


def connect(
    store: Store, tables: Collection[str] = (), *, runs: Collection[str] = (), own: bool = False
) -> duckdb.DuckDBPyConnection:
    """Connect as `Store.connect` does, and fill in each `human_label` score that has been labelled."""
    wanted = set(tables or TABLES)
    if not wanted & {"scores", "estimates"}:
        return store.connect(wanted, runs=runs, own=own)
    connection, scope = store.connect({*wanted, "labels"}, runs=runs, own=own), "" if own else "temp"
    if rows(connection, "from labels where drawn = 'all' limit 1"):
        if "scores" in wanted:
            connection.execute(f"{_PEOPLE}; {_SCORES}".format(scope=scope))
        if "estimates" in wanted:
            _revise_estimates(store, connection, scope)
    return connection


def open_history(store: str | Path | None = None) -> duckdb.DuckDBPyConnection:
    """Return a DuckDB connection with a view for each table, over the runs committed so far."""
    return connect(Store(find_store(store)), own=True)


def _revise_estimates(store: Store, connection: duckdb.DuckDBPyConnection, scope: str) -> None:
    if not (waiting := rows(connection, _WAITING)):
        return
    # This import takes half a second, and most stores have no labels.
    from ragtide.metrics.stats.estimates import estimate

    with connect(store, ["scores", "items"], runs={row["run_id"] for row in waiting}) as own:
        own.register("waiting", pa.Table.from_pylist(waiting))
        revised = estimate(own.sql(_LABELLED).pl())
    connection.register("revised", pa.Table.from_pylist(revised, TABLES["estimates"]))
    connection.execute(f"create {scope} table revised_estimates as from revised; drop view revised")
    columns = ", ".join(f"if(r.metric is null, e.{name}, r.{name}) as {name}" for name in _REVISED)
    connection.execute(f"""
        alter view estimates rename to committed_estimates;
        create {scope} view estimates as
        select e.* exclude (place) replace ({columns})
        from (select *, row_number() over () as place from committed_estimates) e
        left join revised_estimates r on r.metric = e.run_id || e.metric and r.slice = e.slice
        order by place
    """)
