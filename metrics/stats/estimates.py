"""Weighted means with 95% intervals, for a stratified sample of conversations."""

import math
import threading
from collections import defaultdict
from functools import cache
from typing import Any

import duckdb
import polars as pl

from ragtide.metrics.stats.student import critical_t

ALL, ANSWERABLE = "all", "answerable"
_K = 1.959963984540054**2 / 2
_ZERO = 1e-20
_ONE_AT_A_TIME = threading.Lock()

_MOMENTS = """
with sliced as (
    select metric, status, passed, conversation_id, stratum, weight, unnest(slices) as slice,
        if(status = 'scored', weight, 0) as w, coalesce(value, 0) as y
    from scores
), means as (
    select metric, slice, sum(w) as total, sum(w * y) / nullif(sum(w), 0) as mean,
        sum(w * passed::int) / nullif(sum(w), 0) as pass_rate,
        sum(w * y) / nullif(sum(weight) filter (status in ('scored', 'failed')), 0) as mean_if_failed_0,
        sum(w * y + if(status = 'failed', weight, 0))
            / nullif(sum(weight) filter (status in ('scored', 'failed')), 0) as mean_if_failed_1,
        count(*) filter (status = 'scored') as scored,
        count(*) filter (status = 'failed') as failed,
        count(*) filter (status = 'not_applicable') as not_applicable,
        count(*) filter (status = 'pending') as pending
    from sliced group by all
), clusters as (
    -- A conversation with nothing scored stays in, with a residual of 0.
    select metric, slice, stratum, conversation_id, sum(w) as w,
        sum(w * (y - mean) / nullif(total, 0)) as u, sum(w * (y - mean) ^ 2 / nullif(total, 0)) as spread
    from sliced join means using (metric, slice) group by all
), sized as (
    select *, count(*) over (partition by metric, slice, stratum) as size from clusters
), merged as (
    -- A stratum of one has no variance of its own. Those go together; a single one joins the smallest.
    select *, case
        when size > 1 then stratum
        when count(*) filter (size = 1) over slices = 1
            then (min({'size': size, 'name': stratum}) filter (size > 1) over slices).name
        end as merged
    from sized window slices as (partition by metric, slice)
), strata as (
    select metric, slice, merged, count(*) as n, count(*) * var_samp(u) as variance, sum(spread) as spread,
        sum(w * w) as squares, count(*) filter (w > 0) as filled
    from merged group by all
)
select * from means join (
    select metric, slice, sum(variance) as variance, sum(spread) as spread, sum(squares) as squares,
        (sum(n) - count(*))::int as df, sum(filled)::int as conversations
    from strata group by all
) using (metric, slice)
order by metric, slice
"""


def slices_of() -> pl.Expr:
    """Return the slices that a score is in, from its `metric` and its item's `slice` and `answerable`."""
    answerable = pl.when(pl.col("answerable") & (pl.col("metric") == "refusal")).then(pl.lit(ANSWERABLE))
    return pl.concat_list(pl.lit(ALL), "stratum=" + pl.col("slice"), answerable).list.drop_nulls()


def deciding_slice(metric: str) -> str:
    """Return the slice that the gate reads. Declining is a fault only where there was an answer to give."""
    return ANSWERABLE if metric == "refusal" else ALL


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # One thread sums in one order, so that equal scores give equal figures to the last digit.
    return duckdb.connect(config={"threads": 1})


def moments(scores: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the mean, counts, `spread`, `df` and effective sample `size` per metric and slice.

    `scores` has `metric`, `status`, `value` and `passed`, and its item's `conversation_id`, `stratum`,
    `weight` and `slices`. The variance of the mean is clustered by conversation within strata. It has no
    finite-population correction, because generation and judging are random too. Where it or the spread is
    0, the size is Kish's; under two conversations there is none.
    """
    with _ONE_AT_A_TIME, _database().cursor() as connection:
        connection.register("scores", scores)
        # Planning is most of this query's time, and `sql` would do half of it twice.
        result = connection.execute(_MOMENTS)
        names = [column[0] for column in result.description or ()]
        rows = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
    for row in rows:
        variance, total, squares = (row.pop(key) for key in ("variance", "total", "squares"))
        if row.pop("conversations") < 2:
            row["size"] = None
        elif min(row["spread"], variance) > _ZERO:
            row["size"] = min(row["spread"] / variance, row["scored"])
        else:
            row["size"] = total**2 / squares
    return rows


def estimate(scores: pl.DataFrame) -> list[dict[str, Any]]:
    """Return an estimate per metric and slice, with Agresti and Coull's interval on the effective size.

    Where `scores` has a `label`, each estimate counts them too.
    """
    rows, labels = moments(scores), defaultdict(list)
    if "label" in scores.columns:
        given = scores.select("metric", "slices", "label").drop_nulls().explode("slices")
        number = pl.col("label").cast(pl.Float64, strict=False)
        for metric, name, *count in given.group_by(pl.all()).len().sort(number, "label").iter_rows():
            labels[metric, name].append(tuple(count))
    for row in rows:
        row["labels"] = labels[row["metric"], row["slice"]]
        mean, n, spread, df = row["mean"], row.pop("size"), row.pop("spread"), row.pop("df")
        row["low"] = row["high"] = None
        if n is not None:
            centre = (n * mean + _K) / (n + 2 * _K)
            padded = (n * (spread + mean**2) + _K) / (n + 2 * _K) - centre**2
            half = critical_t(df) * math.sqrt(padded / (n + 2 * _K))
            row["low"], row["high"] = max(0.0, centre - half), min(1.0, centre + half)
    return rows
