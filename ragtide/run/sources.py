"""Matching the sources that a retriever gives to gold ids that spell the same documents in another way."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from ragtide.errors import some
from ragtide.history.digest import RunDigest
from ragtide.language.translation import stored
from ragtide.run.context import RunContext
from ragtide.run.shards import Shards

_ABSOLUTE = re.compile(r"/|[A-Za-z][\w+.-]*:/")


class _Candidate(NamedTuple):
    gold: str
    document: str
    """This is the source, plainly spelt and without the part that names a chunk."""
    folder: str
    """Only one of the two ids begins with this."""


def match_sources(sources: Collection[str], gold_ids: Collection[str]) -> dict[str, str]:
    """Return the gold id of each source that surely names the same document, however it is spelt.

    Slashes, percent-encoding, Unicode forms, "12.0" for "12", a "#chunk" and a leading folder may differ.
    """
    return _sure(_candidates(sources, gold_ids), gold_ids)


def _candidates(sources: Collection[str], gold_ids: Collection[str]) -> dict[str, _Candidate]:
    spelt, by_ending = defaultdict(set), defaultdict(set)
    for gold in gold_ids:
        spelt[_plain(gold)].add(gold)
        for folder, ending in _endings(_plain(gold)):
            by_ending[ending].add((gold, folder))
    found: dict[str, _Candidate] = {}
    for source in sources:
        if source in gold_ids:
            found[source] = _Candidate(source, _plain(source, numbers=False), "")
        elif candidate := _candidate(source, spelt, by_ending):
            found[source] = candidate
    return found


def _sure(found: dict[str, _Candidate], gold_ids: Collection[str]) -> dict[str, str]:
    # Gold ids that are bare file names may lie in any folder of a bucket or a disk.
    only_names = not any("/" in _plain(gold) for gold in gold_ids)

    def group(one: _Candidate) -> str | bool:
        is_absolute = bool(_ABSOLUTE.match(one.document))
        return one.gold if is_absolute and only_names else is_absolute

    folders = {(group(one), one.folder) for one in found.values()}
    # A match below the folder of other matches is another document, as archive/a.md is beside b.md.
    found = {
        source: one
        for source, one in found.items()
        if not any((group(one), folder) in folders for folder in _above(one.folder))
    }
    documents = defaultdict(set)
    for one in found.values():
        documents[one.gold].add(one.document)
    return {
        source: one.gold
        for source, one in found.items()
        if len(documents[one.gold]) == 1 or source == one.gold or one.document == _plain(one.gold, False)
    }


def with_gold_ids(context: RunContext, shards: Shards, known: Collection[str] = ()) -> Shards:
    """Give each context the gold id that its source matches. `known` are further sources that exist."""
    gold = {one for shard in shards for row in shard.read("items", "gold_ids") for one in row["gold_ids"]}
    if not gold:
        return shards
    sources = {row["source"] for shard in shards for row in shard.read("contexts", "source")} - {None}
    candidates = _candidates(sources | set(known), gold)
    matches = _sure(candidates, gold)
    if doubtful := sorted(sources & candidates.keys() - matches.keys()):
        pairs = some([f'"{source}" as "{candidates[source].gold}"' for source in doubtful])
        context.attempt.note(
            stored("These sources may be other documents, and were not counted: {pairs}.", pairs=pairs)
        )
    if sources and not matches:
        context.attempt.note(_both_forms(sources, gold))
    respelt = {source: one for source, one in sorted(matches.items()) if source != one and source in sources}
    if not respelt:
        return shards
    pairs = some([f'"{source}" as "{one}"' for source, one in respelt.items()])
    context.attempt.note(
        stored("Sources were matched to gold_ids that are spelt differently: {pairs}.", pairs=pairs)
    )
    return [
        shard.with_table(
            "contexts", [row | {"gold_id": respelt.get(row["source"])} for row in shard.read("contexts")]
        )
        for shard in shards
    ]


def unmatched(run: RunDigest) -> str:
    """Return a sentence if no source in the run is a gold id. A folder's are checked before the run."""
    gold, sources = (
        set(run.items[name].explode().drop_nulls().unique()) for name in ("gold_ids", "spellings")
    )
    return _both_forms(sources, gold) if gold and sources and not (gold & sources or run.documents) else ""


def _both_forms(sources: set[str], gold: set[str]) -> str:
    found, wanted = some(sorted(sources)), some(sorted(gold))
    return stored(
        "No context's source ({sources}) is among the gold_ids ({gold_ids}). Check both.",
        sources=found,
        gold_ids=wanted,
    )


def _plain(name: str, numbers: bool = True) -> str:
    name = unicodedata.normalize("NFC", unquote(name)).replace("\\", "/").removeprefix("./")
    return re.sub(r"^(\d+)\.0$", r"\1", name) if numbers else name


def _endings(path: str) -> Iterator[tuple[str, str]]:
    """Yield each way to cut the path after a slash, the longest ending first."""
    return ((path[: slash.end()], path[slash.end() :]) for slash in re.finditer("/+", path))


def _candidate(
    source: str, spelt: dict[str, set[str]], by_ending: dict[str, set[tuple[str, str]]]
) -> _Candidate | None:
    """Return the closest gold id, unless two are equally close."""
    for form in dict.fromkeys([source, re.sub(r"#[^/\\]*$", "", source)]):
        path, document = _plain(form), _plain(form, numbers=False)
        choices = [
            {(gold, folder) for gold in spelt.get(ending, ())}
            for folder, ending in [("", path), *_endings(path)]
        ]
        if closest := next(filter(None, [*choices, by_ending.get(path)]), None):
            gold, folder = min(closest)
            return _Candidate(gold, document, folder) if len(closest) == 1 else None
    return None


def _above(folder: str) -> list[str]:
    return ["", *(start for start, ending in _endings(folder) if ending)] if folder else []
