"""Calls to a service that retrieves or answers, as journalled jobs."""

from pydantic import TypeAdapter

from ragtide.calls.session import Job
from ragtide.errors import BadInput
from ragtide.models.registry import System
from ragtide.records import Reply, SystemInput, SystemOutput, digest
from ragtide.run.context import Run
from ragtide.suite.systems import Service

_OUTCOME = TypeAdapter(SystemOutput)


def _is_own(run: Run) -> bool:
    return isinstance(run.suite.retriever, Service) or run.suite.generator_retrieves


def service_job(
    run: Run, system: System, item_id: str, ask: SystemInput, tokens: tuple[int, int] = (0, 0)
) -> Job[SystemOutput]:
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
