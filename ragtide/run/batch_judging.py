"""Getting a run's verdicts into its journal through batches, from where scoring takes them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ragtide.calls.journal import Call
from ragtide.calls.session import Caller, CallRequest
from ragtide.errors import CallFailed, CutOff, Stopped, Throttled, Transient, Unreadable
from ragtide.history.attempt import attempts, locked
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.judged.chat import ChatJudge
from ragtide.models import openai_batches
from ragtide.models.openai_batches import BatchServer, batch_line
from ragtide.progress import notice
from ragtide.records import Case, Judgment
from ragtide.run.batches import Results, collecting, have_ended, submit
from ragtide.run.context import RunContext, open_session
from ragtide.suite.validation import judge_sections

MOST_ROUNDS = 3
"""One command puts a request in at most this many batches."""


class Needed(NamedTuple):
    """A verdict that the run needs."""

    judge: ChatJudge
    caller: Caller
    request: CallRequest[Judgment]
    metric: JudgedMetric
    case: Case
    earlier: Call | None


@dataclass
class _File:
    judge: ChatJudge
    path: Path
    lines: int = 0
    size: int = 0


class BatchJudging:
    """Collects the run's batches, and submits what is still missing, round by round.

    `needed` goes through the shards anew each time, since a large run's requests would not fit in memory.
    """

    def __init__(self, context: RunContext, needed: Callable[[], Iterator[Needed]]) -> None:
        self._context, self._needed = context, needed
        self._cuts: Counter[str] = Counter()
        self._failures: dict[str, CallFailed] = {}
        self._direct: set[str] = set()
        """These requests are left for scoring to send directly."""
        self._probed: set[ChatJudge] = set()
        self._refusal: str | None = None
        """This says why a whole batch of the last round did not run."""

    async def run(self) -> None:
        await self._collect()
        for _ in range(MOST_ROUNDS):
            self._refusal = None
            if not await self._submit():
                return
            await self._collect()
        if self._refusal:
            raise Stopped(f"{self._refusal} Check the model and the account's quota, or set batch = false.")
        for one in self._missing():
            failure = self._failures.get(one.request.key, "it gave no line that could be read.")
            one.caller.give_up(one.request, CallFailed(f"{MOST_ROUNDS} batches were tried. {failure}"))

    async def _collect(self) -> None:
        context, stop = self._context, None
        async with collecting(context.attempt, context.session, judge_sections(context.metrics)) as results:
            for one in self._needed() if results.ended else ():
                failure = results.record(one.request.key, one.request)
                if isinstance(failure, Stopped):
                    stop = failure
                elif failure and one.judge.settings.uses_batches:
                    self._failed(one, failure)
        if stop:
            raise stop
        self._check_statuses(results)

    def _check_statuses(self, results: Results) -> None:
        for one in results.ended:
            if one.status and one.status.status == "cancelled":
                raise Stopped(f"The batch {one.status.id} was cancelled at the provider.")
            if one.status and one.status.status == "failed":
                why = one.server.quoted(json.dumps(one.status.errors, ensure_ascii=False))
                self._refusal = f"{one.server.name} did not run the batch {one.status.id}: {why}"

    def _failed(self, one: Needed, failure: CallFailed) -> None:
        key = one.request.key
        if one.judge.can_adapt(failure, one.metric, one.case, self._cuts[key]):
            self._direct.add(key)
        elif isinstance(failure, Transient | Throttled | Unreadable):
            self._failures[key] = failure
            self._cuts[key] += isinstance(failure, CutOff)
        else:
            one.caller.give_up(one.request, failure)

    def _missing(self) -> Iterator[Needed]:
        seen = set(self._direct)
        for one in self._needed():
            if one.judge.settings.uses_batches and one.request.key not in seen:
                seen.add(one.request.key)
                if one.caller.must_ask(one.request, one.earlier):
                    yield one

    async def _submit(self) -> bool:
        """Submit all the missing requests, if the budget allows them all. Return whether there were any."""
        attempt, budget = self._context.attempt, self._context.session.budget
        budget.check_batch(one.caller.planned(one.request) for one in self._missing())
        files: list[_File] = []
        planned = []
        for one in self._missing():
            if one.judge not in self._probed:
                await self._probe(one)
            elif self._write(files, one):
                planned.append(one.caller.planned(one.request))
        # The probes have shown how far a call overruns its estimate.
        budget.check_batch(planned)
        for file in files:
            async with BatchServer(file.judge.settings) as server:
                batch = server.new_batch(file.lines, file.judge.notice)
                if failure := await submit(attempt, server, batch, file.path):
                    self._refusal = f"{server.name} did not take the batch: {failure}"
            file.path.unlink()
        return bool(files)

    async def _probe(self, one: Needed) -> None:
        """Ask directly. That shows in seconds what a batch would show in a day: which requests are taken."""
        try:
            await one.caller.get(one.request, one.earlier)
        except CallFailed as error:
            one.caller.give_up(one.request, error)
        else:
            self._probed.add(one.judge)

    def _write(self, files: list[_File], one: Needed) -> bool:
        """Add the request to a file of its judge. Return False if no file can take it."""
        key = one.request.key
        line = batch_line(key, one.judge.batch_body(one.metric, one.case, self._cuts[key]))
        if len(line) > openai_batches.MOST_LINE_BYTES:
            self._direct.add(key)
            return False
        file = next((file for file in reversed(files) if file.judge is one.judge), None)
        if (
            file is None
            or file.lines == openai_batches.MOST_LINES
            or file.size + len(line) > openai_batches.MOST_BYTES
        ):
            file = _File(one.judge, self._context.attempt.scratch / f"batch-{len(files)}.jsonl")
            files.append(file)
        with file.path.open("ab") as opened:
            opened.write(line)
        file.lines, file.size = file.lines + 1, file.size + len(line)
        return True


async def collect_for_stopped_runs(context: RunContext, wait: bool) -> None:
    """Journal the results of the batches that the suite's stopped runs left, so that they are reused.

    Without `wait`, a batch that has not ended or cannot be reached is left for a later run.
    """
    own, judges = context.attempt, judge_sections(context.metrics)
    for other in attempts(own.store):
        if other.folder == own.folder or other.state.suite != own.state.suite or not other.batches:
            continue
        with locked(other) as free:
            try:
                if free and other.reload() and (wait or await have_ended(other, judges)):
                    async with collecting(other, open_session(context.suite, other), judges):
                        pass
            except Stopped as error:
                if wait:
                    raise
                notice(str(error))
