"""Stage 4: each item's answer, from the generator or from the dataset. Turns run in order."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from time import perf_counter
from typing import cast

from ragtide.calls.journal import Call
from ragtide.calls.retries import Pool
from ragtide.calls.session import Calls, Job
from ragtide.calls.tokens import request_tokens
from ragtide.errors import CallFailed, SessionLost
from ragtide.language.citations import read_citations, without_marks
from ragtide.metrics.cases import Item, conversations
from ragtide.models.registry import Chat, System, chat_key, open_chat, open_system
from ragtide.progress import bar
from ragtide.records import Row, SystemInput, SystemOutput, Turn, digest
from ragtide.run.cluster import spread
from ragtide.run.context import Run, stage
from ragtide.run.services import service_job
from ragtide.run.shards import Shard, Shards, overlapping, size, write_retrieved
from ragtide.suite.settings import Generator
from ragtide.suite.systems import OwnGenerator
from ragtide.systems.chat import answer_request, read_answer
from ragtide.systems.extractive import extract
from ragtide.tasks.retrieve import check_sources, failed

Answerer = Callable[[Item, SystemInput], Awaitable[tuple[SystemOutput, Call]]]
_RESTARTS = 5


@stage
def generate(run: Run, shards: Shards) -> Shards:
    """A service that does both brings the contexts with its answers."""
    if (settings := run.suite.generator) is None:
        return shards
    spread(run, shards, answer_all, [settings, run.suite.retriever])
    reasons = (row["finish_reason"] for shard in shards for row in shard.read("answers", "finish_reason"))
    if cut := sum(reason == "length" for reason in reasons):
        run.note(
            f"{cut:,} answers were cut off at the generator's token limit, and were scored as they stood."
        )
    if run.suite.generator_retrieves:
        check_sources(run, shards)
    return shards


async def answer_all(run: Run, shards: Shards) -> None:
    settings = cast(Generator | OwnGenerator, run.suite.generator)
    jobs = AnswerJobs(run, settings) if settings.remote else None
    pool = jobs.calls.pool if jobs else Pool("The extractive generator", 1)

    async def answer(shard: Shard) -> None:
        talks, by_item = conversations(shard.read), {}

        async def converse(talk: list[Item]) -> None:
            by_item.update(await answer_turns(run, talk, jobs.answer if jobs else _extract))
            advance(len(talk))

        # Shuffled by hash, so that a block of bad rows does not look like a server that is down.
        await pool.each(sorted(talks, key=lambda talk: digest(talk[0].id)), converse)
        shard.write("answers", rows := [by_item[item.id] for talk in talks for item in talk])
        if run.suite.generator_retrieves:
            write_retrieved(shard, [row | {"latency": None} for row in rows])

    with bar("Generating", size(shards)) as advance:
        async with jobs.provider.server if jobs else nullcontext():
            await overlapping(shards, answer)


class AnswerJobs:
    """The calls to a generator that is a chat model or a service."""

    def __init__(self, run: Run, settings: Generator | OwnGenerator) -> None:
        self._run, self._settings = run, settings
        self._system = open_system("generator", run.suite)
        self.provider: Chat | System = self._system or open_chat("generator", cast(Generator, settings))
        self.calls = Calls(
            run, "generate", settings.model, Pool(self.provider.server.name, settings.max_concurrency)
        )

    async def answer(self, item: Item, ask: SystemInput) -> tuple[SystemOutput, Call]:
        return await self.calls.get(self.job(item, ask))

    def job(self, item: Item, ask: SystemInput) -> Job[SystemOutput]:
        settings = self._settings
        if not isinstance(settings, Generator):
            return service_job(self._run, cast(System, self.provider), item.id, ask)
        request = answer_request(None if self._system else settings.prompt, ask, item.instructions)
        given, written = request_tokens(request)
        tokens = given, min(written, settings.max_tokens or written)
        if self._system:
            return service_job(self._run, self._system, item.id, ask, tokens)
        chat = cast(Chat, self.provider)
        return Job(
            digest(item.id, chat_key(chat, settings, request)),
            lambda _: chat(request),
            read_answer,
            tokens,
            item.id,
        )


async def answer_turns(run: Run, talk: list[Item], answer: Answerer, restarts: int = 0) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    ask = SystemInput("", run.session(talk[0].conversation_id, restarts), talk[0].case.history)
    broken = resumed = False
    for item in talk:
        ask = replace(ask, question=item.case.question, contexts=item.case.contexts)
        try:
            if broken:
                raise CallFailed("an earlier turn of the conversation failed.")
            if "contexts" in item.failures:
                raise CallFailed(item.failures["contexts"])
            outcome, call = await answer(item, ask)
        except CallFailed as error:
            # The service forgot the conversation while the run was stopped. It cannot be told of it again.
            if isinstance(error, SessionLost) and resumed and restarts < _RESTARTS:
                return await answer_turns(run, talk, answer, restarts + 1)
            rows[item.id], broken = {"item_id": item.id, **failed(str(error))}, True
            continue
        resumed = call.restored
        text, contexts = outcome.answer or "", ask.contexts if outcome.contexts is None else outcome.contexts
        marked = [] if contexts is None else read_citations(text, contexts)
        rows[item.id] = vars(call) | {
            "item_id": item.id,
            "text": text,
            "status": "blocked" if call.finish_reason == "blocked" else "ok",
            "citations": [
                asdict(citation) for citation in (marked if outcome.citations is None else outcome.citations)
            ],
            "contexts": [asdict(context) for context in outcome.contexts or ()],
        }
        # The marks number this turn's passages, which the next turn will not see.
        turn = Turn(ask.question, text if contexts is None else without_marks(text, len(contexts)))
        ask = replace(ask, history=(*ask.history, turn), service_session=outcome.service_session)
    return rows


async def _extract(_: Item, ask: SystemInput) -> tuple[SystemOutput, Call]:
    start = perf_counter()
    text = extract(ask.question, ask.history, ask.contexts or ())
    return SystemOutput(text), Call("", "generate", "extractive", "", latency=perf_counter() - start)
