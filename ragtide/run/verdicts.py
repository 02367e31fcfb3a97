"""Putting questions to a judge of either kind, each distinct one once."""

import asyncio
import json
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from ragtide.calls.journal import Call
from ragtide.calls.retries import Pool
from ragtide.calls.session import Calls, Job
from ragtide.calls.tokens import request_tokens
from ragtide.errors import CallFailed, CutOff
from ragtide.history.reuse import Verdicts
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.cases import Item
from ragtide.models.openai_chat import check_read_whole
from ragtide.models.registry import chat_key, local_judge, open_chat
from ragtide.records import Judgment, Reply, Score, digest
from ragtide.run.context import Run
from ragtide.systems.chat import check_finished

Scores = dict[tuple[str, str], Score]
"""By item and metric."""
_ONE_AT_A_TIME = threading.Lock()


class Question(NamedTuple):
    item: Item
    metric: JudgedMetric


class Hearing(NamedTuple):
    job: Job[Judgment]
    alike: list[Question]
    earlier: Call | None


class Docket:
    """One judge, for its metrics. `earlier` is read unless the run is fresh."""

    def __init__(self, run: Run, metrics: list[JudgedMetric], earlier: Verdicts) -> None:
        self.metrics, self.judge = metrics, metrics[0].judge
        self._earlier = None if run.attempt.state.fresh else earlier
        section = "judge" if self.judge == run.suite.judge else f"dimensions.{metrics[0].name}.judge"
        self._chat = chat = open_chat(section, self.judge) if self.judge.remote else None
        self._preparing = asyncio.Lock()
        self.server = chat.server if chat else nullcontext()
        # onnxruntime already spreads one local call over every core.
        pool = Pool(chat.server.name, self.judge.max_concurrency) if chat else Pool("The local judge", 1)
        self.calls = Calls(run, "judge", self.judge.model, pool)

    async def prepare(self, questions: list[Question]) -> list[Hearing]:
        """The distinct questions, each with what an earlier run made of it."""
        jobs: dict[str, tuple[Job[Judgment], list[Question]]] = {}
        # Shuffled by hash, so that a block of bad rows does not look like a server that is down.
        for count, question in enumerate(sorted(questions, key=lambda question: digest(question.item.id))):
            job = self._job(*question)
            jobs.setdefault(job.key, (job, []))[1].append(question)
            if count % 4 == 0:
                # Replies to the last shard's calls are waiting.
                await asyncio.sleep(0)
        known = await asyncio.to_thread(self._earlier.find, jobs) if self._earlier else {}
        return [Hearing(job, alike, known.get(job.key)) for job, alike in jobs.values()]

    async def hear(self, questions: list[Question], advance: Callable[[int], None]) -> Scores:
        scores: Scores = {}

        async def work(hearing: Hearing) -> None:
            job, alike, earlier = hearing
            try:
                first, call = await self.calls.get(job, earlier)
                # Two metrics can ask the same thing and value the reply differently.
                verdicts = [first, *(self._job(*question).read(call.as_reply()) for question in alike[1:])]
            except CallFailed as error:
                failure = Score("failed", reason=f"The judge gave no verdict: {error}")
                scores.update({(item.id, metric.name): failure for item, metric in alike})
            else:
                for (item, metric), verdict in zip(alike, verdicts, strict=True):
                    scores[item.id, metric.name] = metric.score(item.case, verdict)
            advance(len(alike))

        # One shard at a time, so that the first can begin before the others are ready.
        async with self._preparing:
            hearings = await self.prepare(questions)
        await self.calls.pool.each(hearings, work)
        return scores

    def _job(self, item: Item, metric: JudgedMetric) -> Job[Judgment]:
        if not (chat := self._chat):
            key = digest(metric.signature, asdict(metric.judge_inputs(item.case)))
            return Job(
                key, lambda _: _ask_local(item, metric), _read_local, item_id=item.id, metric=metric.name
            )
        request = metric.request(item.case)

        def read(reply: Reply) -> Judgment:
            if reply.finish_reason == "length":
                raise CutOff("the reply was cut off at the token limit. Raise judge.max_tokens.")
            if reply.finish_reason in ("blocked", "masked"):
                raise CallFailed("a guardrail changed the reply.")
            check_finished(reply)
            check_read_whole(request, reply)
            return metric.read(item.case, reply.text)

        # A reply is kept as text and read anew, so a changed threshold or name costs no call.
        key = chat_key(chat, self.judge, request)
        return Job(key, partial(chat, request), read, request_tokens(request), item.id, metric.name)


def dockets(run: Run, earlier: Verdicts) -> list[Docket]:
    """One for each judge."""
    grouped: dict[str, list[JudgedMetric]] = {}
    for metric in run.metrics:
        if isinstance(metric, JudgedMetric):
            grouped.setdefault(metric.judge.model_dump_json(), []).append(metric)
    return [Docket(run, own, earlier) for own in grouped.values()]


async def _ask_local(item: Item, metric: JudgedMetric) -> Reply:
    def ask() -> Judgment:
        # A Dask worker may have two lanes.
        with _ONE_AT_A_TIME:
            return local_judge()(metric.name, metric.judge_inputs(item.case))

    verdict = await asyncio.to_thread(ask)
    return Reply(json.dumps(asdict(verdict), ensure_ascii=False))


def _read_local(reply: Reply) -> Judgment:
    verdict = Judgment(**json.loads(reply.text))
    return replace(verdict, parts=tuple(verdict.parts))
