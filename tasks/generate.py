"""Stage 4: each item's answer, from the generator or from the dataset. Turns run in order."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

from ragtide.errors import CallFailed
from ragtide.history.attempt import read
from ragtide.language.citations import read_citations, without_marks
from ragtide.metrics.cost import request_tokens
from ragtide.progress import bar
from ragtide.providers.answering import answer_request, read_answer
from ragtide.providers.extractive import extract
from ragtide.providers.openai_chat import OpenAIChat
from ragtide.providers.pool import run_async
from ragtide.records import Turn, digest
from ragtide.suite.settings import Generator
from ragtide.tasks.calls import Calls, Job
from ragtide.tasks.cases import Item, Retrieved, conversations
from ragtide.tasks.run import Run, stage

Row = dict[str, Any]
Answerer = Callable[[Item, list[Turn]], Awaitable[Row]]


@stage
def generate(run: Run, items: Path, drawn: Path, retrieved: Retrieved) -> Path:
    if (settings := run.suite.generator) is None:
        given = (
            row | {"text": row["answer"], "status": "ok"} for row in read(drawn) if row["answer"] is not None
        )
        return run.attempt.write("answers", given)
    if any(row["answer"] for row in read(drawn)):
        run.note("The dataset's own answers were not scored, because the suite has a [generator].")
    rows = run_async(_answer_all(run, settings, conversations(items, retrieved)))
    if cut := sum(row.get("finish_reason") == "length" for row in rows.values()):
        run.note(
            f"{cut:,} answers were cut off at the generator's token limit, and were scored as they stood."
        )
    return run.attempt.write(
        "answers", (rows[row["item_id"]] | {"item_id": row["item_id"]} for row in read(items))
    )


async def _answer_all(run: Run, settings: Generator, talks: list[list[Item]]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    with bar("Generating", len(talks)) as advance:

        async def converse(talk: list[Item], answer: Answerer) -> None:
            rows.update(await answer_turns(talk, answer))
            advance(1)

        if not settings.remote:
            for talk in talks:
                await converse(talk, _extract)
            return rows
        chat = OpenAIChat("generator", settings, run.note)
        calls = Calls(run, "generate", settings, chat.server.name)

        async def ask(item: Item, history: list[Turn]) -> Row:
            text, call = await calls.get(answer_job(chat, settings, item, history))
            return vars(call) | {"text": text}

        async with chat.server:
            # Shuffled by hash, so that a block of bad rows does not look like a server that is down.
            talks = sorted(talks, key=lambda talk: digest(talk[0].id))
            await calls.pool.each(talks, lambda talk: converse(talk, ask))
    return rows


def answer_job(chat: OpenAIChat, settings: Generator, item: Item, history: list[Turn]) -> Job[str]:
    request = answer_request(settings.prompt, item.case.question, history, item.case.contexts)
    given, written = request_tokens(request)
    tokens = given, min(written, settings.max_tokens or written)
    return Job(digest(item.id, chat.key(request)), lambda _: chat(request), read_answer, tokens, item.id)


async def answer_turns(talk: list[Item], answer: Answerer) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    history: list[Turn] = []
    for item in talk:
        try:
            if len(history) < len(rows):
                raise CallFailed("an earlier turn of the conversation failed.")
            if "contexts" in item.failures:
                raise CallFailed(item.failures["contexts"])
            row = await answer(item, history)
        except CallFailed as error:
            rows[item.id] = {"status": "failed", "error": str(error)}
            continue
        text, contexts = row["text"], item.case.contexts
        citations = [] if contexts is None else read_citations(text, contexts)
        rows[item.id] = row | {"status": "ok", "citations": [asdict(citation) for citation in citations]}
        # The marks number this turn's passages, which the next turn will not see.
        history.append(
            Turn(item.case.question, text if contexts is None else without_marks(text, len(contexts)))
        )
    return rows


async def _extract(item: Item, history: list[Turn]) -> Row:
    start = perf_counter()
    text = extract(item.case.question, history, item.case.contexts or ())
    return {"text": text, "latency": perf_counter() - start}
