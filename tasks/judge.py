"""Stage 5: a score for every item and metric."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing, nullcontext
from typing import NamedTuple

from ragtide.history.reuse import Verdicts, judging_alone
from ragtide.metrics.base import AnyMetric, ComputedMetric, JudgedMetric, Metric
from ragtide.metrics.cases import Item, answer_hash, conversations
from ragtide.progress import bar
from ragtide.records import Case, Row, Score, digest
from ragtide.run.cluster import spread
from ragtide.run.context import Run, stage
from ragtide.run.embedding import embed
from ragtide.run.shards import Shard, Shards, overlapping, size
from ragtide.run.verdicts import Docket, Question, Scores, dockets


class Judged(NamedTuple):
    calls_made: int
    calls_reused: int


@stage
def judge(run: Run, shards: Shards) -> Judged:
    before = run.attempt.journal.appended.copy()
    if rules := [metric for metric in run.metrics if isinstance(metric, ComputedMetric) and metric.embeds]:
        for shard in shards:
            _score_by_embedding(run, rules, shard)
    judges = [metric.judge for metric in run.metrics if isinstance(metric, JudgedMetric)]
    with judging_alone(run.attempt) if judges and not run.attempt.state.fresh else nullcontext():
        verdicts = sum(spread(run, shards, _score, judges))
    calls = run.attempt.journal.appended - before
    return Judged(calls["judge", "ok"] + calls["judge", "failed"], max(0, verdicts - calls["judge", "ok"]))


def cases(run: Run, shard: Shard) -> list[Item]:
    return [item for talk in conversations(shard.read, run.suite.retrieves_and_generates) for item in talk]


def settle(docket: Docket, items: list[Item]) -> tuple[Scores, list[Question]]:
    """The scores of a judge's metrics that need no judge, and the questions that do."""
    scores: Scores = {}
    questions = []
    for metric in docket.metrics:
        for item in items:
            if score := _upstream_failure(metric, item) or metric.score_without_judge(item.case):
                scores[item.id, metric.name] = score
            else:
                questions.append(Question(item, metric))
    return scores, questions


def texts_to_embed(case: Case) -> tuple[str, ...]:
    return (case.answer, *case.references) if case.references and case.answer and case.answer.strip() else ()


async def _score(run: Run, shards: Shards) -> int:
    """Returns how many scores rest on a judge's verdict."""
    metrics = [metric for metric in run.metrics if not (isinstance(metric, ComputedMetric) and metric.embeds)]
    rules, verdicts = [metric for metric in metrics if isinstance(metric, ComputedMetric)], 0

    async def score(shard: Shard) -> None:
        nonlocal verdicts
        items = cases(run, shard)
        scores: Scores = {}
        heard: Scores = {}
        for docket in judges:
            settled, questions = settle(docket, items)
            advance(len(settled))
            scores |= settled
            heard |= await docket.hear(questions, advance)
        for item in items if rules else ():
            for rule in rules:
                scores[item.id, rule.name] = _upstream_failure(rule, item) or rule.score(item.case, {})
            advance(len(rules))
            # Replies to the next shard's calls are waiting.
            await asyncio.sleep(0)
        verdicts += sum(score.status != "failed" for score in heard.values())
        shard.write("scores", _rows(run, items, metrics, scores, heard))

    async with AsyncExitStack() as stack:
        advance = stack.enter_context(bar("Scoring", size(shards) * len(metrics)))
        judges = dockets(run, stack.enter_context(closing(Verdicts(run.attempt))))
        for docket in judges:
            await stack.enter_async_context(docket.server)
        # Two judges may be on one server, which should not get both of their calls at once.
        await overlapping(shards, score, at_once=3 if len(judges) == 1 else 1)
    return verdicts


def _score_by_embedding(run: Run, rules: list[ComputedMetric], shard: Shard) -> None:
    items, scores = cases(run, shard), {}
    vectors, errors = embed(run, (text for item in items for text in texts_to_embed(item.case)))
    for item in items:
        error = next((errors[text] for text in texts_to_embed(item.case) if text in errors), None)
        failure = Score("failed", reason=f"Embedding failed: {error}") if error else None
        for rule in rules:
            scores[item.id, rule.name] = (
                failure or _upstream_failure(rule, item) or rule.score(item.case, vectors)
            )
    shard.write("scores", _rows(run, items, rules, scores, {}), part="embedded")


def _rows(
    run: Run, items: list[Item], metrics: Sequence[AnyMetric], scores: Scores, heard: Scores
) -> Iterator[Row]:
    for item in items:
        answer = None
        for metric in metrics:
            key = item.id, metric.name
            score = heard.get(key) or scores[key]
            row = {name: getattr(score, name) for name in Score.__slots__}
            if score.status == ("scored" if key in heard else "pending"):
                row["subject"] = _subject(run, metric, answer := answer or answer_hash(item))
            yield row | {"item_id": item.id, "metric": metric.name, "signature": metric.signature}


def _subject(run: Run, metric: Metric, answer: str) -> str:
    """What a person's label is about. It outlasts a change of judge, and no other change."""
    # The letter keeps a spreadsheet from reading it as a number.
    return "s" + digest(run.suite.name, metric.signature.partition("|judge:")[0], answer)[:19]


def _upstream_failure(metric: Metric, item: Item) -> Score | None:
    """A failed retrieval or generation fails the scores that read it. It is not an empty result."""
    reason = next((reason for need, reason in item.failures.items() if metric.reads(need)), None)
    return None if reason is None else metric.inapplicable(item.case) or Score("failed", reason=reason)
