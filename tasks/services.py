"""Calls to a service that retrieves or answers, as journalled jobs."""

from pydantic import TypeAdapter

from ragtide.errors import BadInput
from ragtide.providers.catalog import System
from ragtide.records import Ask, Outcome, Reply, digest
from ragtide.suite.systems import Service
from ragtide.tasks.calls import Job
from ragtide.tasks.run import Run

_OUTCOME = TypeAdapter(Outcome)


def _is_own(run: Run) -> bool:
    return isinstance(run.suite.retriever, Service) or run.suite.generator_retrieves


def service_job(
    run: Run, system: System, item_id: str, ask: Ask, tokens: tuple[int, int] = (0, 0)
) -> Job[Outcome]:
    async def call(_: int) -> Reply:
        outcome = await system(ask)
        sources = {context.source for context in outcome.contexts or ()}
        run.seen_sources |= bool(sources - {None})
        # Found at the first reply, and not once every call is paid for.
        if (
            sources
            and not run.seen_sources
            and _is_own(run)
            and any(metric.reads("sources") for metric in run.metrics)
        ):
            raise BadInput(
                f"{system.server.name} gives no sources, which ranking metrics need. Set the path `source`."
            )
        return Reply(_OUTCOME.dump_json(outcome).decode(), outcome.finish_reason)

    key = digest(item_id, ask.session, ask.service_session, [turn.answer for turn in ask.history])
    return Job(key, call, lambda reply: _OUTCOME.validate_json(reply.text), tokens, item_id)
