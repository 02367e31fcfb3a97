"""Putting questions to a judge of either kind, each distinct one once."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from typing import NamedTuple

from ragtide.errors import CallFailed, CutOff
from ragtide.history.reuse import earlier_verdicts
from ragtide.metrics.rubric import Rubric
from ragtide.progress import bar
from ragtide.providers.local.judge import LocalJudge
from ragtide.providers.openai_chat import OpenAIChat
from ragtide.providers.pool import Pool
from ragtide.records import Reply, Score, Verdict, digest
from ragtide.suite.settings import Judge
from ragtide.tasks.calls import Calls
from ragtide.tasks.cases import Item
from ragtide.tasks.run import Run


class Question(NamedTuple):
    item: Item
    rubric: Rubric


class _Judge(NamedTuple):
    pool: Pool
    key: Callable[[Question], str]
    ask: Callable[[Question, int], Awaitable[Reply]]
    read: Callable[[Question, Reply], Verdict]


async def ask_judge(
    run: Run, settings: Judge, questions: list[Question]
) -> tuple[dict[tuple[str, str], Score], int, int]:
    """Scores by item and metric, and how many calls were made and reused."""
    scores: dict[tuple[str, str], Score] = {}
    async with AsyncExitStack() as stack:
        judge = await _model_judge(run, settings, stack) if settings.remote else _local_judge()
        alike: dict[str, list[Question]] = {}
        # Shuffled by hash, so that a block of bad rows does not look like a server that is down.
        for question in sorted(questions, key=lambda question: digest(question.item.id)):
            alike.setdefault(judge.key(question), []).append(question)
        earlier = () if run.attempt.state.fresh else earlier_verdicts(run.attempt, alike)
        calls = Calls(run.attempt, "judge", judge.pool, earlier)
        advance = stack.enter_context(bar("Judging", len(questions)))

        async def work(key: str) -> None:
            first, *twins = alike[key]
            try:
                verdict, _ = await calls.get(
                    key,
                    lambda cutoffs: judge.ask(first, cutoffs),
                    lambda reply: judge.read(first, reply),
                    first.item.id,
                    first.rubric.name,
                )
            except CallFailed as error:
                failure = Score("failed", reason=f"The judge gave no verdict: {error}")
                scores.update({(item.id, rubric.name): failure for item, rubric in alike[key]})
            else:
                scores.update({(item.id, r.name): r.score(item.case, verdict) for item, r in alike[key]})
                calls.reused += len(twins)
            advance(len(alike[key]))

        await judge.pool.each(alike, work)
    return scores, calls.made, calls.reused


async def _model_judge(run: Run, settings: Judge, stack: AsyncExitStack) -> _Judge:
    chat = OpenAIChat("judge", settings, run.note)
    await stack.enter_async_context(chat.server)

    def read(question: Question, reply: Reply) -> Verdict:
        if reply.finish_reason == "length":
            raise CutOff("the reply was cut off at the token limit. Raise judge.max_tokens.")
        if reply.finish_reason == "content_filter":
            raise CallFailed("the server's content filter withheld the reply.")
        return question.rubric.read(question.item.case, reply.text)

    return _Judge(
        Pool(chat.server.name, settings.max_concurrency),
        key=lambda q: digest(q.rubric.signature, chat.key(q.rubric.request(q.item.case))),
        ask=lambda q, cutoffs: chat(q.rubric.request(q.item.case), cutoffs),
        read=read,
    )


def _local_judge() -> _Judge:
    judge = LocalJudge()

    async def ask(question: Question, _: int) -> Reply:
        verdict = await asyncio.to_thread(
            judge, question.rubric.name, question.rubric.seen(question.item.case)
        )
        return Reply(json.dumps(asdict(verdict), ensure_ascii=False))

    def read(_: Question, reply: Reply) -> Verdict:
        verdict = Verdict(**json.loads(reply.text))
        return replace(verdict, parts=tuple(verdict.parts))

    # One call at a time: onnxruntime already spreads each over every core.
    return _Judge(
        Pool("The local judge", 1),
        key=lambda q: digest(q.rubric.signature, asdict(q.rubric.seen(q.item.case))),
        ask=ask,
        read=read,
    )
