"""A round of a sweep: some conversations go through the stages of a run, once for each setting."""

import secrets
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ragtide.records import digest
from ragtide.run.context import Run
from ragtide.run.shards import Shard, Shards
from ragtide.suite.suite import Suite
from ragtide.suite.systems import FolderRetriever
from ragtide.sweep.results import Results
from ragtide.systems.kb_state import unchanged_since
from ragtide.systems.own import system_version
from ragtide.tasks.generate import generate
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.retrieve import retrieve


class Rounds:
    """Evaluates settings on one call session, so that what they share is paid for once."""

    def __init__(self, run: Run, shards: Shards) -> None:
        # Each round waits for the one before, so no verdict goes in a batch.
        self._run, self._shards = replace(run, session=replace(run.session, may_batch=False)), shards
        self._scopes: dict[str, str] = {}
        self.judged = Judged([])

    def evaluate(self, suites: Sequence[Suite], conversations: Collection[str]) -> list[Results]:
        answered = [self._answer(number, suite, conversations) for number, suite in enumerate(suites)]
        found = [Results()] * len(suites)
        # Scoring knows only this of the system, so all settings that agree in it are judged together.
        for is_whole in {suite.retrieves_and_generates for suite in suites}:
            numbers = [n for n, suite in enumerate(suites) if suite.retrieves_and_generates == is_whole]
            judged = judge(
                self._run.with_suite(suites[numbers[0]]), [shard for n in numbers for shard in answered[n]]
            )
            self.judged = self.judged.plus(judged)
            for number, shard in zip((n for n in numbers for _ in answered[n]), judged.shards, strict=True):
                found[number] = found[number].plus(_results(suites[number], shard))
        shutil.rmtree(self._run.attempt.scratch / "round")
        return found

    def _answer(self, number: int, suite: Suite, conversations: Collection[str]) -> Shards:
        run, parts = self._run.with_suite(suite), []
        for place, shard in enumerate(self._shards):
            part = Shard(run.attempt.scratch / "round" / f"{number}-{place}", shard.run_id)
            if (part := _part(shard, part, conversations)).size:
                parts.append(part)
        retrieved = retrieve(self._scoped(run, "retriever"), parts).shards
        sections = ("generator", "retriever") if suite.retrieves_and_generates else ("generator",)
        return generate(self._scoped(run, *sections), retrieved)

    def _scoped(self, run: Run, *sections: str) -> Run:
        """Return the run on a session that shares calls between settings that agree in these sections."""
        settings = run.suite.results_settings()
        others = {name: None for name in ("retriever", "generator") if name not in sections}
        version = system_version(run.suite.model_copy(update=others))
        scope = digest([settings[name] for name in sections], version)[:16]
        if scope not in self._scopes:
            is_stale = _may_have_changed(run, version, "retriever" in sections)
            self._scopes[scope] = secrets.token_hex(8) if is_stale else scope
        # A grid cannot leave out one combination, so one that a model refuses must not stop the others.
        is_present = all(getattr(run.suite, name) == getattr(self._run.suite, name) for name in sections)
        session = replace(run.session, scope=self._scopes[scope], stops_if_refused=is_present)
        return replace(run, session=session)


def _may_have_changed(run: Run, version: str | None, retrieves: bool) -> bool:
    """Return whether a stopped sweep's calls to this system must be made again.

    Whether the sweep may be continued at all was decided by the present settings alone.
    """
    if not run.attempt.continues or run.request.resume:
        return False
    return version is None or (retrieves and not unchanged_since(run.suite, run.attempt.state.answers_since))


def _part(shard: Shard, part: Shard, conversations: Collection[str]) -> Shard:
    items = pa.concat_tables(shard.arrow("items"))
    ids = items.filter(pc.is_in(items["conversation_id"], pa.array(list(conversations))))["item_id"]
    for table in ("items", "retrievals", "contexts", "answers"):
        if len(ids) and shard.files(table):
            pieces = (
                one.filter(pc.is_in(one["item_id"], ids.combine_chunks())) for one in shard.arrow(table)
            )
            part = part.with_arrow(table, pieces)
    return replace(part, size=len(ids))


def _results(suite: Suite, shard: Shard) -> Results:
    # RetrieveAndGenerate searches by itself. The separate retrieval is made only to be scored.
    retrieves = suite.retriever is not None and not suite.retrieves_and_generates
    is_paid = retrieves and not isinstance(suite.retriever, FolderRetriever)
    return Results.of(shard, retrieves, suite.generator is not None, is_paid)
