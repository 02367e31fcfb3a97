"""One setting's scores and usage so far, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from ragtide.metrics.base import AnyMetric
from ragtide.metrics.stats.checks import FAILURE_LIMIT
from ragtide.metrics.stats.estimates import ALL, deciding_slice, estimate, slices_of
from ragtide.metrics.stats.sweep import Expense, Standing
from ragtide.records import Row
from ragtide.run.shards import Shard
from ragtide.suite.continuous import Gate

_SCORES = """
select item_id, conversation_id, stratum, slice, weight, answerable, coalesce(must_pass, false) as must_pass,
    metric, status, value, passed, reason
from scores join items using (item_id) order by metric, item_id
"""
_USAGE = """
select item_id, conversation_id, a.text as answer, coalesce(sources, []) as sources, characters,
    coalesce(r.status = 'failed' or a.status = 'failed', false) as failed,
    if($1, coalesce(r.latency, 0), 0) + if($2, coalesce(a.latency, 0), 0) as latency,
    if($3, r.cost, 0) + if($2, a.cost, 0) as cost
from items left join retrievals r using (item_id) left join answers a using (item_id) left join (
    select item_id, list(source order by rank) as sources, sum(length(text))::bigint as characters
    from contexts group by item_id
) using (item_id) order by item_id
"""
_MORE_SIDESTEPPED = 0.1
"""A setting is ruled out if its not-applicable share is this much higher than the present settings'."""


@dataclass(frozen=True)
class Results:
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)
    usage: pl.DataFrame = field(default_factory=pl.DataFrame)

    @classmethod
    def of(cls, shard: Shard, retrieves: bool, generates: bool, pays_retriever: bool) -> "Results":
        with shard.connect("items", "retrievals", "contexts", "answers", "scores") as connection:
            scores = connection.sql(_SCORES).pl().with_columns(slices=slices_of())
            return cls(scores, connection.sql(_USAGE, params=[retrieves, generates, pays_retriever]).pl())

    def plus(self, other: "Results") -> "Results":
        if self.usage.is_empty():
            return other
        return Results(pl.concat([self.scores, other.scores]), pl.concat([self.usage, other.usage]))

    def estimates(self) -> dict[str, Row]:
        """Return each metric's estimate on the slice that decides."""
        own = pl.col("slices").list.eval(pl.element().filter(~pl.element().str.starts_with("stratum=")))
        found = estimate(self.scores.with_columns(slices=own))
        overall = {row["metric"]: row for row in found if row["slice"] == ALL}
        return overall | {
            row["metric"]: row for row in found if row["slice"] == deciding_slice(row["metric"])
        }

    def system(self) -> dict[str, float | None]:
        """Return the system's own cost, latency and length of passages for a question that it answered."""
        answered = self.usage.filter(~pl.col("failed"))
        found = answered.select(
            cost_per_item=pl.when(~pl.col("cost").has_nulls()).then(pl.col("cost").mean().round(12)),
            latency_p50=pl.col("latency").quantile(0.5, "linear"),
            latency_p95=pl.col("latency").quantile(0.95, "linear"),
            characters=pl.col("characters").fill_null(0).mean(),
        )
        return found.row(0, named=True)

    def standing(self, setting: int, metric: AnyMetric, order: Sequence[str], meets_limits: bool) -> Standing:
        scored = self.scores.filter(
            pl.col("slices").list.contains(deciding_slice(metric.name)), metric=metric.name, status="scored"
        )
        sign = 1 if metric.higher_is_better else -1
        totals = scored.group_by("conversation_id").agg(
            pl.col("weight").sum(), sum=(sign * pl.col("value") * pl.col("weight")).sum()
        )
        found = pl.DataFrame({"conversation_id": order}).join(
            totals, on="conversation_id", how="left", maintain_order="left"
        )
        sums, weights = (found[name].fill_null(0).to_numpy() for name in ("sum", "weight"))
        system = self.system()
        expense = Expense(system["cost_per_item"], system["characters"], system["latency_p50"])
        return Standing(setting, sums, weights, expense, meets_limits)

    def sidestepped(self, metric: str) -> float:
        """Return the share of the answerable items to which the metric did not apply."""
        own = self.scores.filter("answerable", metric=metric)
        return own.filter(status="not_applicable").height / max(1, own.height)

    def unsound(self, estimates: dict[str, Row], metric: str, usual_sidestepped: float) -> Row | None:
        """Return why the metric's mean says too little of the setting, or None if it can be trusted."""
        for name, row in estimates.items():
            if row["failed"] > FAILURE_LIMIT * (row["scored"] + row["failed"]):
                reason = self.scores.filter(metric=name, status="failed")["reason"].mode().min()
                return {"kind": "failures", "metric": name, "value": row["failed"], "reason": reason}
            if row["mean"] is None:
                return {"kind": "unscored", "metric": name}
        if (share := self.sidestepped(metric)) > usual_sidestepped + _MORE_SIDESTEPPED:
            return {"kind": "sidestepped", "metric": metric, "value": share}
        return None

    def missed_limit(self, estimates: dict[str, Row], gate: Gate | None, only_sure: bool) -> Row | None:
        """Return a limit of the gate that is missed. With `only_sure`, its whole interval has to miss it."""
        if not gate:
            return None
        if failing := self.scores.filter("must_pass", ~pl.col("passed")).head(1).to_dicts():
            return {"kind": "must_pass", "metric": failing[0]["metric"], "item": failing[0]["item_id"]}
        system = {name: {"mean": value, "low": value} for name, value in self.system().items()}
        for limits, sign, bound in ((gate.min, 1, "high"), (gate.max, -1, "low")):
            for name, limit in limits.items():
                row = estimates.get(name) or system[name]
                if row["mean"] is None:
                    return {"kind": "unscored", "metric": name}
                value = row[bound if only_sure else "mean"]
                if value is not None and sign * round(value, 12) < sign * limit:
                    return {"kind": "limit", "metric": name, "value": row["mean"], "limit": limit}
        return None
