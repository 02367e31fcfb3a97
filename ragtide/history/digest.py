"""A run without its texts: all that a comparison needs, small enough to hold for any run."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import duckdb
import polars as pl

from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.records import Row

TABLES = ("items", "retrievals", "contexts", "answers", "scores", "diagnoses", "documents", "estimates")
PAIR_KEY = r"""md5(to_json([
    list_transform([question, answerable::varchar], lambda text: regexp_replace(text, '\s+', '', 'g')),
    list_sort(list_transform(reference, lambda text: regexp_replace(text, '\s+', '', 'g')))
]))"""
"""This SQL hashes what must be equal, besides the id, for an item to be the same in two runs.

Gold ids are left out: when documents are renamed, a question must not leave the comparison.
"""
_ITEMS = f"""
select item_id, conversation_id, content_hash, {PAIR_KEY} as pair_key,
    coalesce(retrievals.status = 'failed' or answers.status = 'failed', false) as call_failed,
    stratum, slice, weight, answerable, gold_ids, cause,
    left(question, 200) as question, holds_reference, answers.status is not null as answered,
    coalesce(retrievals.status = 'ok', false) as retrieved,
    coalesce(list_transform(citations, lambda citation: citation.source), []) as cited,
    coalesce(sources, []) as sources, coalesce(hashes, []) as hashes,
    coalesce(spellings, []) as spellings
from items left join retrievals using (item_id) left join answers using (item_id)
left join diagnoses using (item_id) left join (
    select item_id, list(source order by rank) as sources, list(hash order by rank) as hashes,
        list(coalesce(gold_id, source) order by rank) as spellings
    from (select item_id, rank, source, gold_id, md5(text)[:12] as hash from contexts) group by item_id
) using (item_id)
order by item_id
"""
"""In this SQL, `spellings` holds each source as the gold id that it matches, if there is one."""
PAIRED = "coalesce((settings ->> '$.gate.paired')::boolean, true)"
"""This SQL on `runs` says whether the run is to be compared item by item."""
_RUN = f"select coalesce(suite_file, settings ->> 'dataset') as origin, {PAIRED} as paired from runs"
_SCORES = "select item_id, metric, signature, status, value, passed from scores order by metric, item_id"


@dataclass(frozen=True)
class RunDigest:
    run_id: str
    items: pl.DataFrame
    scores: pl.DataFrame
    documents: dict[str, str]
    estimates: list[Row]
    origin: str | None = None
    """For a stored run, this is its suite's file, or else its dataset."""
    paired: bool = True
    """For a stored run, this is false if its gate had `paired = false`."""

    def some(self, ids: Collection[str]) -> dict[str, Row]:
        found = self.items.filter(pl.col("item_id").is_in(pl.Series(list(ids), dtype=pl.String).implode()))
        return {row["item_id"]: row for row in found.to_dicts()}


def digest_of(run_id: str, connection: duckdb.DuckDBPyConnection) -> RunDigest:
    """Build a run's digest from a connection to its `TABLES`."""
    documents = {row["source"]: row["hash"] for row in rows(connection, "from documents")}
    items, scores = (connection.sql(query).pl() for query in (_ITEMS, _SCORES))
    return RunDigest(run_id, items, scores, documents, rows(connection, "from estimates"))


def stored_digest(store: Store, run_id: str) -> RunDigest:
    with connect(store, TABLES, runs=[run_id]) as connection:
        (run,) = rows(connection, _RUN)
        return replace(digest_of(run_id, connection), origin=run["origin"], paired=run["paired"])
