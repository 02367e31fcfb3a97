"""Stage 6: the run's tables, with estimates overall and by stratum from DuckDB."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ragtide.history.staged import StagedTables
from ragtide.metrics.stats.estimates import estimate, slices_of
from ragtide.run.context import Run
from ragtide.run.shards import Shards
from ragtide.tasks.sample import Sampled
from ragtide.tasks.stage import stage

_BATCH = 10_000
# The rows are sorted, so that equal scores give exactly equal figures however they were sharded.
_SCORED = """
select metric, status, value, passed, label, conversation_id, stratum, slice, weight, answerable
from scores join items using (item_id) order by metric, item_id
"""


@stage
def aggregate(
    run: Run,
    sampled: Sampled,
    shards: Shards,
    documents: dict[str, str],
    titles: Mapping[str, str | None] | None = None,
) -> StagedTables:
    """Join the shards' tables into the run's, and add `documents` and `estimates`.

    `documents` gives each source's hash. The `titles` are by default those in the run's folder.
    """
    if titles is None:
        titles = run.folder.titles() if run.folder and documents else {}
    tables = StagedTables(shards[0].folder.parent / "tables", shards[0].run_id)
    for table in ("states", "retrievals", "contexts", "answers", "scores"):
        tables = tables.with_arrow(table, (piece for shard in shards for piece in shard.arrow(table)))
    items = pa.concat_tables(piece for shard in shards for piece in shard.arrow("items"))
    # This restores the dataset's order, which the shards do not keep.
    order = pc.index_in(sampled.item_ids.to_arrow().cast(pa.string()), items["item_id"].combine_chunks())
    tables = tables.with_arrow(
        "items", (items.take(order[at : at + _BATCH]) for at in range(0, len(order), _BATCH))
    )
    tables = tables.with_table(
        "documents",
        ({"source": name, "hash": own, "title": titles.get(name)} for name, own in documents.items()),
    )
    with tables.connect("items", "scores") as connection:
        found = estimate(connection.sql(_SCORED).pl().with_columns(slices=slices_of()))
        signatures = dict(connection.sql("select distinct metric, signature from scores").fetchall())
    estimates = (
        row
        | {
            "threshold": metric.threshold,
            "higher_is_better": metric.higher_is_better,
            "signature": signatures[metric.name],
        }
        for metric in run.metrics
        for row in found
        if row["metric"] == metric.name
    )
    return tables.with_table("estimates", estimates)
