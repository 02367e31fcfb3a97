"""A dry run's stage: the calls, tokens and cost that the real run would have, with nothing called."""

from collections import defaultdict
from contextlib import closing
from itertools import product
from typing import Any

from ragtide.calls.budget import model_cost
from ragtide.calls.journal import Call
from ragtide.calls.retries import run_async
from ragtide.calls.tokens import ANSWER_TOKENS, PASSAGE_TOKENS, text_tokens, total
from ragtide.history.reuse import Verdicts
from ragtide.metrics.base import ComputedMetric
from ragtide.metrics.cases import Item, conversations
from ragtide.models.registry import open_embedder
from ragtide.records import SystemInput, SystemOutput
from ragtide.run.context import Run, stage
from ragtide.run.embedding import batches, embedding_cache
from ragtide.run.shards import Shards, size, write_retrieved
from ragtide.run.verdicts import dockets
from ragtide.suite.settings import Generator
from ragtide.suite.systems import FolderRetriever, OwnGenerator
from ragtide.systems.folder import FolderIndex
from ragtide.tasks.generate import AnswerJobs, answer_turns, generate
from ragtide.tasks.judge import cases, settle, texts_to_embed
from ragtide.tasks.retrieve import check_sources, read_documents, search_folder
from ragtide.tasks.sample import scope

Planned = dict[str, list[tuple[str, tuple[int, int]]]]
"""By stage, each call's model and its input and output tokens."""


@stage
def forecast(run: Run, shards: Shards) -> dict[str, Any]:
    suite = run.suite
    planned: Planned = defaultdict(list)
    _likely_contexts(run, shards, planned)
    if suite.generator and suite.generator.remote:
        run_async(_likely_answers(run, suite.generator, shards, planned))
    else:
        generate(run, shards)
    if any(isinstance(metric, ComputedMetric) and metric.embeds for metric in run.metrics):
        texts = (text for shard in shards for item in cases(run, shard) for text in texts_to_embed(item.case))
        _plan_embedding(run, list(texts), False, planned)
    questions = run_async(_plan_judging(run, shards, planned))
    stages = {name: _sum(run, calls) for name, calls in planned.items() if calls}
    judged = len(planned["judge"])
    return {
        "dry_run": True,
        "suite": suite.name,
        **scope(run),
        "calls": {"planned": judged, "reused": questions - judged},
        "stages": stages,
        "cost": total(row["cost"] for row in stages.values()),
        "spent": run.budget.spent,
        "notices": [*run.attempt.state.notices, *filter(None, [run.attempt.passed_over])],
        "settings": suite.public_settings() | {"limit": run.limit},
    }


def _filler(name: str, tokens: int) -> str:
    """Text of about that many tokens, different for each name so that no two calls look alike."""
    return f"{name}{' ...' * tokens}"


def _likely_contexts(run: Run, shards: Shards, planned: Planned) -> None:
    settings = run.suite.retriever
    if isinstance(settings, FolderRetriever):
        documents = read_documents(run)
        # Keyword search needs no model, and finds passages of the same size.
        search_folder(run, settings.model_copy(update={"search": "keyword"}), documents, shards)
        if settings.search != "keyword":
            _plan_embedding(run, FolderIndex(documents, settings).texts, False, planned)
            asked = [row["query"] for shard in shards for row in shard.read("retrievals", "query")]
            _plan_embedding(run, asked, True, planned)
    elif settings or run.suite.generator_retrieves:
        planned["retrieve"] += [("retriever", (0, 0))] * size(shards) if settings else []
        for shard in shards:
            found = list(shard.read("items", "item_id", "gold_ids"))
            for row in found:
                text, source = _filler(row["item_id"], PASSAGE_TOKENS), min(row["gold_ids"], default="")
                row["contexts"] = [{"text": text, "source": source}] * (settings.depth if settings else 5)
            write_retrieved(shard, found)
    check_sources(run, shards)


async def _plan_judging(run: Run, shards: Shards, planned: Planned) -> int:
    """Returns the number of questions, those with a verdict to reuse included."""
    count, new = 0, {}
    with closing(Verdicts(run.attempt)) as earlier:
        for docket, shard in product(dockets(run, earlier), shards):
            count += len(questions := settle(docket, cases(run, shard))[1])
            for job, _, before in await docket.prepare(questions):
                if not (known := docket.calls.known(job.key, before)) or known.error:
                    new[job.key] = docket.judge.model, job.tokens
    planned["judge"] += new.values()
    return count


async def _likely_answers(
    run: Run, settings: Generator | OwnGenerator, shards: Shards, planned: Planned
) -> None:
    """Answers of a usual length that cite one passage, so that the judge's prompts can be measured."""
    jobs = AnswerJobs(run, settings)

    async def answer(item: Item, ask: SystemInput) -> tuple[SystemOutput, Call]:
        job = jobs.job(item, ask)
        if (call := jobs.calls.known(job.key)) and not call.error:
            return job.read(call.as_reply()), call
        planned["generate"].append((settings.model, job.tokens))
        text = _filler(job.key[:8], job.tokens[1] or ANSWER_TOKENS)
        return SystemOutput(f"{text} [1]"), Call("", "generate", settings.model, job.key)

    for shard in shards:
        talks = [await answer_turns(run, talk, answer) for talk in conversations(shard.read)]
        shard.write("answers", (row for talk in talks for row in talk.values()))


def _plan_embedding(run: Run, texts: list[str], queries: bool, planned: Planned) -> None:
    if (settings := run.suite.embedder).remote:
        known = embedding_cache(run, queries).get(texts)
        new = batches(
            [text for text in dict.fromkeys(texts) if text not in known], open_embedder(settings).batch
        )
        planned["embed"] += [(settings.model, (sum(map(text_tokens, batch)), 0)) for batch in new]


def _sum(run: Run, calls: list[tuple[str, tuple[int, int]]]) -> dict[str, Any]:
    return {
        "calls": len(calls),
        "input_tokens": sum(given for _, (given, _) in calls),
        "output_tokens": sum(written for _, (_, written) in calls),
        "cost": total(model_cost(run.suite, model, *tokens) for model, tokens in calls),
    }
