"""A dry run's stage: the calls, tokens and cost that the real run would have, with no model called."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ragtide.history.attempt import read
from ragtide.metrics.cost import cost, text_tokens, total
from ragtide.metrics.metric import Rule
from ragtide.providers.folder import FolderIndex
from ragtide.providers.openai_chat import OpenAIChat
from ragtide.providers.openai_embedder import OpenAIEmbedder
from ragtide.providers.pool import run_async
from ragtide.records import Turn
from ragtide.suite.settings import Endpoint, Generator
from ragtide.tasks.calls import Calls
from ragtide.tasks.cases import Item, Retrieved, conversations
from ragtide.tasks.embedding import embedding_cache
from ragtide.tasks.generate import answer_job, answer_turns, generate
from ragtide.tasks.judge import settle, texts_to_embed
from ragtide.tasks.retrieve import find_contexts, read_documents
from ragtide.tasks.run import Run, stage
from ragtide.tasks.sample import scope
from ragtide.tasks.verdicts import dockets

Planned = dict[str, list[tuple[Endpoint, tuple[int, int]]]]
"""By stage, each call's model and its input and output tokens."""


@stage
def forecast(run: Run, items: Path, drawn: Path) -> dict[str, Any]:
    suite, retriever = run.suite, run.suite.retriever
    planned: Planned = defaultdict(list)
    documents = read_documents(run, drawn)
    # Keyword search needs no model, and finds passages of the same size.
    retrieved = find_contexts(
        run, retriever and retriever.model_copy(update={"search": "keyword"}), documents, drawn
    )
    if suite.generator and suite.generator.remote:
        answers = run_async(_likely_answers(run, suite.generator, items, retrieved, planned))
    else:
        answers = generate(run, items, drawn, retrieved)
    cases = [item for talk in conversations(items, retrieved, answers) for item in talk]
    if suite.embedder.remote:
        if retriever and retriever.search != "keyword":
            queries = [row["query"] for row in read(retrieved.retrievals)]
            _plan_embedding(run, [*FolderIndex(documents, retriever).texts, *queries], planned)
        if any(isinstance(metric, Rule) and metric.embeds for metric in run.metrics):
            _plan_embedding(run, [text for item in cases for text in texts_to_embed(item.case)], planned)
    questions = settle(run, cases)[1]
    for docket in dockets(run, questions):
        planned["judge"] += [
            (docket.judge, docket.job(key).tokens) for key in docket.alike if key not in docket.calls.done
        ]
    stages = {name: _sum(run, calls) for name, calls in planned.items() if calls}
    judged = len(planned["judge"])
    return {
        "dry_run": True,
        "suite": suite.name,
        **scope(items),
        "calls": {"planned": judged, "reused": len(questions) - judged},
        "stages": stages,
        "cost": total(row["cost"] for row in stages.values()),
        "notices": run.attempt.state.notices,
        "settings": suite.model_dump(mode="json") | {"limit": run.limit},
    }


async def _likely_answers(
    run: Run, settings: Generator, items: Path, retrieved: Retrieved, planned: Planned
) -> Path:
    """Answers of a usual length that cite one passage, so that the judge's prompts can be measured."""
    chat = OpenAIChat("generator", settings, run.note)
    done = Calls(run, "generate", settings, chat.server.name).done

    async def answer(item: Item, history: list[Turn]) -> dict[str, Any]:
        job = answer_job(chat, settings, item, history)
        if job.key in done:
            return {"text": job.read(done[job.key].as_reply())}
        planned["generate"].append((settings, job.tokens))
        return {"text": f"{job.key[:8]}{' ...' * job.tokens[1]} [1]"}

    rows: dict[str, dict[str, Any]] = {}
    for talk in conversations(items, retrieved):
        rows |= await answer_turns(talk, answer)
    return run.attempt.write("answers", (row | {"item_id": item_id} for item_id, row in rows.items()))


def _plan_embedding(run: Run, texts: list[str], planned: Planned) -> None:
    known, size = embedding_cache(run).get(texts), OpenAIEmbedder.BATCH
    tokens = [text_tokens(text) for text in dict.fromkeys(texts) if text not in known]
    planned["embed"] += [
        (run.suite.embedder, (sum(tokens[i : i + size]), 0)) for i in range(0, len(tokens), size)
    ]


def _sum(run: Run, calls: list[tuple[Endpoint, tuple[int, int]]]) -> dict[str, Any]:
    return {
        "calls": len(calls),
        "input_tokens": sum(given for _, (given, _) in calls),
        "output_tokens": sum(written for _, (_, written) in calls),
        "cost": total(cost(run.suite.prices.get(m.model), *tokens) if m.remote else 0 for m, tokens in calls),
    }
