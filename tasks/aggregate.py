"""Stage 6: estimates overall and by stratum, and latency, tokens and cost per stage, in DuckDB."""

from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from ragtide.history.schemas import TABLES
from ragtide.history.store import rows
from ragtide.metrics.estimates import estimate, slices_of
from ragtide.tasks.budget import call_cost
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.run import Run, stage

_USAGE = """
with timed as (
    select stage, latency from calls where stage not in ('retrieve', 'generate')
    union all select 'retrieve', latency from retrievals
    union all select 'generate', latency from answers
)
select * from (
    select stage, quantile_cont(latency, 0.5) as latency_p50, quantile_cont(latency, 0.95) as latency_p95
    from timed group by stage
) full join (
    select stage, count(*) as calls, sum(input_tokens)::bigint as input_tokens,
        sum(output_tokens)::bigint as output_tokens,
        if(count(cost) = count(*), round(sum(cost), 12), null) as cost
    from calls group by stage
) using (stage)
"""


@stage
def aggregate(run: Run, items: Path, retrieved: Retrieved, answers: Path, scores: Path) -> tuple[Path, Path]:
    """The `estimates` and `stages` tables."""
    return _estimates(run, items, scores), _stages(run, retrieved, answers)


def _estimates(run: Run, items: Path, scores: Path) -> Path:
    design = _frame(items, "item_id", "conversation_id", "stratum", "slice", "weight", "answerable")
    scored = (
        _frame(scores, "item_id", "metric", "status", "value", "passed", "label")
        .join(design, on="item_id", maintain_order="left")
        .with_columns(slices=slices_of())
    )
    found = estimate(scored)
    estimates = (
        row
        | {"threshold": metric.threshold, "higher_is_better": metric.higher_is_better}
        | {"signature": metric.signature}
        for metric in run.metrics
        for row in found
        if row["metric"] == metric.name
    )
    return run.attempt.write("estimates", estimates)


def _stages(run: Run, retrieved: Retrieved, answers: Path) -> Path:
    state = run.attempt.state
    schema = pa.schema([("stage", pa.string()), *TABLES["calls"]])
    own = (call for call in run.attempt.journal if call.run_id == state.run_id)
    calls = [vars(call) | {"cost": call_cost(run.suite, call), "reply": None} for call in own]
    with duckdb.connect() as connection:
        connection.register("calls", pa.Table.from_pylist(calls, schema))
        connection.register("retrievals", _frame(retrieved.retrievals, "latency"))
        connection.register("answers", _frame(answers, "latency"))
        usage = {row["stage"]: row for row in rows(connection, _USAGE)}
    stages = []
    for name in dict.fromkeys([*state.seconds, *usage]):
        row = usage.get(name, {}) | {"stage": name, "seconds": state.seconds.get(name)}
        if name not in ("aggregate", "publish"):
            stages.append(row if row.get("calls") else row | {"calls": 0, "cost": 0})
    return run.attempt.write("stages", stages)


def _frame(table: Path, *columns: str) -> pl.DataFrame:
    return pl.read_parquet(table, columns=list(columns), glob=False, hive_partitioning=False)
