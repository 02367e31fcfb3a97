"""The model that writes questions, on a call session of its own.

with open_writer(suite) as writer:
    replies = writer.ask_all("draft", [json_request("draft", parts, schema)])
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from filelock import FileLock, Timeout

from ragtide.calls.budget import Budget
from ragtide.calls.journal import Journal
from ragtide.calls.retries import Pool, run_async
from ragtide.calls.session import CallRequest, CallSession
from ragtide.calls.tokens import ANSWER_TOKENS, request_tokens, total
from ragtide.errors import BadInput, CallFailed, CutOff, OutOfBudget, Stopped, Unreadable
from ragtide.files import io_errors, replace_file
from ragtide.history.store import Store
from ragtide.language.translation import stored
from ragtide.metrics.judged.room import Room, Tries
from ragtide.models.registry import chat_key, open_chat
from ragtide.models.whole import check_finished, check_read_whole
from ragtide.progress import bar
from ragtide.questions.prompting import read_json
from ragtide.records import Reply, Request, Row, digest
from ragtide.suite.loading import validate_suite
from ragtide.suite.settings import CONNECTION, ChatModel, Generator, JudgeSettings
from ragtide.suite.suite import Suite

_TRIALS = 3
"""Until a stage has had a valid reply, this many of its requests go one at a time."""
_LEAST_TOKENS = 1024


@dataclass(frozen=True)
class WriterModel:
    section: str
    """The settings come from this section of the suite."""
    settings: JudgeSettings


def writer_model(suite: Suite, model: str | None = None) -> WriterModel:
    """Return the suite's generator if it is a chat model, or else its judge.

    A `model` takes the place of the one of its own vendor, and keeps that one's address and key.
    """
    sections = {"generator": suite.generator, "judge": suite.judge}
    chats = {name: own for name, own in sections.items() if isinstance(own, ChatModel)}
    if model is None:
        fitting = [name for name, own in chats.items() if own.remote]
    else:
        fitting = [name for name, own in chats.items() if own.vendor == model.partition("/")[0]]
        fitting += [
            name for name, own in chats.items() if not own.remote and own.model_fields_set & CONNECTION
        ]
    section = fitting[0] if fitting else "judge"
    given = _lent(chats[section]) if fitting else {}
    if "/" not in (name := model or given.get("model", "")):
        raise BadInput(
            stored("Writing questions needs a chat model, and the embedded ones cannot write.")
            + " Pass --model openai/NAME (on any OpenAI-compatible server) or --model bedrock/ID."
        )
    data = {"name": suite.name, "dataset": suite.dataset, "store": suite.store, "metrics": suite.metrics}
    settings = validate_suite("--model", data | {"judge": given | {"model": name}}).judge
    return WriterModel(section, settings or JudgeSettings(model=name))


def _lent(settings: ChatModel) -> Row:
    """Return the settings that hold for any request. A generator's stop words would cut JSON short."""
    names = {"model", "temperature", "top_p", "extra_body", *CONNECTION} - {"batch"}
    lent = {name: getattr(settings, name) for name in names & settings.model_fields_set}
    if "max_tokens" in settings.model_fields_set and (settings.max_tokens or 0) > _LEAST_TOKENS:
        lent["max_tokens"] = settings.max_tokens
    return {"timeout": Generator.model_fields["timeout"].default} | lent


class Writer:
    """Asks one model for JSON, within the budget, and pays for no request twice."""

    def __init__(self, model: WriterModel, session: CallSession) -> None:
        self.model, self.session = model.settings.model, session
        self._section, self._settings = model.section, model.settings
        self._chat = open_chat(model.section, model.settings)
        self._room = Room(model.settings)
        self._has_answered: set[str] = set()
        self._trials: Counter[str] = Counter()
        self._unreadable: Counter[str] = Counter()
        self._reused = 0
        self.failures: list[str] = []
        """This says why each request that has no reply failed."""

    def ask_all(self, stage: str, requests: Sequence[Request]) -> list[Row | None]:
        """Return each request's reply, which fits its schema, in the order of the requests.

        A request that failed gives None, and so does one that a dry run has only counted.
        """
        try:
            return run_async(self._ask_all(stage, requests)) if requests else []
        except OutOfBudget as error:
            raise OutOfBudget(str(error).replace("`budget` in the suite", "the budget")) from None

    def usage(self) -> Row:
        """Return the calls, tokens and cost since the command was first given, or a dry run's estimate."""
        session, budget = self.session, self.session.budget
        if session.planned is None:
            calls = list(session.journal.paid_by(session.id))
            tokens = [(call.input_tokens or 0, call.output_tokens or 0) for call in calls]
            cost = total(map(budget.cost, calls))
        else:
            calls = list(session.planned.values())
            tokens, cost = [call.expected_tokens for call in calls], total(map(budget.estimate, calls))
        return {
            "calls": len(calls),
            "reused": self._reused,
            "failed": sum(call.error is not None for call in calls),
            "input_tokens": sum(given for given, _ in tokens),
            "output_tokens": sum(written for _, written in tokens),
            "cost": cost,
        }

    async def _ask_all(self, stage: str, requests: Sequence[Request]) -> list[Row | None]:
        # Locks belong to one event loop, so each batch gets its own pool and room.
        pool = Pool(self._chat.server.name, self._settings.max_concurrency)
        worked, self._room = self._room.worked, Room(self._settings)
        self._room.worked = worked
        caller = self.session.caller(stage, self.model, pool)
        replies: list[Row | None] = [None] * len(requests)

        async def ask(number: int) -> None:
            try:
                replies[number], call = await caller.get(self._call(requests[number]))
            except CallFailed as error:
                self._failed(stage, error)
            else:
                self._has_answered.add(stage)
                # What this command paid for before it was stopped is counted among its calls.
                is_others = call.run_id != self.session.id or self.session.only_counts
                self._reused += call.restored and is_others
            advance(1)

        with bar(stage, len(requests)) as advance:
            async with self._chat.server:
                tried = 0
                while (
                    tried < len(requests)
                    and stage not in self._has_answered
                    and self._trials[stage] < _TRIALS
                ):
                    await pool.each([tried], ask)
                    tried, self._trials[stage] = tried + 1, self._trials[stage] + 1
                await pool.each(range(tried, len(requests)), ask)
        if stage not in self._has_answered:
            caller.stop_if_all_refused()
        return replies

    def _failed(self, stage: str, error: CallFailed) -> None:
        if self.session.only_counts:
            return
        self.failures.append(str(error))
        self._unreadable[stage] += isinstance(error, Unreadable)
        if stage not in self._has_answered and self._unreadable[stage] >= _TRIALS:
            raise Stopped(
                f"{self._chat.server.name} gave no valid JSON for {_TRIALS} requests, each tried several "
                f"times: {error} Use a model that can follow a JSON schema."
            )

    def _call(self, request: Request) -> CallRequest[Row]:
        def read(reply: Reply) -> Row:
            if reply.finish_reason == "length":
                raise CutOff(f"the reply was cut off at the token limit. Raise {self._section}.max_tokens.")
            if reply.finish_reason in ("blocked", "masked"):
                raise CallFailed("a guardrail changed the reply.")
            check_finished(reply)
            check_read_whole(request, reply)
            return read_json(reply.text, request.schema or {})

        key, send = chat_key(self._chat, self._settings, request), Tries(self._room, self._chat, request).send
        return CallRequest(key, send, read, (request_tokens(request)[0], ANSWER_TOKENS))


@contextmanager
def open_writer(
    suite: Suite, model: str | None = None, dry: bool = False, command: str = "write"
) -> Iterator[Writer]:
    """Yield the suite's writer. With `dry` it only counts its calls, and the store is only read.

    Replies stay in a journal for the suite's documents, keyed by the whole request. What was spent counts
    against the budget until the block ends without an error, so a stopped command does not get it anew.
    Each `command` has its own account.
    """
    chosen, store = writer_model(suite, model), Store(suite.store)
    if suite.budget and chosen.settings.model not in suite.prices:
        raise BadInput(
            stored("budget: {model} has no price.", model=chosen.settings.model)
            + " Add it to [prices], or pass --price INPUT,OUTPUT for a million tokens."
        )
    folder = store.work / "questions" / digest(str(suite.documents_path))[:16]
    unfinished = folder / f"unfinished-{command}"
    with ExitStack() as stack:
        with io_errors(folder):
            if not dry:
                store.make_work()
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(folder / "lock", timeout=0))
                except Timeout:
                    raise BadInput(
                        stored(
                            "{path}: another command is writing questions for it. Wait for that.",
                            path=suite.documents_path,
                        )
                    ) from None
            session_id = unfinished.read_text() if unfinished.exists() else secrets.token_hex(8)
            if not dry:
                replace_file(unfinished, session_id.encode())
        journal, budget = Journal(folder / "calls.jsonl"), Budget(suite.budget, suite.prices)
        session = CallSession(journal, session_id, budget, planned={} if dry else None)
        session.count_spending()
        yield Writer(chosen, session)
        if not dry:
            unfinished.unlink(missing_ok=True)
