"""Stage 3: each item's contexts, from the retriever or from the dataset."""

from typing import NamedTuple

from ragtide.errors import BadInput, some
from ragtide.records import Document, digest
from ragtide.run.cluster import map_shards
from ragtide.run.context import Run
from ragtide.run.retrieval import ask_retriever, gold_ids, search_folder
from ragtide.run.shards import Shards
from ragtide.run.sources import match_sources, with_gold_ids
from ragtide.suite.systems import FolderRetriever
from ragtide.suite.validation import prepare_models
from ragtide.tasks.stage import stage


class Retrieved(NamedTuple):
    shards: Shards
    documents: dict[str, str]
    """This maps each document's source to its hash. Only a folder's documents can be listed."""


@stage
def retrieve(run: Run, shards: Shards) -> Retrieved:
    settings, documents, hashes = run.suite.retriever, _read_documents(run, shards), dict[str, str]()
    if not run.session.only_counts:
        prepare_models(run.suite, run.metrics)
    if isinstance(settings, FolderRetriever):
        for document in documents:
            hashes[document.source] = digest(hashes.get(document.source), document.title, document.text)[:16]
        return Retrieved(with_gold_ids(run, search_folder(run, settings, documents, shards), hashes), hashes)
    if settings:
        shards = [done.shard for done in map_shards(run, shards, ask_retriever, [settings])]
    if not run.suite.generator_retrieves:
        shards = with_gold_ids(run, shards)
    return Retrieved(shards, hashes)


def _read_documents(run: Run, shards: Shards) -> list[Document]:
    if run.folder is None:
        return []
    documents, skipped = run.folder.read()
    if skipped:
        run.attempt.note(f"Files that gave no text and were not searched: {some(skipped)}.")
    gold, sources = gold_ids(run, shards), {document.source for document in documents}
    missed = gold - set(match_sources(sources, gold).values()) if gold else gold
    if gold and missed == gold:
        raise BadInput(
            f"{run.suite.dataset}: none of the gold_ids ({some(sorted(gold))}) is a source in the folder "
            f"({some(sorted(sources))}). Name a file by its relative path, and a JSONL document by its id."
        )
    if missed:
        run.attempt.note(f"gold_ids not in the folder, counted as missed: {some(sorted(missed))}.")
    return documents
