"""Stage 5: a score for every item and metric."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ragtide.calls.retries import run_async
from ragtide.history.reuse import judging_alone
from ragtide.metrics.base import ComputedMetric, JudgedMetric
from ragtide.records import Row
from ragtide.run.batch_judging import collect_for_stopped_runs
from ragtide.run.cluster import map_shards
from ragtide.run.context import Run
from ragtide.run.scoring import needs_batches, score_by_embedding, score_shards
from ragtide.run.shards import Shard, Shards, Worked
from ragtide.tasks.stage import stage


class Judged(NamedTuple):
    shards: Shards
    requested: int = 0
    """A judge was needed for this many scores."""
    calls_made: int = 0
    calls_reused: int = 0
    handed_over: frozenset[str] = frozenset()
    """The verdicts under these keys are on another run's answers, and its rescoring keeps their text."""

    def plus(self, other: "Judged") -> "Judged":
        """Return these scores, with the calls of both counted."""
        return self._replace(
            requested=self.requested + other.requested,
            calls_made=self.calls_made + other.calls_made,
            calls_reused=self.calls_reused + other.calls_reused,
        )


@stage
def judge(run: Run, shards: Shards) -> Judged:
    before = run.session.journal.appended.copy()
    if embedded := [metric for metric in run.metrics if isinstance(metric, ComputedMetric) and metric.embeds]:
        shards = [score_by_embedding(run, embedded, shard) for shard in shards]
    judges = [metric.judge.settings for metric in run.metrics if isinstance(metric, JudgedMetric)]
    may_reuse = judges and not (run.attempt.state.fresh or run.session.only_counts)
    batched, state = needs_batches(run), run.attempt.state
    if batched:
        state.measured_at = state.measured_at or datetime.now(UTC)
    with judging_alone(run.attempt, batched) if may_reuse else nullcontext():
        if not run.session.only_counts:
            run_async(collect_for_stopped_runs(run, wait=batched and bool(may_reuse)))
        if batched:
            # The provider does the work, and only this process journals the batches, so no cluster is used.
            done = run_async(score_shards(run, shards))
        else:
            done = map_shards(run, shards, score_shards, [*judges, *run.suite.own_metrics])
    calls = run.session.journal.appended - before
    return Judged(
        _signed(run, done),
        requested=sum(one.requested for one in done),
        calls_made=calls["judge", "ok"] + calls["judge", "failed"],
        calls_reused=max(0, sum(one.judged for one in done) - calls["judge", "ok"]),
    )


def _signed(run: Run, done: list[Worked]) -> Shards:
    """Return the shards, with no temperature in the signature of a metric whose judge refused it."""
    dropped = {name for one in done for name in one.without_temperature}
    signatures = {m.name: str(m.signature.without_temperature) for m in run.metrics if m.name in dropped}

    def signed(shard: Shard) -> Iterator[Row]:
        for row in replace(shard, names=shard.names & {"scores.parquet"}).read("scores"):
            yield row | {"signature": signatures.get(row["metric"], row["signature"])}

    if not signatures or run.session.only_counts:
        return [one.shard for one in done]
    return [one.shard.with_table("scores", list(signed(one.shard))) for one in done]
