"""Calls to the system under test, made through the session."""

from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import cast

from pydantic import TypeAdapter

from ragtide.calls.journal import Call
from ragtide.calls.retries import Pool
from ragtide.calls.session import CallRequest
from ragtide.calls.tokens import ANSWER_TOKENS, PASSAGE_TOKENS, filler, request_tokens, text_tokens
from ragtide.errors import BadInput, Rejected, Stopped
from ragtide.models.registry import Chat, chat_key, open_chat
from ragtide.records import Context, Reply, Request, SystemInput, SystemOutput, digest
from ragtide.run.context import RunContext
from ragtide.suite.settings import Generator
from ragtide.suite.systems import Http, Service
from ragtide.systems.base import System, kind_of, open_system, price_name
from ragtide.systems.chat import answer_request, read_answer
from ragtide.systems.events import BROKE_OFF, CLOSED, UNCLOSED

_OUTPUT = TypeAdapter(SystemOutput)


class SystemCaller:
    """The suite's "retriever" or "generator", whether that is a system of some kind or a chat model."""

    def __init__(self, context: RunContext, section: str, dataset_has_contexts: bool = False) -> None:
        self._suite, self._section = context.suite, section
        settings = self._settings = getattr(context.suite, section)
        kind = kind_of(section, context.suite)
        self._is_free = bool(kind and kind.is_free)
        self._system = open_system(section, context.suite)
        self._chat = None if self._system else open_chat(section, settings)
        self.server = cast(System, self._system or self._chat).server
        self.pool = Pool(self.server.name, 1 if self._is_free else settings.max_concurrency)
        stage = "retrieve" if section == "retriever" else "generate"
        self._caller = context.session.caller(stage, price_name(settings), self.pool)
        self._streams_close = isinstance(settings, Http) and any(
            (call.stage, call.finish_reason) == (stage, CLOSED) for call in context.session.journal
        )
        needs_sources = any(metric.reads("sources") for metric in context.metrics)
        self._awaits_sources = needs_sources and isinstance(settings, Service)
        grounded = (
            m.name for m in context.metrics if m.lacks(lambda need: need not in ("contexts", "citations"))
        )
        is_only_source = context.suite.generator_retrieves and not dataset_has_contexts
        self._needs_contexts = next(grounded, None) if is_only_source else None
        self._might_mix_contexts = context.suite.generator_retrieves and dataset_has_contexts
        self._gave_contexts: set[bool] = set()

    async def __call__(self, item_id: str, given: SystemInput) -> tuple[SystemOutput, Call]:
        if self._chat:
            return await self._caller.get(self._chat_request(self._chat, item_id, given))
        system = cast(System, self._system)
        if self._is_free:
            start = perf_counter()
            return await system(given), Call("", "", "", "", latency=perf_counter() - start)
        key = digest(item_id, given.session, given.service_session, [turn.answer for turn in given.history])
        tokens = self._system_tokens(given)
        send, likely = partial(self._ask, system, given), partial(self._likely, key)
        return await self._caller.get(CallRequest(key, send, self._read, tokens, item_id, likely=likely))

    def stop_if_all_refused(self) -> None:
        """Stop if a model or a platform refused every call alike. Other systems are measured as they are."""
        if self._chat or getattr(self._settings, "preset", None):
            self._caller.stop_if_all_refused()

    def _chat_request(self, chat: Chat, item_id: str, given: SystemInput) -> CallRequest[SystemOutput]:
        request = replace(answer_request(self._settings.prompt, given), max_tokens=self._settings.max_tokens)
        key, tokens = digest(item_id, chat_key(chat, self._settings, request)), self._tokens(request)
        likely = partial(Reply, f"{filler(key[:8], tokens[1])} [1]")
        send, read = partial(chat, request), partial(read_answer, request)
        return CallRequest(key, send, read, tokens, item_id, likely=likely)

    def _system_tokens(self, given: SystemInput) -> tuple[int, int]:
        settings = self._settings
        if isinstance(settings, Generator):
            return self._tokens(answer_request(None, given))
        if not isinstance(settings, Service) or price_name(settings) not in self._suite.prices:
            return 0, 0
        if self._section == "retriever":
            return text_tokens(given.question), 0
        asked, written = request_tokens(answer_request(None, given))
        return asked + (5 * PASSAGE_TOKENS if given.contexts is None else 0), written

    def _tokens(self, request: Request) -> tuple[int, int]:
        asked, written = request_tokens(request)
        return asked, min(written, self._settings.max_tokens or written)

    async def _ask(self, system: System, given: SystemInput) -> Reply:
        """Call the system. Raise at the first reply if it lacks what a metric needs, before more is paid."""
        output, name = await system(given), self.server.name
        if self._needs_contexts and output.contexts is None:
            raise BadInput(
                f'{name} gives no contexts, which "{self._needs_contexts}" needs. '
                'Return a dict with "answer" and "contexts".'
            )
        self._needs_contexts = None
        if self._awaits_sources and output.contexts:
            if not any(passage.source for passage in output.contexts):
                raise BadInput(f"{name} gives no sources, which ranking metrics need. Set the path `source`.")
            self._awaits_sources = False
        return _written(output)

    def _read(self, reply: Reply) -> SystemOutput:
        """Read a reply. Raising for one that an earlier run kept has it asked for again."""
        self._streams_close |= reply.finish_reason == CLOSED
        if reply.finish_reason == UNCLOSED and self._streams_close:
            raise Rejected(BROKE_OFF)
        output = _OUTPUT.validate_json(reply.text)
        if self._might_mix_contexts:
            self._gave_contexts.add(output.contexts is not None)
            if len(self._gave_contexts) > 1:
                raise Stopped(
                    f"{self.server.name} gives contexts for some questions only, so the dataset's would be "
                    'scored for the rest. Return "contexts": [] where it finds nothing.'
                )
        return output

    def _likely(self, key: str) -> Reply:
        retriever, answers = self._suite.retriever, self._section == "generator"
        depth = retriever.depth if retriever and not answers else 5
        passages = (Context(filler(key[:8], PASSAGE_TOKENS)),) * depth
        answer = f"{filler(key[:8], ANSWER_TOKENS)} [1]" if answers else None
        return _written(
            SystemOutput(answer, passages if self._suite.generator_retrieves or not answers else None)
        )


def _written(output: SystemOutput) -> Reply:
    return Reply(
        _OUTPUT.dump_json(output).decode(),
        output.finish_reason,
        input_tokens=output.input_tokens,
        output_tokens=output.output_tokens,
        notice=output.notice,
        first_token=output.first_token,
    )
