"""Stage 3: each item's contexts, from the retriever or from the dataset."""

from dataclasses import asdict
from time import perf_counter
from typing import Any, cast

import numpy as np

from ragtide.calls.retries import Pool
from ragtide.calls.session import Calls
from ragtide.errors import BadInput, CallFailed, Stopped, some
from ragtide.metrics.cases import given_history
from ragtide.models.registry import System, open_system
from ragtide.progress import bar
from ragtide.records import Document, Row, SystemInput, Turn, digest
from ragtide.run.cluster import spread
from ragtide.run.context import Run, stage
from ragtide.run.embedding import embed
from ragtide.run.services import service_job
from ragtide.run.shards import Shard, Shards, overlapping, size, write_retrieved
from ragtide.suite.settings import CallLimits
from ragtide.suite.systems import FolderRetriever, Retriever
from ragtide.suite.validation import check_models


@stage
def retrieve(run: Run, shards: Shards) -> Shards:
    settings, documents = run.suite.retriever, read_documents(run)
    check_models(run.suite, run.metrics)
    if isinstance(settings, FolderRetriever):
        search_folder(run, settings, documents, shards)
    elif isinstance(settings, CallLimits):
        spread(run, shards, ask_service, [settings])
    if not run.suite.generator_retrieves:
        check_sources(run, shards)
    return shards


def check_sources(run: Run, shards: Shards) -> None:
    if not run.folder and (gold := _gold(run)):
        sources = {row["source"] for shard in shards for row in shard.read("contexts", "source")}
        if sources and not gold & sources:
            run.note(f"No context's source is among the gold_ids ({some(sorted(gold))}). Check both.")


def queries(run: Run, settings: Retriever, shard: Shard) -> dict[str, SystemInput]:
    """What to search for, by item."""
    asked: dict[str, list[Turn]] = {}
    found = {}
    for row in shard.read("items"):
        earlier = asked.setdefault(row["conversation_id"], list(given_history(row)[1]))
        questions = [turn.question for turn in earlier if settings.use_history] + [row["question"]]
        found[row["item_id"]] = SystemInput(
            "\n".join(questions), run.session(row["conversation_id"]), tuple(earlier)
        )
        earlier.append(Turn(row["question"], None))
    return found


def read_documents(run: Run) -> list[Document]:
    if run.folder is None:
        return []
    documents, skipped = run.folder.read()
    for document in documents:
        run.documents[document.source] = digest(
            run.documents.get(document.source), document.title, document.text
        )[:16]
    if skipped:
        run.note(f"Files that gave no text and were not searched: {some(skipped)}.")
    gold, sources = _gold(run), {document.source for document in documents}
    if gold and not gold & sources:
        raise BadInput(
            f"{run.suite.dataset}: none of the gold_ids ({some(sorted(gold))}) is a source in the folder "
            f"({some(sorted(sources))}). Name a file by its relative path, and a JSONL document by its id."
        )
    if gold - sources:
        run.note(f"gold_ids not in the folder, counted as missed: {some(sorted(gold - sources))}.")
    return documents


def search_folder(run: Run, settings: FolderRetriever, documents: list[Document], shards: Shards) -> None:
    # Imported here, because bm25s is slow to load.
    from ragtide.systems.folder import FolderIndex

    index, semantic = FolderIndex(documents, settings), settings.search != "keyword"
    if semantic:
        vectors, errors = embed(run, index.texts)
        # An index with holes would pass for a worse retriever.
        if errors:
            raise Stopped(
                f"{len(errors)} chunks of the documents could not be embedded: {min(errors.values())}"
            )
        index.vectors = np.stack([vectors[text] for text in index.texts])
    for shard in shards:
        found: list[Row] = [
            {"item_id": item_id, "query": ask.question}
            for item_id, ask in queries(run, settings, shard).items()
        ]
        vectors, errors = embed(run, [row["query"] for row in found], queries=True) if semantic else ({}, {})
        for row in found:
            if (query := row["query"]) in errors:
                row |= failed(errors[query])
                continue
            start = perf_counter()
            contexts = [asdict(context) for context in index.search(query, vectors.get(query))]
            row |= {"status": "ok", "latency": perf_counter() - start, "contexts": contexts}
        write_retrieved(shard, found)


def failed(error: str) -> Row:
    return {"status": "failed", "error": error, "contexts": []}


async def ask_service(run: Run, shards: Shards) -> None:
    settings, system = cast(Any, run.suite.retriever), cast(System, open_system("retriever", run.suite))
    calls = Calls(run, "retrieve", "retriever", Pool(system.server.name, settings.max_concurrency))

    async def search(shard: Shard) -> None:
        asks = queries(run, settings, shard)
        found: dict[str, Row] = {key: {"item_id": key, "query": ask.question} for key, ask in asks.items()}

        async def work(item_id: str) -> None:
            try:
                outcome, call = await calls.get(service_job(run, system, item_id, asks[item_id]))
            except CallFailed as error:
                found[item_id] |= failed(str(error))
            else:
                contexts = [asdict(context) for context in outcome.contexts or ()]
                found[item_id] |= {"status": "ok", "latency": call.latency, "contexts": contexts}
            advance(1)

        await calls.pool.each(sorted(asks, key=digest), work)
        write_retrieved(shard, list(found.values()))

    with bar("Retrieving", size(shards)) as advance:
        async with system.server:
            await overlapping(shards, search)


def _gold(run: Run) -> set[str]:
    """The gold ids that a metric will look for."""
    if not any(metric.reads("gold_ids") for metric in run.metrics):
        return set()
    return {gold_id for row in run.attempt.drafts.read("items", "gold_ids") for gold_id in row["gold_ids"]}
