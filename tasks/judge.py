"""Stage 5: a score for every item and metric."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ragtide.metrics.cases import Item, answer_hash
from ragtide.metrics.metric import JudgedMetric, Metric, Rule
from ragtide.providers.pool import run_async
from ragtide.records import Case, Score, digest
from ragtide.tasks.cases import Retrieved, conversations
from ragtide.tasks.embedding import embed
from ragtide.tasks.run import Run, stage
from ragtide.tasks.verdicts import Question, Scores, dockets


class Judged(NamedTuple):
    scores: Path
    calls_made: int
    calls_reused: int


@stage
def judge(run: Run, items: Path, retrieved: Retrieved, answers: Path) -> Judged:
    cases = [
        item
        for talk in conversations(items, retrieved, answers, run.suite.retrieves_and_generates)
        for item in talk
    ]
    scores, questions = settle(run, cases)
    for rule in (metric for metric in run.metrics if isinstance(metric, Rule)):
        scores |= {(item.id, rule.name): score for item, score in _apply(run, rule, cases)}
    for_people = {key for key, score in scores.items() if score.status == "pending"}
    made = reused = 0
    for docket in dockets(run, questions):
        heard = run_async(docket.hear())
        scores |= heard
        for_people |= {key for key, score in heard.items() if score.status == "scored"}
        made, reused = made + docket.calls.made, reused + docket.calls.reused
    rows = (
        {"item_id": item.id, "metric": metric.name, "signature": metric.signature}
        | {name: getattr(scores[item.id, metric.name], name) for name in Score.__slots__}
        | {"subject": _subject(run, metric, answer) if (item.id, metric.name) in for_people else None}
        for item in cases
        for answer in [answer_hash(item)]
        for metric in run.metrics
    )
    return Judged(run.attempt.write("scores", rows), made, reused)


def settle(run: Run, items: list[Item]) -> tuple[Scores, list[Question]]:
    """The judged metrics' scores that need no judge, and the questions that do."""
    scores: Scores = {}
    questions = []
    for metric in (metric for metric in run.metrics if isinstance(metric, JudgedMetric)):
        for item in items:
            if score := _upstream_failure(metric, item) or metric.settle(item.case):
                scores[item.id, metric.name] = score
            else:
                questions.append(Question(item, metric))
    return scores, questions


def texts_to_embed(case: Case) -> tuple[str, ...]:
    return (case.answer, *case.references) if case.references and case.answer and case.answer.strip() else ()


def _apply(run: Run, rule: Rule, items: list[Item]) -> Iterator[tuple[Item, Score]]:
    texts = {item.id: texts_to_embed(item.case) for item in items if rule.embeds}
    vectors, errors = embed(run, (text for found in texts.values() for text in found)) if texts else ({}, {})
    for item in items:
        if error := next((errors[text] for text in texts.get(item.id, ()) if text in errors), None):
            yield item, Score("failed", reason=f"Embedding failed: {error}")
        else:
            yield item, _upstream_failure(rule, item) or rule.score(item.case, vectors)


def _subject(run: Run, metric: Metric, answer: str) -> str:
    """What a person's label is about. It outlasts a change of judge, and no other change."""
    # The letter keeps a spreadsheet from reading it as a number.
    return "s" + digest(run.suite.name, metric.signature.partition("|judge:")[0], answer)[:19]


def _upstream_failure(metric: Metric, item: Item) -> Score | None:
    """A failed retrieval or generation fails the scores that read it. It is not an empty result."""
    reason = next((reason for need, reason in item.failures.items() if metric.reads(need)), None)
    return None if reason is None else metric.inapplicable(item.case) or Score("failed", reason=reason)
