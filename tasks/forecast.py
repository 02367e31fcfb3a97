"""A dry run's stage: the calls, tokens and cost that the real run would have, with nothing called."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ragtide.history.attempt import read
from ragtide.history.journal import Call
from ragtide.metrics.cases import Item
from ragtide.metrics.cost import ANSWER_TOKENS, PASSAGE_TOKENS, text_tokens, total
from ragtide.metrics.metric import Rule
from ragtide.providers.catalog import open_embedder
from ragtide.providers.folder import FolderIndex
from ragtide.providers.pool import run_async
from ragtide.records import Ask, Outcome
from ragtide.suite.settings import Generator
from ragtide.suite.systems import FolderRetriever, OwnGenerator
from ragtide.tasks.budget import model_cost
from ragtide.tasks.cases import Retrieved, conversations
from ragtide.tasks.embedding import batches, embedding_cache
from ragtide.tasks.generate import AnswerJobs, answer_turns, generate
from ragtide.tasks.judge import settle, texts_to_embed
from ragtide.tasks.retrieve import given_contexts, read_documents, search_folder, write_retrieved
from ragtide.tasks.run import Run, stage
from ragtide.tasks.sample import scope
from ragtide.tasks.verdicts import dockets

Planned = dict[str, list[tuple[str, tuple[int, int]]]]
"""By stage, each call's model and its input and output tokens."""


@stage
def forecast(run: Run, items: Path, drawn: Path) -> dict[str, Any]:
    suite = run.suite
    planned: Planned = defaultdict(list)
    retrieved = write_retrieved(run, items, _likely_contexts(run, items, drawn, planned))
    if suite.generator and suite.generator.remote:
        answers = run_async(_likely_answers(run, suite.generator, items, retrieved, planned))
    else:
        answers = generate(run, items, drawn, retrieved)[1]
    cases = [item for talk in conversations(items, retrieved, answers) for item in talk]
    if any(isinstance(metric, Rule) and metric.embeds for metric in run.metrics):
        _plan_embedding(run, [text for item in cases for text in texts_to_embed(item.case)], False, planned)
    questions = settle(run, cases)[1]
    for docket in dockets(run, questions):
        new = (key for key in docket.alike if key not in docket.calls.done)
        planned["judge"] += [(docket.judge.model, docket.job(key).tokens) for key in new]
    stages = {name: _sum(run, calls) for name, calls in planned.items() if calls}
    judged = len(planned["judge"])
    return {
        "dry_run": True,
        "suite": suite.name,
        **scope(items),
        "calls": {"planned": judged, "reused": len(questions) - judged},
        "stages": stages,
        "cost": total(row["cost"] for row in stages.values()),
        "spent": run.budget.spent,
        "notices": run.attempt.state.notices,
        "settings": suite.model_dump(mode="json") | {"limit": run.limit},
    }


def _filler(name: str, tokens: int) -> str:
    """Text of about that many tokens, different for each name so that no two calls look alike."""
    return f"{name}{' ...' * tokens}"


def _likely_contexts(run: Run, items: Path, drawn: Path, planned: Planned) -> list[dict[str, Any]]:
    settings = run.suite.retriever
    if isinstance(settings, FolderRetriever):
        documents = read_documents(run, items)
        # Keyword search needs no model, and finds passages of the same size.
        found = list(search_folder(run, settings.model_copy(update={"search": "keyword"}), documents, items))
        if settings.search != "keyword":
            _plan_embedding(run, FolderIndex(documents, settings).texts, False, planned)
            _plan_embedding(run, [row["query"] for row in found], True, planned)
        return found
    if not settings and not run.suite.generator_retrieves:
        return given_contexts(drawn)
    found = []
    for row in read(items):
        planned["retrieve"] += [("retriever", (0, 0))] if settings else []
        passage = {
            "text": _filler(row["item_id"], PASSAGE_TOKENS),
            "source": min(row["gold_ids"], default=""),
        }
        found.append({"item_id": row["item_id"], "contexts": [passage] * (settings.depth if settings else 5)})
    return found


async def _likely_answers(
    run: Run, settings: Generator | OwnGenerator, items: Path, retrieved: Retrieved, planned: Planned
) -> Path:
    """Answers of a usual length that cite one passage, so that the judge's prompts can be measured."""
    jobs = AnswerJobs(run, settings)

    async def answer(item: Item, ask: Ask) -> tuple[Outcome, Call]:
        job = jobs.job(item, ask)
        if call := jobs.calls.done.get(job.key):
            return job.read(call.as_reply()), call
        planned["generate"].append((settings.model, job.tokens))
        text = _filler(job.key[:8], job.tokens[1] or ANSWER_TOKENS)
        return Outcome(f"{text} [1]"), Call("", "generate", settings.model, job.key)

    talks = [await answer_turns(run, talk, answer) for talk in conversations(items, retrieved)]
    return run.attempt.write("answers", (row for talk in talks for row in talk.values()))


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
