"""Stage 6: estimates overall and by stratum, and latency and tokens per stage, in DuckDB."""

from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from ragtide.history.schemas import TABLES
from ragtide.history.store import rows
from ragtide.metrics.estimates import ALL, estimate
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.run import Run, stage

_USAGE = """
with timed as (
    select stage, latency from calls where stage != 'generate'
    union all select 'retrieve', latency from retrievals
    union all select 'generate', latency from answers
)
select * from (
    select stage, quantile_cont(latency, 0.5) as latency_p50, quantile_cont(latency, 0.95) as latency_p95
    from timed group by stage
) full join (
    select stage, count(*) as calls, sum(input_tokens)::bigint as input_tokens,
        sum(output_tokens)::bigint as output_tokens
    from calls group by stage
) using (stage)
"""


@stage
def aggregate(run: Run, items: Path, retrieved: Retrieved, answers: Path, scores: Path) -> tuple[Path, Path]:
    """The `estimates` and `stages` tables."""
    design = _frame(items, "item_id", "conversation_id", "stratum", "weight")
    scored = _frame(scores, "item_id", "metric", "status", "value", "passed").join(design, on="item_id")
    slices = pl.concat_list(pl.lit(ALL), "stratum=" + pl.col("stratum"))
    found = estimate(scored.with_columns(slices=slices))
    estimates = (
        row | {"threshold": m.threshold, "higher_is_better": m.higher_is_better, "signature": m.signature}
        for m in run.metrics
        for row in found
        if row["metric"] == m.name
    )
    return run.attempt.write("estimates", estimates), _stages(run, retrieved, answers)


def _stages(run: Run, retrieved: Retrieved, answers: Path) -> Path:
    state = run.attempt.state
    schema = pa.schema([("stage", pa.string()), *TABLES["calls"]])
    calls = [vars(call) for call in run.attempt.journal if call.run_id == state.run_id]
    with duckdb.connect() as connection:
        connection.register("calls", pa.Table.from_pylist(calls, schema))
        connection.register("retrievals", _frame(retrieved.retrievals, "latency"))
        connection.register("answers", _frame(answers, "latency"))
        usage = {row["stage"]: row for row in rows(connection, _USAGE)}
    stages = (
        {"stage": name, "seconds": state.seconds.get(name), "calls": 0} | _known(usage.get(name, {}))
        for name in dict.fromkeys([*state.seconds, *usage])
        if name not in ("aggregate", "publish")
    )
    return run.attempt.write("stages", stages)


def _known(row: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in row.items() if value is not None}


def _frame(table: Path, *columns: str) -> pl.DataFrame:
    return pl.read_parquet(table, columns=list(columns), glob=False, hive_partitioning=False)
