"""Putting questions to a judge of either kind, each distinct one once."""

import asyncio
import json
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import NamedTuple

from ragtide.errors import CallFailed, CutOff
from ragtide.history.reuse import earlier_verdicts
from ragtide.metrics.cases import Item
from ragtide.metrics.cost import request_tokens
from ragtide.metrics.metric import JudgedMetric
from ragtide.progress import bar
from ragtide.providers.answering import check_finished
from ragtide.providers.catalog import chat_key, open_chat
from ragtide.providers.local.judge import LocalJudge
from ragtide.providers.openai_chat import check_read_whole
from ragtide.providers.pool import Pool
from ragtide.records import Reply, Score, Verdict, digest
from ragtide.tasks.calls import Calls, Job
from ragtide.tasks.run import Run

Scores = dict[tuple[str, str], Score]
"""By item and metric."""


class Question(NamedTuple):
    item: Item
    metric: JudgedMetric


class Docket:
    """The questions for one judge, grouped by key, and what is already known of them."""

    def __init__(self, run: Run, questions: list[Question]) -> None:
        self.judge = questions[0].metric.judge
        section = "judge" if self.judge == run.suite.judge else f"dimensions.{questions[0].metric.name}.judge"
        self._chat = open_chat(section, self.judge) if self.judge.remote else None
        self.alike: dict[str, list[Question]] = {}
        # Shuffled by hash, so that a block of bad rows does not look like a server that is down.
        for question in sorted(questions, key=lambda question: digest(question.item.id)):
            self.alike.setdefault(self._key(question), []).append(question)
        earlier = () if run.attempt.state.fresh else earlier_verdicts(run.attempt, self.alike)
        # onnxruntime already spreads one local call over every core.
        pool = (
            Pool(self._chat.server.name, self.judge.max_concurrency)
            if self._chat
            else Pool("The local judge", 1)
        )
        self.calls = Calls(run, "judge", self.judge.model, pool, earlier)

    async def hear(self) -> Scores:
        scores: Scores = {}

        async def work(key: str) -> None:
            questions = self.alike[key]
            try:
                _, call = await self.calls.get(self.job(key))
                # Two metrics can ask the same thing and value the reply differently.
                verdicts = [self._read(question, call.as_reply()) for question in questions]
            except CallFailed as error:
                failure = Score("failed", reason=f"The judge gave no verdict: {error}")
                scores.update({(item.id, metric.name): failure for item, metric in questions})
            else:
                for (item, metric), verdict in zip(questions, verdicts, strict=True):
                    scores[item.id, metric.name] = metric.score(item.case, verdict)
                self.calls.reused += len(questions) - 1
            advance(1)

        async with self._chat.server if self._chat else nullcontext():
            with bar("Judging", len(self.alike)) as advance:
                await self.calls.pool.each(self.alike, work)
        return scores

    def job(self, key: str) -> Job[Verdict]:
        item, metric = self.alike[key][0]
        if not (chat := self._chat):
            return Job(
                key, lambda _: _ask_local(item, metric), _read_local, item_id=item.id, metric=metric.name
            )
        request = metric.request(item.case)

        def read(reply: Reply) -> Verdict:
            if reply.finish_reason == "length":
                raise CutOff("the reply was cut off at the token limit. Raise judge.max_tokens.")
            if reply.finish_reason in ("blocked", "masked"):
                raise CallFailed("a guardrail changed the reply.")
            check_finished(reply)
            check_read_whole(request, reply)
            return metric.read(item.case, reply.text)

        return Job(
            key, lambda cutoffs: chat(request, cutoffs), read, request_tokens(request), item.id, metric.name
        )

    def _read(self, question: Question, reply: Reply) -> Verdict:
        return question.metric.read(question.item.case, reply.text) if self._chat else _read_local(reply)

    def _key(self, question: Question) -> str:
        item, metric = question
        if self._chat:
            # A reply is kept as text and read anew, so a changed threshold or name costs no call.
            return chat_key(self._chat, self.judge, metric.request(item.case))
        return digest(metric.signature, asdict(metric.seen(item.case)))


def dockets(run: Run, questions: list[Question]) -> list[Docket]:
    """One for each judge."""
    judges = {
        metric.name: metric.judge.model_dump_json()
        for metric in run.metrics
        if isinstance(metric, JudgedMetric)
    }
    grouped: dict[str, list[Question]] = {}
    for question in questions:
        grouped.setdefault(judges[question.metric.name], []).append(question)
    return [Docket(run, own) for own in grouped.values()]


async def _ask_local(item: Item, metric: JudgedMetric) -> Reply:
    verdict = await asyncio.to_thread(LocalJudge(), metric.name, metric.seen(item.case))
    return Reply(json.dumps(asdict(verdict), ensure_ascii=False))


def _read_local(reply: Reply) -> Verdict:
    verdict = Verdict(**json.loads(reply.text))
    return replace(verdict, parts=tuple(verdict.parts))
