"""Calls to a service that retrieves or answers, as journalled jobs."""

from pydantic import TypeAdapter

from ragtide.providers.catalog import System
from ragtide.records import Ask, Outcome, Reply, digest
from ragtide.tasks.calls import Job

_OUTCOME = TypeAdapter(Outcome)


def service_job(system: System, item_id: str, ask: Ask, tokens: tuple[int, int] = (0, 0)) -> Job[Outcome]:
    async def call(_: int) -> Reply:
        outcome = await system(ask)
        return Reply(_OUTCOME.dump_json(outcome).decode(), outcome.finish_reason)

    key = digest(item_id, ask.session, ask.service_session, [turn.answer for turn in ask.history])
    return Job(key, call, lambda reply: _OUTCOME.validate_json(reply.text), tokens, item_id)
