"""Stage 3: each item's contexts, from the retriever or from the dataset."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ragtide.errors import BadInput, CallFailed, Stopped
from ragtide.history.attempt import read
from ragtide.metrics.cases import given_history
from ragtide.progress import bar
from ragtide.providers.catalog import System, open_system
from ragtide.providers.folder import FolderIndex
from ragtide.providers.pool import Pool, run_async
from ragtide.records import Ask, Document, Row, Turn, digest
from ragtide.suite.settings import Calling
from ragtide.suite.systems import FolderRetriever, Retriever
from ragtide.tasks.calls import Calls
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.check import check_models
from ragtide.tasks.embedding import embed
from ragtide.tasks.run import Run, stage
from ragtide.tasks.services import service_job


@stage
def retrieve(run: Run, items: Path, drawn: Path) -> Retrieved:
    settings, documents = run.suite.retriever, read_documents(run, items)
    check_models(run.suite, run.metrics)
    if isinstance(settings, FolderRetriever):
        found = list(search_folder(run, settings, documents, items))
    elif isinstance(settings, Calling) and (system := open_system("retriever", run.suite)):
        found = run_async(_ask_service(run, system, settings, queries(run, settings, items)))
    else:
        found = given_contexts(drawn)
    return write_retrieved(run, items, found)


def given_contexts(drawn: Path) -> list[Row]:
    rows = (row for row in read(drawn) if row["contexts"] is not None)
    return [{"item_id": row["item_id"], "status": "ok", "contexts": row["contexts"]} for row in rows]


def write_retrieved(run: Run, items: Path, found: list[Row]) -> Retrieved:
    contexts = [
        {"item_id": retrieval["item_id"], "rank": rank, **context}
        for retrieval in found
        for rank, context in enumerate(retrieval["contexts"], start=1)
    ]
    gold, sources = _gold(run, items), {context["source"] for context in contexts}
    if gold and sources and not gold & sources and not run.folder:
        run.note(f"No context's source is among the gold_ids ({_some(sorted(gold))}). Check both.")
    return Retrieved(run.attempt.write("retrievals", found), run.attempt.write("contexts", contexts))


def queries(run: Run, settings: Retriever, items: Path) -> dict[str, Ask]:
    """What to search for, by item."""
    asked: dict[str, list[Turn]] = {}
    found = {}
    for row in read(items):
        earlier = asked.setdefault(row["conversation_id"], list(given_history(row)[1]))
        questions = [turn.question for turn in earlier if settings.use_history] + [row["question"]]
        found[row["item_id"]] = Ask("\n".join(questions), run.session(row["conversation_id"]), tuple(earlier))
        earlier.append(Turn(row["question"], None))
    return found


def read_documents(run: Run, items: Path) -> list[Document]:
    if run.folder is None:
        return []
    documents, skipped = run.folder.read()
    for document in documents:
        run.documents[document.source] = digest(
            run.documents.get(document.source), document.title, document.text
        )[:16]
    if skipped:
        run.note(f"Files that gave no text and were not searched: {_some(skipped)}.")
    gold, sources = _gold(run, items), {document.source for document in documents}
    if gold and not gold & sources:
        raise BadInput(
            f"{run.suite.dataset}: none of the gold_ids ({_some(sorted(gold))}) is a source in the folder "
            f"({_some(sorted(sources))}). Name a file by its relative path, and a JSONL document by its id."
        )
    if gold - sources:
        run.note(f"gold_ids not in the folder, counted as missed: {_some(sorted(gold - sources))}.")
    return documents


def search_folder(
    run: Run, settings: FolderRetriever, documents: list[Document], items: Path
) -> Iterator[Row]:
    wanted = {item_id: ask.question for item_id, ask in queries(run, settings, items).items()}
    index = FolderIndex(documents, settings)
    vectors: dict[str, Any] = {}
    errors: dict[str, str] = {}
    if settings.search != "keyword":
        vectors, errors = embed(run, index.texts)
        # An index with holes would pass for a worse retriever.
        if errors:
            raise Stopped(
                f"{len(errors)} chunks of the documents could not be embedded: {min(errors.values())}"
            )
        index.vectors = np.stack([vectors[text] for text in index.texts])
        vectors, errors = embed(run, wanted.values(), queries=True)
    for item_id, query in wanted.items():
        retrieval = {"item_id": item_id, "query": query}
        if query in errors:
            yield retrieval | failed(errors[query])
            continue
        start = perf_counter()
        contexts = [asdict(context) for context in index.search(query, vectors.get(query))]
        yield retrieval | {"status": "ok", "latency": perf_counter() - start, "contexts": contexts}


def failed(error: str) -> Row:
    return {"status": "failed", "error": error, "contexts": []}


async def _ask_service(run: Run, system: System, settings: Calling, asks: dict[str, Ask]) -> list[Row]:
    calls = Calls(run, "retrieve", "retriever", Pool(system.server.name, settings.max_concurrency))
    found = {item_id: {"item_id": item_id, "query": ask.question} for item_id, ask in asks.items()}
    with bar("Retrieving", len(asks)) as advance:

        async def work(item_id: str) -> None:
            row: Row = found[item_id]
            try:
                outcome, call = await calls.get(service_job(run, system, item_id, asks[item_id]))
            except CallFailed as error:
                row |= failed(str(error))
            else:
                contexts = [asdict(context) for context in outcome.contexts or ()]
                row |= {"status": "ok", "latency": call.latency, "contexts": contexts}
            advance(1)

        async with system.server:
            await calls.pool.each(sorted(asks, key=digest), work)
    return list(found.values())


def _gold(run: Run, items: Path) -> set[str]:
    """The gold ids that a metric will look for."""
    wanted = any(metric.reads("gold_ids") for metric in run.metrics)
    return {gold_id for row in read(items) for gold_id in row["gold_ids"]} if wanted else set()


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
