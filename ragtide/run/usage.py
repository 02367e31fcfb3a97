"""What a run's calls used: latency, tokens and cost per stage."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from ragtide.calls.journal import Call
from ragtide.history.spending import own_calls, recorded
from ragtide.history.staged import StagedTables
from ragtide.history.store import rows
from ragtide.records import Row
from ragtide.run.context import Run

STOPPED = "stopped_runs"
"""A run records under this stage what stopped runs spent."""
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_NO_TEXT = dict.fromkeys(("key", "item_id", "reply", "error"))
_CALL = pl.Schema(
    {"stage": pl.String, "latency": pl.Float64, "cost": pl.Float64} | dict.fromkeys(_TOKENS, pl.Int64)
)
_USAGE = """
with timed as (
    select stage, latency, null::double as first_token from calls where stage not in ('retrieve', 'generate')
    union all select 'retrieve', latency, null from retrievals
    union all select 'generate', latency, first_token from answers
)
select * from (
    select stage, quantile_cont(latency, 0.5) as latency_p50, quantile_cont(latency, 0.95) as latency_p95,
        quantile_cont(first_token, 0.5) as first_token_p50
    from timed group by stage
) full join (
    select stage, count(*) as calls, sum(input_tokens)::bigint as input_tokens,
        sum(output_tokens)::bigint as output_tokens,
        sum(cache_read_tokens)::bigint as cache_read_tokens,
        sum(cache_write_tokens)::bigint as cache_write_tokens,
        if(count(cost) = count(*), round(sum(cost), 12), null) as cost
    from calls group by stage
) using (stage)
"""


def as_reused(call: Call) -> Row:
    """Return the row in `calls` of a verdict whose cost another run records."""
    free = dict.fromkeys(_TOKENS, 0) | {"cost": 0, "latency": None}
    return vars(call) | free | {"status": call.status, "reused": True}


def with_usage(
    run: Run, tables: StagedTables, stopped: Sequence[Call], handed_over: Collection[str]
) -> StagedTables:
    """Add `calls` and `stages`, once the run has made its last call.

    `stopped` are other runs' calls. A call whose key is `handed_over` is recorded without its text.
    """
    attempt, budget, usage = run.attempt, run.session.budget, []
    reused = {
        call.id: call for call in attempt.journal if call.restored and call.run_id == attempt.state.run_id
    }

    def paid(call: Call, stage: str, cost: float | None) -> Row:
        row = vars(call) | {"status": call.status, "cost": cost, "stage": stage, "reused": False}
        # A try that got no reply says nothing of how long a reply takes.
        usage.append([None if name == "latency" and call.reply is None else row[name] for name in _CALL])
        return row

    def judge_calls() -> Iterator[Row]:
        paid_elsewhere = recorded(attempt)
        for number, call in enumerate(own_calls(attempt)):
            if number < paid_elsewhere:
                reused.update({call.id: call} if call.stage == "judge" and not call.error else {})
                continue
            row = paid(call, call.stage, budget.cost(call))
            yield from [row] if call.stage == "judge" else []
        for call in stopped:
            row = paid(call, STOPPED, budget.cost(call) if call.cost is None else call.cost)
            # A reply that this run did not use is another run's text, which must go when that is deleted.
            texts = {} if reused.pop(call.id, None) else _NO_TEXT
            yield from [row | texts] if call.stage == "judge" else []
        yield from map(as_reused, reused.values())

    calls = (row | _NO_TEXT if row["key"] in handed_over else row for row in judge_calls())
    tables = tables.with_table("calls", calls)
    with tables.connect("retrievals", "answers") as connection:
        connection.register("calls", pl.DataFrame(usage, _CALL, orient="row"))
        by_stage = {row["stage"]: row for row in rows(connection, _USAGE)}
    seconds = {
        name: own
        for name, own in attempt.state.seconds.items()
        if name not in ("aggregate", "compare", "publish")
    }
    stages = [
        by_stage.get(name, {}) | {"stage": name, "seconds": seconds.get(name)} for name in seconds | by_stage
    ]
    return tables.with_table(
        "stages", (row if row.get("calls") else row | {"calls": 0, "cost": 0} for row in stages)
    )
