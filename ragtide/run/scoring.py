"""Scoring shards: computed metrics here, and judged ones by asking each distinct request once."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from ragtide.calls.retries import Pool, run_async
from ragtide.calls.session import CallRequest, CallSession, FindEarlier
from ragtide.errors import CallFailed
from ragtide.language.translation import stored
from ragtide.metrics.base import AnyMetric, ComputedMetric, Judge, JudgedMetric, Metric, Vectors
from ragtide.metrics.cases import Item, answer_hash
from ragtide.metrics.judged.chat import ChatJudge
from ragtide.models.chat import NO_TEMPERATURE
from ragtide.progress import bar
from ragtide.records import Case, Judgment, Row, Score, digest
from ragtide.run.batch_judging import BatchJudging, Needed
from ragtide.run.context import RunContext
from ragtide.run.embedding import embed
from ragtide.run.shards import Shard, Shards, Worked, overlapping, size
from ragtide.suite.validation import uses_batches

Scores = dict[tuple[str, str], Score]
"""The scores are keyed by item id and metric name."""


class ScoreRequest(NamedTuple):
    item: Item
    metric: JudgedMetric


class JudgeRunner:
    """One judge, with the metrics that it scores."""

    def __init__(
        self, session: CallSession, judge: Judge, metrics: list[JudgedMetric], earlier: FindEarlier
    ) -> None:
        self.judge, self.metrics, self._earlier = judge, metrics, earlier
        pool = Pool(judge.server.name, judge.max_concurrency)
        batched = judge.settings.uses_batches and session.may_batch
        self.caller = session.caller("judge", judge.settings.model, pool, batched)
        self._preparing = asyncio.Lock()
        self.without_temperature: set[str] = set()
        """Some judgment of each of these metrics was made at the server's own temperature."""

    def split(self, items: list[Item]) -> tuple[Scores, list[ScoreRequest]]:
        """Return the scores that are known without the judge, and the requests for the others."""
        scores, wanted = Scores(), []
        for metric in self.metrics:
            for item in items:
                if known := _known_score(metric, item):
                    scores[item.id, metric.name] = known
                else:
                    wanted.append(ScoreRequest(item, metric))
        return scores, wanted

    def needed(self, items: list[Item]) -> Iterator[Needed]:
        """Yield the verdicts that the items need, if the judge is one that a batch can serve."""
        if not isinstance(self.judge, ChatJudge):
            return
        wanted = sorted(self.split(items)[1], key=lambda one: digest(one.item.id))
        requests = [self._request(item, metric) for item, metric in wanted]
        earlier = self._earlier({request.key for request in requests}) if requests else {}
        for request, (item, metric) in zip(requests, wanted, strict=True):
            yield Needed(self.judge, self.caller, request, metric, item.case, earlier.get(request.key))

    def _request(self, item: Item, metric: JudgedMetric) -> CallRequest[Judgment]:
        return replace(self.judge.request(metric, item.case), item_id=item.id, metric=metric.name)

    async def run(self, wanted: list[ScoreRequest], advance: Callable[[int], None]) -> Scores:
        distinct: dict[str, tuple[CallRequest[Judgment], list[ScoreRequest]]] = {}
        # Shards are prepared one at a time, so that the first can begin before the others are ready.
        async with self._preparing:
            # The order is by hash, so that a block of bad rows does not look like a server that is down.
            for count, (item, metric) in enumerate(sorted(wanted, key=lambda one: digest(one.item.id))):
                request = self._request(item, metric)
                distinct.setdefault(request.key, (request, []))[1].append(ScoreRequest(item, metric))
                if count % 4 == 0:
                    # Let the event loop handle the replies to the previous shard's calls.
                    await asyncio.sleep(0)
            earlier = await asyncio.to_thread(self._earlier, distinct) if distinct else {}
        scores: Scores = {}

        async def work(key: str) -> None:
            request, duplicates = distinct[key]
            try:
                first, call = await self.caller.get(request, earlier.get(key))
                if NO_TEMPERATURE in (call.notice or ""):
                    self.without_temperature.update(one.metric.name for one in duplicates)
                # Two metrics can ask the same thing and value the reply differently.
                others = (
                    self.judge.request(metric, item.case).read(call.as_reply())
                    for item, metric in duplicates[1:]
                )
                found = [
                    one.metric.score(one.item.case, j)
                    for one, j in zip(duplicates, [first, *others], strict=True)
                ]
            except CallFailed as error:
                reason = stored("The judge gave no verdict: {error}", error=error)
                found = [Score(status="failed", reason=reason)] * len(duplicates)
            for (item, metric), score in zip(duplicates, found, strict=True):
                scores[item.id, metric.name] = score
            advance(len(duplicates))

        await self.caller.pool.each(list(distinct), work)
        return scores


async def score_shards(context: RunContext, shards: Shards) -> list[Worked]:
    """Add the scores of every metric that needs no embedding."""
    metrics = [metric for metric in context.metrics if not metric.embeds]
    computed = [metric for metric in metrics if isinstance(metric, ComputedMetric)]
    computing = asyncio.Lock()

    async def score(shard: Shard) -> Worked:
        items, scores, judged = items_of(context, shard), Scores(), Scores()
        for runner in runners:
            known, wanted = runner.split(items)
            scores |= known
            advance(len(known))
            judged |= await runner.run(wanted, advance)
        if not context.session.only_counts:
            # Shards are computed one at a time, so that a user's function stays within its limit.
            async with computing:
                scores |= await compute(computed, items, {})
            advance(len(computed) * len(items))
            shard = shard.with_table("scores", _rows(context, items, metrics, scores, judged))
        return Worked(shard, len(judged), sum(score.status != "failed" for score in judged.values()))

    def needed() -> Iterator[Needed]:
        for shard in shards:
            items = items_of(context, shard)
            for runner in runners:
                yield from runner.needed(items)

    async with AsyncExitStack() as stack:
        advance = stack.enter_context(bar("Scoring", size(shards) * len(metrics)))
        earlier, by_judge = stack.enter_context(context.session.earlier()), dict[Judge, list[JudgedMetric]]()
        for metric in (metric for metric in metrics if isinstance(metric, JudgedMetric)):
            by_judge.setdefault(metric.judge, []).append(metric)
        runners = [JudgeRunner(context.session, judge, own, earlier) for judge, own in by_judge.items()]
        for judge in by_judge:
            await stack.enter_async_context(judge.server)
        if needs_batches(context):
            await BatchJudging(context, needed).run()
        # Two judges may be on one server, which should not get both of their calls at once.
        done = await overlapping(shards, score, at_once=3 if len(runners) == 1 else 1)
    for runner in runners:
        runner.caller.stop_if_all_refused()
    dropped = frozenset(name for runner in runners for name in runner.without_temperature)
    return [worked._replace(without_temperature=dropped) for worked in done]


def verdict_keys(context: RunContext, shards: Shards) -> set[str]:
    """Return the keys of the verdicts that the shards' scores rest on."""
    judged = [metric for metric in context.metrics if isinstance(metric, JudgedMetric)]
    return {
        metric.judge.request(metric, item.case).key
        for shard in shards
        for item, metric in product(items_of(context, shard), judged)
        if not _known_score(metric, item)
    }


def needs_batches(context: RunContext) -> bool:
    """Return whether the run will submit a batch, or has one to collect."""
    if context.session.only_counts or not context.session.may_batch:
        return False
    return uses_batches(context.metrics) or bool(context.attempt.batches)


def score_by_embedding(context: RunContext, metrics: list[ComputedMetric], shard: Shard) -> Shard:
    items = items_of(context, shard)
    scores = compute_by_embedding(context, metrics, items)
    if context.session.only_counts:
        return shard
    return shard.with_table("scores", _rows(context, items, metrics, scores, {}), part="embedded")


def compute_by_embedding(context: RunContext, metrics: list[ComputedMetric], items: list[Item]) -> Scores:
    vectors, errors = embed(context, (text for item in items for text in _texts_to_embed(item.case)))
    if context.session.only_counts:
        return {}
    lacking = {
        item.id: errors[text] for item in items for text in _texts_to_embed(item.case) if text in errors
    }
    scores = run_async(compute(metrics, [item for item in items if item.id not in lacking], vectors))
    for item_id, error in lacking.items():
        scores |= {
            (item_id, m.name): Score(status="failed", reason=f"Embedding failed: {error}") for m in metrics
        }
    return scores


async def compute(metrics: Sequence[ComputedMetric], items: list[Item], vectors: Vectors) -> Scores:
    scores: Scores = {}
    for metric in metrics:
        failures = {item.id: score for item in items if (score := _upstream_failure(metric, item))}
        sound = [item for item in items if item.id not in failures]
        found = zip(sound, await metric.score_all([item.case for item in sound], vectors), strict=True)
        scores |= {(item.id, metric.name): score for item, score in found}
        scores |= {(item_id, metric.name): score for item_id, score in failures.items()}
    return scores


def items_of(context: RunContext, shard: Shard) -> list[Item]:
    return [item for turns in shard.conversations(context.suite.retrieves_and_generates) for item in turns]


def _texts_to_embed(case: Case) -> tuple[str, ...]:
    return (case.answer, *case.references) if case.references and case.answer and case.answer.strip() else ()


def _rows(
    context: RunContext, items: list[Item], metrics: Sequence[AnyMetric], scores: Scores, judged: Scores
) -> Iterator[Row]:
    signatures = {metric.name: str(metric.signature) for metric in metrics}
    for item in items:
        answer = None
        for metric in metrics:
            key = item.id, metric.name
            score = judged.get(key) or scores[key]
            row = {name: getattr(score, name) for name in Score.__slots__}
            if score.status == ("scored" if key in judged else "pending"):
                answer = answer or answer_hash(item)
                # A person's label is stored under this key. It survives a change of judge, and no other
                # change. The letter keeps a spreadsheet from reading it as a number.
                row["subject"] = "s" + digest(context.suite.name, metric.signature.without_judge, answer)[:19]
            yield row | {"item_id": item.id, "metric": metric.name, "signature": signatures[metric.name]}


def _known_score(metric: JudgedMetric, item: Item) -> Score | None:
    return _upstream_failure(metric, item) or metric.score_without_judge(item.case)


def _upstream_failure(metric: Metric, item: Item) -> Score | None:
    """Return the score of an item whose retrieval or generation failed, if the metric reads that.

    A failed call fails the score; it is not treated as an empty result.
    """
    reason = next((reason for need, reason in item.failures.items() if metric.reads(need)), None)
    return None if reason is None else metric.inapplicable(item.case) or Score(status="failed", reason=reason)
