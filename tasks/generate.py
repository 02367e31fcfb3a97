"""Stage 4: each item's answer, from the generator or from the dataset. Turns run in order."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from typing import cast

from ragtide.errors import CallFailed, SessionLost
from ragtide.history.attempt import read
from ragtide.history.journal import Call
from ragtide.language.citations import read_citations, without_marks
from ragtide.metrics.cases import Item
from ragtide.metrics.cost import request_tokens
from ragtide.progress import bar
from ragtide.providers.answering import answer_request, read_answer
from ragtide.providers.catalog import Chat, System, chat_key, open_chat, open_system
from ragtide.providers.extractive import extract
from ragtide.providers.pool import Pool, run_async
from ragtide.records import Ask, Outcome, Row, Turn, digest
from ragtide.suite.settings import Generator
from ragtide.suite.systems import OwnGenerator
from ragtide.tasks.calls import Calls, Job
from ragtide.tasks.cases import Retrieved, conversations
from ragtide.tasks.retrieve import failed, write_retrieved
from ragtide.tasks.run import Run, stage
from ragtide.tasks.services import service_job

Answerer = Callable[[Item, Ask], Awaitable[tuple[Outcome, Call]]]
_RESTARTS = 5


@stage
def generate(run: Run, items: Path, drawn: Path, retrieved: Retrieved) -> tuple[Retrieved, Path]:
    """The contexts, which a service that does both brings with its answers, and the `answers` table."""
    if (settings := run.suite.generator) is None:
        given = (
            row | {"text": row["answer"], "status": "ok"} for row in read(drawn) if row["answer"] is not None
        )
        return retrieved, run.attempt.write("answers", given)
    if any(row["answer"] for row in read(drawn)):
        run.note("The dataset's own answers were not scored, because the suite has a [generator].")
    by_item = run_async(_answer_all(run, settings, conversations(items, retrieved)))
    rows = [by_item[row["item_id"]] for row in read(items)]
    if cut := sum(row.get("finish_reason") == "length" for row in rows):
        run.note(
            f"{cut:,} answers were cut off at the generator's token limit, and were scored as they stood."
        )
    if run.suite.generator_retrieves:
        retrieved = write_retrieved(run, items, [row | {"latency": None} for row in rows])
    return retrieved, run.attempt.write("answers", rows)


async def _answer_all(
    run: Run, settings: Generator | OwnGenerator, talks: list[list[Item]]
) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    async with AsyncExitStack() as stack:
        advance = stack.enter_context(bar("Generating", len(talks)))
        answer: Answerer = _extract
        pool = Pool("The extractive generator", 1)
        if settings.remote:
            jobs = AnswerJobs(run, settings)
            answer, pool = jobs.answer, jobs.calls.pool
            await stack.enter_async_context(jobs.provider.server)

        async def converse(talk: list[Item]) -> None:
            rows.update(await answer_turns(run, talk, answer))
            advance(1)

        # Shuffled by hash, so that a block of bad rows does not look like a server that is down.
        await pool.each(sorted(talks, key=lambda talk: digest(talk[0].id)), converse)
    return rows


class AnswerJobs:
    """The calls to a generator that is a chat model or a service."""

    def __init__(self, run: Run, settings: Generator | OwnGenerator) -> None:
        self._run, self._settings = run, settings
        self._system = open_system("generator", run.suite)
        self.provider: Chat | System = self._system or open_chat("generator", cast(Generator, settings))
        self.calls = Calls(
            run, "generate", settings.model, Pool(self.provider.server.name, settings.max_concurrency)
        )

    async def answer(self, item: Item, ask: Ask) -> tuple[Outcome, Call]:
        return await self.calls.get(self.job(item, ask))

    def job(self, item: Item, ask: Ask) -> Job[Outcome]:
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
    ask = Ask("", run.session(talk[0].conversation_id, restarts), talk[0].case.history)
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


async def _extract(_: Item, ask: Ask) -> tuple[Outcome, Call]:
    start = perf_counter()
    text = extract(ask.question, ask.history, ask.contexts or ())
    return Outcome(text), Call("", "generate", "extractive", "", latency=perf_counter() - start)
