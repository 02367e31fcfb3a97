"""Trying a dimension on a few answers of a stored run, which leaves no run in the history."""

import json
import secrets
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict

from filelock import FileLock

from ragtide.calls.budget import Budget
from ragtide.calls.journal import Journal
from ragtide.calls.retries import run_async
from ragtide.calls.session import CallSession
from ragtide.calls.tokens import total
from ragtide.errors import BadInput
from ragtide.files import io_errors
from ragtide.history.attempt import Attempt
from ragtide.history.items import run_items
from ragtide.history.reuse import earlier_judgments, tries_folder
from ragtide.history.state import State
from ragtide.history.store import Store, rows
from ragtide.language.reasoning import without_reasoning
from ragtide.language.translation import tr
from ragtide.metrics.base import AnyMetric, JudgedMetric
from ragtide.metrics.cases import Item, conversations
from ragtide.records import Row, Score, digest
from ragtide.run.context import RunContext
from ragtide.run.scoring import JudgeRunner, Scores, compute, compute_by_embedding
from ragtide.suite.dimensions import Definition, HumanLabel
from ragtide.suite.suite import Suite
from ragtide.suite.validation import check_settings

_CANDIDATES = """
select item_id, conversation_id, stratum, error is not null as has_failed
from items left join (select item_id, error from answers) using (item_id)
"""


class Cost(TypedDict):
    run_id: str
    items: int
    calls: int
    reused: int
    cost: float | None
    """This is None if a model's price is unknown."""


class Tried(Cost):
    results: list[Row]


@dataclass(frozen=True)
class Try:
    suite: Suite
    metric: AnyMetric
    run_id: str
    items: list[Item]

    def estimate(self) -> Cost:
        """Return what `score` would call and cost. Nothing is called, or written to the store."""
        with self._open(only_counts=True) as context:
            _, requested = self._scores(context)
        planned = list((context.session.planned or {}).values())
        return Cost(
            run_id=self.run_id,
            items=len(self.items),
            calls=len(planned),
            reused=max(0, len(requested) - len(planned)),
            cost=total(map(context.session.budget.estimate, planned)),
        )

    def score(self) -> Tried:
        store = Store(self.suite.store)
        store.make_work()
        folder = tries_folder(store)
        with io_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        # Two tries at once would both pay for the same verdicts.
        with FileLock(folder / f"{self.run_id}.lock"), self._open(only_counts=False) as context:
            scores, requested = self._scores(context)
            paid = list(context.session.journal.paid_by(context.session.id))
        judged = sum(score.status != "failed" for score in requested.values())
        return Tried(
            run_id=self.run_id,
            items=len(self.items),
            calls=len(paid),
            reused=max(0, judged - sum(call.error is None for call in paid)),
            cost=total(call.cost for call in paid),
            results=[_result(item, scores[item.id, self.metric.name]) for item in self.items],
        )

    @contextmanager
    def _open(self, only_counts: bool) -> Iterator[RunContext]:
        store, suite = Store(self.suite.store), self.suite
        # Embeddings are claimed under the tried run's id, so that they are deleted with it.
        state = State(suite=suite.name, fingerprint="", judge="", fresh=False, run_id=self.run_id)
        with tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
            attempt = Attempt(store, Path(folder), state)
            session = CallSession(
                attempt.journal if only_counts else Journal(tries_folder(store) / f"{self.run_id}.jsonl"),
                secrets.token_hex(6),
                Budget(suite.budget, suite.prices),
                earlier=partial(earlier_judgments, attempt),
                planned={} if only_counts else None,
                stops_if_refused=False,
                may_batch=False,
            )
            yield RunContext(suite, [self.metric], attempt, session)

    def _scores(self, context: RunContext) -> tuple[Scores, Scores]:
        """Return all the scores, and those of them that needed the judge."""
        if isinstance(self.metric, JudgedMetric):
            return run_async(_judge(context.session, self.metric, self.items))
        if self.metric.embeds:
            return compute_by_embedding(context, [self.metric], self.items), {}
        return {} if context.session.only_counts else run_async(compute([self.metric], self.items, {})), {}


def prepare_try(suite: Suite, name: str, definition: Definition, run: Row, count: int) -> Try:
    """Check the dimension against the suite's judge and budget, and draw the run's answers."""
    if isinstance(definition, HumanLabel):
        raise BadInput(tr("People give this dimension's labels, so there is nothing to try."))
    unused = dict.fromkeys(("retriever", "generator", "documents", "gate"))
    suite = suite.model_copy(update={"metrics": [name], "dimensions": {name: definition}, **unused})
    (metric,) = check_settings(suite)
    return Try(suite, metric, run["run_id"], _spread(Store(suite.store), run, count, suite.sample.seed))


def _spread(store: Store, run: Row, count: int, seed: int) -> list[Item]:
    """Draw from each stratum in turn, and failed answers last. A larger count begins with the same items."""
    with store.connect(["items", "answers"], runs=[run["run_id"]]) as connection:
        candidates = rows(connection, _CANDIDATES)
    candidates.sort(key=lambda row: (row["has_failed"], digest(seed, row["item_id"])))
    seen = Counter[str]()
    for row in candidates:
        seen[row["stratum"]] += 1
        row["place"] = row["has_failed"], seen[row["stratum"]]
    chosen = sorted(candidates, key=lambda row: row["place"])[:count]
    # An item's history is the earlier turns of its conversation.
    wanted = {row["conversation_id"] for row in chosen}
    turns = run_items(
        store, run["run_id"], [r["item_id"] for r in candidates if r["conversation_id"] in wanted]
    )
    generator = json.loads(run["settings"]).get("generator") or {}
    for answer in (turn["answer"] for turn in turns.values()):
        if generator and answer and answer["text"]:
            # Version 0.1 kept a model's reasoning in its answer.
            answer["text"] = without_reasoning(answer["text"])
    grouped = conversations(turns.values(), generator.get("api") == "retrieve_and_generate")
    items = {item.id: item for conversation in grouped for item in conversation}
    return [items[row["item_id"]] for row in chosen]


async def _judge(session: CallSession, metric: JudgedMetric, items: list[Item]) -> tuple[Scores, Scores]:
    with session.earlier() as earlier:
        runner = JudgeRunner(session, metric.judge, [metric], earlier)
        known, wanted = runner.split(items)
        async with metric.judge.server:
            judged = await runner.run(wanted, lambda _: None)
    return known | judged, judged


def _result(item: Item, score: Score) -> Row:
    return {
        "item_id": item.id,
        "question": item.case.question,
        "answer": item.case.output,
        "reference": list(item.case.references),
        "contexts": list(item.case.passages),
        **{name: getattr(score, name) for name in ("status", "label", "value", "raw", "passed", "reason")},
    }
