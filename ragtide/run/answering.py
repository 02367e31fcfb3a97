"""Getting each item's answer from the generator. A conversation's turns run in order."""

from dataclasses import asdict, replace

from ragtide.errors import CallFailed, SessionLost
from ragtide.language.citations import read_citations, without_marks
from ragtide.language.reasoning import without_reasoning
from ragtide.metrics.cases import Item
from ragtide.progress import bar
from ragtide.records import Row, SystemInput, Turn, digest
from ragtide.run.carrying import generator_hash, inputs_hash
from ragtide.run.context import RunContext
from ragtide.run.shards import Shard, Shards, Worked, failed, overlapping, size
from ragtide.run.system_calls import SystemCaller

_RESTARTS = 5


async def ask_generator(context: RunContext, shards: Shards) -> list[Worked]:
    generator = SystemCaller(
        context, "generator", any(any(shard.read("retrievals", "item_id")) for shard in shards)
    )
    settings = generator_hash(context.suite)

    async def answer(shard: Shard) -> Worked:
        conversations, by_item = shard.conversations(), {row["item_id"]: row for row in shard.carried()}
        advance(len(by_item))

        async def converse(conversation: list[Item]) -> None:
            inputs = {"inputs_hash": inputs_hash(settings, conversation)}
            for item_id, row in (await _answer_turns(context, generator, conversation)).items():
                by_item[item_id] = row | inputs
            advance(len(conversation))

        unanswered = (turns for turns in conversations if turns[0].id not in by_item)
        # The order is by hash, so that a block of bad rows does not look like a server that is down.
        await generator.pool.each(sorted(unanswered, key=lambda turns: digest(turns[0].id)), converse)
        rows = [by_item[item.id] for conversation in conversations for item in conversation]
        if context.suite.generator_retrieves:
            shard = shard.with_retrievals(
                [row | {"latency": None} for row in rows if row["contexts"] is not None]
            )
        return Worked(shard.with_answers(rows))

    with bar("Generating", size(shards)) as advance:
        async with generator.server:
            done = await overlapping(shards, answer)
    generator.stop_if_all_refused()
    return done


async def _answer_turns(
    context: RunContext, generator: SystemCaller, conversation: list[Item], restarts: int = 0
) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    first = conversation[0]
    name = first.conversation_id
    if context.session.scope:
        # In a sweep, the same conversation is asked again with other passages.
        name = digest(name, [[(c.text, c.source) for c in item.case.contexts or ()] for item in conversation])
    given = SystemInput("", context.session.conversation(name, restarts), first.case.history)
    is_broken = was_restored = False
    for item in conversation:
        given = replace(
            given, question=item.case.question, contexts=item.case.contexts, instructions=item.instructions
        )
        try:
            if is_broken:
                raise CallFailed("an earlier turn of the conversation failed.")
            if "contexts" in item.failures:
                raise CallFailed(item.failures["contexts"])
            output, call = await generator(item.id, given)
        except CallFailed as error:
            # The service forgot the conversation while the run was stopped, so it must start over.
            if isinstance(error, SessionLost) and was_restored and restarts < _RESTARTS:
                return await _answer_turns(context, generator, conversation, restarts + 1)
            rows[item.id], is_broken = {"item_id": item.id, **failed(str(error))}, True
            continue
        was_restored = call.restored
        text = without_reasoning(output.answer or "")
        contexts = given.contexts if output.contexts is None else output.contexts
        marked = [] if contexts is None else read_citations(text, contexts)
        rows[item.id] = vars(call) | {
            "item_id": item.id,
            "made_in": call.run_id or context.attempt.state.run_id,
            "made_at": context.attempt.state.answers_since,
            "cost": context.session.budget.cost(call),
            "text": text,
            "status": "blocked" if call.finish_reason == "blocked" else "ok",
            "citations": list(map(asdict, marked if output.citations is None else output.citations)),
            "contexts": list(map(asdict, contexts))
            if context.suite.generator_retrieves and contexts is not None
            else None,
        }
        # The marks number this turn's passages, which the next turn will not see.
        turn = Turn(given.question, text if contexts is None else without_marks(text, contexts))
        given = replace(given, history=(*given.history, turn), service_session=output.service_session)
    return rows
