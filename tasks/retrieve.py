"""Stage 3: each item's contexts, from the retriever or from the dataset."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ragtide.errors import BadInput, Stopped
from ragtide.history.attempt import read
from ragtide.providers.folder import FolderIndex
from ragtide.records import Document
from ragtide.suite.settings import Retriever
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.check import check_models
from ragtide.tasks.embedding import embed
from ragtide.tasks.run import Run, stage


@stage
def retrieve(run: Run, drawn: Path) -> Retrieved:
    documents = read_documents(run, drawn)
    check_models(run.suite, run.metrics)
    return find_contexts(run, run.suite.retriever, documents, drawn)


def find_contexts(run: Run, settings: Retriever | None, documents: list[Document], drawn: Path) -> Retrieved:
    if settings:
        found = list(_search(run, settings, documents, drawn))
    else:
        found = [
            {"item_id": row["item_id"], "status": "ok", "contexts": row["contexts"]}
            for row in read(drawn)
            if row["contexts"] is not None
        ]
        gold, sources = _gold(run, drawn), {c["source"] for retrieval in found for c in retrieval["contexts"]}
        if gold and not gold & sources:
            run.note(f"No context's source is among the gold_ids ({_some(sorted(gold))}). Check both.")
    contexts = (
        {"item_id": retrieval["item_id"], "rank": rank, **context}
        for retrieval in found
        for rank, context in enumerate(retrieval["contexts"], start=1)
    )
    return Retrieved(run.attempt.write("retrievals", found), run.attempt.write("contexts", contexts))


def read_documents(run: Run, drawn: Path) -> list[Document]:
    if run.folder is None:
        return []
    documents, skipped = run.folder.read()
    if skipped:
        run.note(f"Files that gave no text and were not searched: {_some(skipped)}.")
    gold, sources = _gold(run, drawn), {document.source for document in documents}
    if gold and not gold & sources:
        raise BadInput(
            f"{run.suite.dataset}: none of the gold_ids ({_some(sorted(gold))}) is a source in the folder "
            f"({_some(sorted(sources))}). Name a file by its relative path, and a JSONL document by its id."
        )
    if gold - sources:
        run.note(f"gold_ids not in the folder, counted as missed: {_some(sorted(gold - sources))}.")
    return documents


def _gold(run: Run, drawn: Path) -> set[str]:
    """The gold ids that a metric will look for."""
    wanted = any(metric.reads("gold_ids") for metric in run.metrics)
    return {gold_id for row in read(drawn) for gold_id in row["gold_ids"]} if wanted else set()


def _search(
    run: Run, settings: Retriever, documents: list[Document], drawn: Path
) -> Iterator[dict[str, Any]]:
    asked: dict[str, list[str]] = {}
    queries = {}
    for row in read(drawn):
        questions = asked.setdefault(row["conversation_id"], [])
        questions.append(row["question"])
        queries[row["item_id"]] = "\n".join(questions) if settings.use_history else row["question"]
    index = FolderIndex(documents, settings)
    vectors, errors = (
        ({}, {}) if settings.search == "keyword" else embed(run, [*index.texts, *queries.values()])
    )
    if vectors or errors:
        # An index with holes would pass for a worse retriever.
        if lost := [errors[text] for text in index.texts if text in errors]:
            raise Stopped(f"{len(lost)} chunks of the documents could not be embedded: {lost[0]}")
        index.vectors = np.stack([vectors[text] for text in index.texts])
    for item_id, query in queries.items():
        retrieval = {"item_id": item_id, "query": query}
        if query in errors:
            yield retrieval | {"status": "failed", "error": errors[query], "contexts": []}
            continue
        start = perf_counter()
        contexts = [asdict(context) for context in index.search(query, vectors.get(query))]
        yield retrieval | {"status": "ok", "latency": perf_counter() - start, "contexts": contexts}


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
