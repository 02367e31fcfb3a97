"""Finding each item's passages, in a folder or through a service."""

from dataclasses import asdict
from time import perf_counter

import numpy as np

from ragtide.datasets.documents.folder import Folder
from ragtide.errors import CallFailed, Stopped
from ragtide.progress import bar
from ragtide.records import Row, SystemInput, Turn, digest
from ragtide.run.context import Run, RunContext
from ragtide.run.embedding import embed
from ragtide.run.shards import Shard, Shards, Worked, failed, overlapping, size
from ragtide.run.system_calls import SystemCaller
from ragtide.suite.systems import FolderRetriever
from ragtide.systems.folder import FolderIndex


def _index(run: Run, settings: FolderRetriever, folder: Folder) -> FolderIndex:
    """Return the index for these settings. Those that differ only in how it is searched share one."""
    cut = settings.path, settings.chunk_size, settings.overlap
    if cut not in run.indexes:
        run.indexes[cut] = FolderIndex(folder, settings)
    if settings.search == "keyword":
        return run.indexes[cut].searched_by(settings)
    if (embedded := (cut, run.suite.embedder.model_dump_json())) not in run.indexes:
        # A dry run gets no vectors. The index then searches by keyword, and finds passages of the same size.
        vectors, errors = embed(run, run.indexes[cut].texts)
        # An index with holes would pass for a worse retriever.
        if errors:
            raise Stopped(
                f"{len(errors)} chunks of the documents could not be embedded: {min(errors.values())}"
            )
        index = run.indexes[embedded] = run.indexes[cut].searched_by(settings)
        index.vectors = np.stack([vectors[text] for text in index.texts]) if vectors else None
    return run.indexes[embedded].searched_by(settings)


def search_folder(context: Run, settings: FolderRetriever, folder: Folder, shards: Shards) -> Shards:
    semantic, index = settings.search != "keyword", _index(context, settings, folder)

    def search(shard: Shard) -> Shard:
        found: list[Row] = [
            {"item_id": key, "query": given.question} for key, given in _queries(context, shard).items()
        ]
        vectors, errors = (
            embed(context, [row["query"] for row in found], queries=True) if semantic else ({}, {})
        )
        for row in found:
            if (query := row["query"]) in errors:
                row |= failed(errors[query])
                continue
            start = perf_counter()
            contexts = [asdict(passage) for passage in index.search(query, vectors.get(query))]
            row |= {"status": "ok", "latency": perf_counter() - start, "contexts": contexts}
        return shard.with_retrievals(found)

    return list(map(search, shards))


async def ask_retriever(context: RunContext, shards: Shards) -> list[Worked]:
    retriever = SystemCaller(context, "retriever")

    async def search(shard: Shard) -> Worked:
        queries = _queries(context, shard)
        found: dict[str, Row] = {
            key: {"item_id": key, "query": given.question} for key, given in queries.items()
        }

        async def work(item_id: str) -> None:
            try:
                output, call = await retriever(item_id, queries[item_id])
            except CallFailed as error:
                found[item_id] |= failed(str(error))
            else:
                contexts = [asdict(passage) for passage in output.contexts or ()]
                found[item_id] |= {"status": "ok", "latency": call.latency, "contexts": contexts}
                found[item_id]["cost"] = context.session.budget.cost(call)
            advance(1)

        await retriever.pool.each(sorted(queries, key=digest), work)
        return Worked(shard.with_retrievals(list(found.values())))

    with bar("Retrieving", size(shards)) as advance:
        async with retriever.server:
            return await overlapping(shards, search)


def gold_ids(context: RunContext, shards: Shards) -> set[str]:
    """Return the gold ids that a metric will look for."""
    if not any(metric.reads("gold_ids") for metric in context.metrics):
        return set()
    return {gold for shard in shards for row in shard.read("items", "gold_ids") for gold in row["gold_ids"]}


def _queries(context: RunContext, shard: Shard) -> dict[str, SystemInput]:
    """Return what to search for, by item."""
    uses_history = bool(context.suite.retriever and context.suite.retriever.use_history)
    found = {}
    for conversation in shard.conversations():
        earlier, session = (
            conversation[0].case.history,
            context.session.conversation(conversation[0].conversation_id),
        )
        for item in conversation:
            questions = [turn.question for turn in earlier if uses_history] + [item.case.question]
            found[item.id] = SystemInput("\n".join(questions), session, earlier)
            earlier += (Turn(item.case.question, None),)
    return found
