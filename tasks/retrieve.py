"""Stage 3: each item's contexts, from the retriever or from the dataset."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ragtide.errors import BadInput, Stopped
from ragtide.formats.documents import Folder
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
    if run.suite.retriever and run.folder:
        documents = _documents(run, run.folder, drawn)
        check_models(run.suite, run.metrics)
        found = list(_search(run, run.suite.retriever, documents, drawn))
    else:
        check_models(run.suite, run.metrics)
        found = [
            {"item_id": row["item_id"], "status": "ok", "contexts": row["contexts"]}
            for row in read(drawn)
            if row["contexts"] is not None
        ]
    contexts = (
        {"item_id": retrieval["item_id"], "rank": rank, **context}
        for retrieval in found
        for rank, context in enumerate(retrieval["contexts"], start=1)
    )
    return Retrieved(run.attempt.write("retrievals", found), run.attempt.write("contexts", contexts))


def _documents(run: Run, folder: Folder, drawn: Path) -> list[Document]:
    documents, skipped = folder.read()
    if skipped:
        run.note(f"Files that gave no text and were not searched: {_some(skipped)}.")
    if any(metric.reads("gold_ids") for metric in run.metrics):
        gold = {gold_id for row in read(drawn) for gold_id in row["gold_ids"]}
        sources = {document.source for document in documents}
        if gold and not gold & sources:
            raise BadInput(
                f"{run.suite.dataset}: none of the gold_ids ({_some(sorted(gold))}) is a source in the "
                f"folder ({_some(sorted(sources))}). Name a file by its relative path, and a JSONL document "
                "by its id."
            )
        if gold - sources:
            run.note(f"gold_ids not in the folder, counted as missed: {_some(sorted(gold - sources))}.")
    return documents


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
