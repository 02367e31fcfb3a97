"""Stage 6: estimates overall and by stratum, and latency, tokens and cost per stage, in DuckDB."""

from collections.abc import Iterator, Sequence

import polars as pl

from ragtide.calls.budget import call_cost
from ragtide.calls.journal import Call
from ragtide.history.spending import own_calls, recorded
from ragtide.history.store import rows
from ragtide.metrics.stats.estimates import estimate, slices_of
from ragtide.records import Row
from ragtide.run.context import Run, stage
from ragtide.run.shards import Shards

STOPPED = "stopped_runs"
"""The stage under which a run records what stopped runs spent."""
_CALL = pl.Schema(
    {"stage": pl.String, "latency": pl.Float64, "cost": pl.Float64}
    | {"input_tokens": pl.Int64, "output_tokens": pl.Int64}
)
# In one order, so that equal scores give equal figures to the last digit, however they were sharded.
_SCORED = """
select metric, status, value, passed, label, conversation_id, stratum, slice, weight, answerable
from scores join items using (item_id) order by metric, item_id
"""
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
def aggregate(run: Run, shards: Shards) -> Shards:
    """Join the shards' tables, and add `estimates`."""
    drafts = run.attempt.drafts
    for table in ("retrievals", "contexts", "answers", "scores"):
        drafts.gather(table, shards)
    with drafts.connect("items", "scores") as connection:
        _estimates(run, connection.sql(_SCORED).pl().with_columns(slices=slices_of()))
    return shards


def write_usage(run: Run, stopped: Sequence[Call]) -> None:
    """Add `calls` and `stages`, once the run has made its last call. `stopped` are other runs' calls."""
    attempt, drafts, usage = run.attempt, run.attempt.drafts, []
    reused = {
        call.id: call for call in attempt.journal if call.restored and call.run_id == attempt.state.run_id
    }

    def paid(call: Call, stage: str, cost: float | None) -> Row:
        row = vars(call) | {"status": call.status, "cost": cost, "stage": stage, "reused": False}
        usage.append([row[name] for name in _CALL])
        return row

    def judge_calls() -> Iterator[Row]:
        paid_elsewhere = recorded(attempt)
        for number, call in enumerate(own_calls(attempt)):
            if number < paid_elsewhere:
                reused.update({call.id: call} if call.stage == "judge" and not call.error else {})
                continue
            row = paid(call, call.stage, call_cost(run.suite, call))
            yield from [row] if call.stage == "judge" else []
        for call in stopped:
            row = paid(call, STOPPED, call_cost(run.suite, call) if call.cost is None else call.cost)
            # A reply that this run did not use is another run's text, which must go when that is deleted.
            texts = {} if reused.pop(call.id, None) else dict.fromkeys(("key", "item_id", "reply", "error"))
            yield from [row | texts] if call.stage == "judge" else []
        for call in reused.values():
            free = {"cost": 0, "input_tokens": 0, "output_tokens": 0, "latency": None}
            yield vars(call) | free | {"status": "ok", "reused": True}

    drafts.write("calls", judge_calls())
    with drafts.connect("retrievals", "answers") as connection:
        connection.register("calls", pl.DataFrame(usage, _CALL, orient="row"))
        _stages(run, {row["stage"]: row for row in rows(connection, _USAGE)})


def _estimates(run: Run, scored: pl.DataFrame) -> None:
    found = estimate(scored)
    estimates = (
        row
        | {"threshold": metric.threshold, "higher_is_better": metric.higher_is_better}
        | {"signature": metric.signature}
        for metric in run.metrics
        for row in found
        if row["metric"] == metric.name
    )
    run.attempt.drafts.write("estimates", estimates)


def _stages(run: Run, usage: dict[str, Row]) -> None:
    state = run.attempt.state
    stages = []
    for name in dict.fromkeys([*state.seconds, *usage]):
        row = usage.get(name, {}) | {"stage": name, "seconds": state.seconds.get(name)}
        if name not in ("aggregate", "compare", "publish"):
            stages.append(row if row.get("calls") else row | {"calls": 0, "cost": 0})
    run.attempt.drafts.write("stages", stages)
