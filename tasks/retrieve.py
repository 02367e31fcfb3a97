"""Stage 3: each item's contexts, from the retriever or from the dataset."""

from collections import defaultdict
from typing import NamedTuple

from ragtide.datasets.documents import corpus
from ragtide.datasets.documents.folder import Contents
from ragtide.errors import BadInput, printable, some
from ragtide.language.translation import stored
from ragtide.run.cluster import map_shards
from ragtide.run.context import Run
from ragtide.run.retrieval import ask_retriever, gold_ids, search_folder
from ragtide.run.shards import Shards
from ragtide.run.sources import match_sources, with_gold_ids
from ragtide.suite.systems import FolderRetriever
from ragtide.suite.validation import prepare_models
from ragtide.tasks.stage import stage

_NAMED = 20


class Retrieved(NamedTuple):
    shards: Shards
    documents: dict[str, str]
    """This maps each document's source to its hash. Only a folder's documents can be listed."""


@stage
def retrieve(run: Run, shards: Shards) -> Retrieved:
    settings, hashes = run.suite.retriever, dict[str, str]()
    if run.folder:
        hashes = run.folder.source_hashes()
        # A sweep has checked all its questions beforehand. A few of them may well have no gold document.
        if not run.session.scope:
            check_documents(run, run.folder.read(), shards)
    if not run.session.only_counts:
        prepare_models(run.suite, run.metrics)
    if run.folder and isinstance(settings, FolderRetriever):
        skipped = run.folder.read().skipped
        shards = search_folder(run, settings, run.folder, shards)
        # A skipped file keeps its gold id, or another document of the same name would hide the loss.
        return Retrieved(with_gold_ids(run, shards, {*hashes, *skipped}), hashes)
    if settings:
        shards = [done.shard for done in map_shards(run, shards, ask_retriever, [settings])]
    if not run.suite.generator_retrieves:
        shards = with_gold_ids(run, shards)
    return Retrieved(shards, hashes)


def check_documents(run: Run, contents: Contents, shards: Shards) -> None:
    documents, skipped = contents
    _note_skipped(run, skipped)
    gold, sources = gold_ids(run, shards), {document.source for document in documents}
    matched = match_sources({*sources, *skipped}, gold) if gold else {}
    # The ids in a corpus that cannot be read are unknown, and may be the gold ones.
    if gold and not matched and not any(name.lower().endswith(corpus.SUFFIX) for name in skipped):
        raise BadInput(
            f"{run.suite.dataset}: none of the gold_ids ({some(sorted(gold))}) is a source in the folder "
            f"({some(sorted(sources))}). Name a file by its relative path, and a JSONL document by its id."
        )
    if missed := gold - {gold_id for source, gold_id in matched.items() if source in sources}:
        run.attempt.note(
            stored("gold_ids not among the documents, counted as missed: {ids}.", ids=some(sorted(missed)))
        )


def _note_skipped(run: Run, skipped: dict[str, str]) -> None:
    run.attempt.state.skipped_files = [{"file": name, "why": why} for name, why in skipped.items()]
    by_reason = defaultdict(list)
    for name, why in skipped.items():
        by_reason[why].append(name)
    for why, names in by_reason.items():
        rest = f" and {len(names) - _NAMED:,} more, which --json lists" if len(names) > _NAMED else ""
        run.attempt.note(printable(f"Skipped {', '.join(names[:_NAMED])}{rest}: {why}"))
