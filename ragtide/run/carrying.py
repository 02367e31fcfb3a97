"""Which answers of the suite's last run still stand, because all that the generator is given is the same."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pyarrow as pa

from ragtide.errors import DamagedRun
from ragtide.history.damage import rereading
from ragtide.history.store import rows
from ragtide.language.template import environment, variables
from ragtide.language.translation import stored
from ragtide.metrics.cases import Item
from ragtide.models.registry import open_chat
from ragtide.records import Row, digest
from ragtide.run.context import Run
from ragtide.run.shards import CARRIED, Shard, Shards
from ragtide.suite.literals import request_texts
from ragtide.suite.settings import Generator
from ragtide.suite.suite import Suite
from ragtide.suite.systems import Http, Service
from ragtide.systems.base import open_system
from ragtide.systems.chat import PROMPT
from ragtide.systems.python import PythonSystem

OLDEST = timedelta(days=7)
_LAST_RUN = """
select run_id from runs where suite = $1 and not trial and rescore_of is null
order by finished_at desc limit 1
"""
_ANSWERS = """
select * replace (null as latency, null as cost, null as first_token,
    null as input_tokens, null as output_tokens)
from answers semi join wanted using (item_id, inputs_hash) where status != 'failed' and made_at >= $1
"""


def why_not_carried(suite: Suite) -> str | None:
    """Return why equal passages do not show that this generator would answer as it did, or None."""
    settings = suite.generator
    if suite.generator_retrieves or suite.retrieves_and_generates or not _is_given_passages(suite):
        return stored("the generator is not given the passages, so it may find others by itself")
    if isinstance(settings, Service) and settings.version is None:
        return stored("the generator has no `version`, so it may have changed")
    if isinstance(settings, Generator) and settings.guardrail and settings.guardrail.version == "DRAFT":
        return stored("the guardrail is a draft, so it may have changed")
    return None


def _is_given_passages(suite: Suite) -> bool:
    settings = suite.generator
    if isinstance(settings, Generator):
        return "contexts" in variables(settings.prompt or PROMPT)
    if isinstance(settings, Http):
        return any("contexts" in variables(template) for template in settings.templates)
    system = open_system("generator", suite)
    return isinstance(system, PythonSystem) and "contexts" in system.parameters


def generator_hash(suite: Suite) -> str | None:
    """Hash all that is known to decide the generator's answers, or return None if that is not enough."""
    if why_not_carried(suite):
        return None
    settings, own = suite.generator, suite.results_settings()["generator"]
    texts, where = request_texts({"generator": own}), None
    if isinstance(settings, Service):
        where = settings.version
        texts += [settings.version or "", *(settings.templates if isinstance(settings, Http) else ())]
    elif isinstance(settings, Generator) and settings.remote:
        where = str(open_chat("generator", settings).server.url)
    # A new release may ask in other words, or read the reply differently.
    return digest(own, where, environment("generator", texts), PROMPT, version("ragtide"))


def inputs_hash(generator: str | None, conversation: Sequence[Item]) -> str | None:
    """Hash the generator and all that it is given in a conversation. The retriever's scores are left out."""
    if generator is None or any(item.case.contexts is None or item.failures for item in conversation):
        return None
    history = [(turn.question, turn.answer) for turn in conversation[0].case.history]
    turns = [
        (
            item.id,
            item.instructions,
            item.case.question,
            [(c.text, c.source) for c in item.case.contexts or ()],
        )
        for item in conversation
    ]
    return digest(generator, history, turns)[:32]


def last_run(run: Run) -> str | None:
    with run.attempt.store.connect(["runs"], damaged_too=True) as connection:
        found = rows(connection, _LAST_RUN, run.suite.name)
    return found[0]["run_id"] if found else None


def standing_answers(run: Run, source: str, shards: Shards) -> list[Shard]:
    """Return the shards, each with the `source` run's answers that still stand, as the part `carried`."""
    generator = generator_hash(run.suite)

    def with_answers(shard: Shard) -> Shard:
        # One such item decides the verdict, and the check's sample would seldom hold it.
        vital = {row["item_id"] for row in shard.read("items", "item_id", "must_pass") if row["must_pass"]}
        conversations = [own for own in shard.conversations() if vital.isdisjoint(item.id for item in own)]
        hashes: dict[str, str | None] = {}
        for turns in conversations:
            hashes |= dict.fromkeys((item.id for item in turns), inputs_hash(generator, turns))
        found = rereading(lambda: _answers(run, source, hashes))
        # A turn's answer rests on the answers before it, so a conversation is carried whole or not at all.
        whole = (turns for turns in conversations if all(item.id in found for item in turns))
        return shard.with_table("answers", (found[item.id] for turns in whole for item in turns), CARRIED)

    try:
        return list(map(with_answers, shards))
    except DamagedRun:
        return list(shards)


def _answers(run: Run, source: str, hashes: dict[str, str | None]) -> dict[str, Row]:
    schema = pa.schema({"item_id": pa.string(), "inputs_hash": pa.string()})
    wanted = pa.table([list(hashes), list(hashes.values())], schema=schema)
    with run.attempt.store.connect(["answers"], runs=[source]) as connection:
        connection.register("wanted", wanted)
        return {row["item_id"]: row for row in rows(connection, _ANSWERS, datetime.now(UTC) - OLDEST)}
