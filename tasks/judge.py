"""Stage 5: a score for every item and metric."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ragtide.metrics.metric import Metric, Rule
from ragtide.metrics.rubric import Rubric
from ragtide.providers.pool import run_async
from ragtide.records import Score
from ragtide.tasks.cases import Item, Retrieved, conversations
from ragtide.tasks.embedding import embed
from ragtide.tasks.run import Run, stage
from ragtide.tasks.verdicts import Question, ask_judge


class Judged(NamedTuple):
    scores: Path
    calls_made: int
    calls_reused: int


@stage
def judge(run: Run, items: Path, retrieved: Retrieved, answers: Path) -> Judged:
    cases = [item for talk in conversations(items, retrieved, answers) for item in talk]
    scores: dict[tuple[str, str], Score] = {}
    questions = []
    for metric in run.metrics:
        if isinstance(metric, Rule):
            scores |= {(item.id, metric.name): score for item, score in _apply(run, metric, cases)}
            continue
        for item in cases:
            if score := _upstream_failure(metric, item) or metric.settle(item.case):
                scores[item.id, metric.name] = score
            else:
                questions.append(Question(item, metric))
    made = reused = 0
    if questions and run.suite.judge:
        verdicts, made, reused = run_async(ask_judge(run, run.suite.judge, questions))
        scores |= verdicts
    rows = (
        {"item_id": item.id, "metric": metric.name, "signature": metric.signature}
        | {name: getattr(scores[item.id, metric.name], name) for name in Score.__slots__}
        for item in cases
        for metric in run.metrics
    )
    return Judged(run.attempt.write("scores", rows), made, reused)


def _apply(run: Run, rule: Rule, items: list[Item]) -> Iterator[tuple[Item, Score]]:
    texts = {
        item.id: (item.case.answer, *item.case.references)
        for item in items
        if rule.embeds and item.case.references and item.case.answer and item.case.answer.strip()
    }
    vectors, errors = embed(run, (text for found in texts.values() for text in found)) if texts else ({}, {})
    for item in items:
        if error := next((errors[text] for text in texts.get(item.id, ()) if text in errors), None):
            yield item, Score("failed", reason=f"Embedding failed: {error}")
        else:
            yield item, _upstream_failure(rule, item) or rule.score(item.case, vectors)


def _upstream_failure(metric: Metric, item: Item) -> Score | None:
    """A failed retrieval or generation fails the scores that read it. It is not an empty result."""
    reason = next((reason for need, reason in item.failures.items() if metric.reads(need)), None)
    if reason is None:
        return None
    expects_decline = isinstance(metric, Rubric) and metric.expects_decline(item.case)
    return (None if expects_decline else metric.inapplicable(item.case)) or Score("failed", reason=reason)
