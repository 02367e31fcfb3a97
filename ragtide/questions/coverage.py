"""Which documents are new to a question set, and how many questions they get."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ragtide.datasets.files import dataset_files, hash_of
from ragtide.datasets.replacing import KEPT, write_whole
from ragtide.errors import BadInput
from ragtide.files import PathLike, io_errors, read_bytes
from ragtide.history.damage import rereading
from ragtide.history.store import Store, create_view
from ragtide.records import Row
from ragtide.suite.reading import Read

_RUNS = "select run_id from runs where suite = $1 order by finished_at"
_ASKING = "select distinct run_id from items semi join wanted using (item_id, question)"
_EVERY_HASH = "select distinct source, hash from documents where source in (select unnest($1::text[]))"
_FEW = 10


class Coverage(NamedTuple):
    new: list[str]
    unasked: list[str]
    """No question is about these documents, and there is no telling whether they are new."""
    wanted: int
    """With this many questions, the new documents have as many each as the others."""


def coverage(
    known: Collection[tuple[str, str]], hashes: Mapping[str, str], asked: Collection[str], questions: int
) -> Coverage:
    """`known` has each source that the set has had, with a hash, and `asked` those that have questions."""
    names, contents = {source for source, _ in known}, {own for _, own in known}
    contents |= {hashes[source] for source in asked if source in hashes}
    new = [source for source, own in hashes.items() if source not in names and own not in contents]
    if not known and len(new) * 2 > len(hashes):
        # With no record to go by, a set that leaves most documents out is taken for a sample of them.
        return Coverage([], new, 0)
    earlier = max(1, len(hashes) - len(new), len(names - hashes.keys()))
    return Coverage(new, [], max(1, round(len(new) * questions / earlier)) if new else 0)


def known_to_runs(
    store: Store, suite: str, items: Sequence[Row], present: Collection[str]
) -> list[tuple[str, str]]:
    """Return the documents of the first run that asked any of these questions, each with a hash.

    A later run would not do, since a document stays new until the set has followed it. If a `present` source
    is not among them, it may be one of them renamed, so they come with every hash that they have had.
    """
    wanted = pa.table({name: [item[name] for item in items] for name in ("item_id", "question")})

    def read() -> list[tuple[str, str]]:
        with store.connect(["runs"]) as connection:

            def query(table: str, ids: Sequence[str], sql: str, *params: object) -> list[Any]:
                connection.execute(f"drop view if exists {table}")
                create_view(connection, table, store.tables.fetch(store.files_of(table, ids)), "temp")
                return connection.execute(sql, params).fetchall()

            def among(table: str, ids: Sequence[str], sql: str) -> Iterator[list[str]]:
                """Yield the runs that the query gives. The oldest few come first, and mostly suffice."""
                for part in filter(None, (ids[:_FEW], ids[_FEW:])):
                    found = {run_id for (run_id,) in query(table, part, sql)}
                    yield [run_id for run_id in part if run_id in found]

            connection.register("wanted", wanted)
            runs = [run_id for (run_id,) in connection.execute(_RUNS, [suite]).fetchall()]
            for with_documents in among("documents", runs, "select distinct run_id from documents"):
                for asking in filter(None, among("items", with_documents, _ASKING)):
                    first = query("documents", asking[:1], "select source, hash from documents")
                    sources = {source for source, _ in first}
                    if sources.issuperset(present):
                        return first
                    return query("documents", runs, _EVERY_HASH, list(sources))
            return []

    return rereading(read)


def recorded(dataset: PathLike, read: Read) -> dict[str, str]:
    """Return the documents that the dataset has followed. A copy that was put back has those of its time."""
    path = _record_of(dataset, read, hash_of(dataset, read))
    with io_errors(path):
        path = path if path.exists() else _record_of(dataset, read)
        if not path.exists():
            return {}
    try:
        return {str(source): str(own) for source, own in json.loads(read_bytes(path)).items()}
    except (ValueError, AttributeError):
        raise BadInput(
            f"{path}: this list of the set's documents is damaged. Restore or delete it."
        ) from None


def record(dataset: PathLike, read: Read, hashes: Mapping[str, str]) -> None:
    """Note beside the dataset that these documents are not new to it."""
    _write(_record_of(dataset, read), hashes)
    with io_errors(dataset):
        if (outdated := _record_of(dataset, read, hash_of(dataset, read))).exists():
            outdated.unlink()


def record_for_undo(dataset: PathLike, read: Read, version: str, hashes: Mapping[str, str]) -> None:
    """Note what the dataset had followed while its hash was `version`."""
    _write(_record_of(dataset, read, version), hashes)


def _write(path: PathLike, hashes: Mapping[str, str]) -> None:
    content = json.dumps(dict(hashes), ensure_ascii=False, indent=0, sort_keys=True)
    write_whole(path, f"{content}\n".encode())


def _record_of(dataset: PathLike, read: Read, version: str = "") -> PathLike:
    first = next(iter(dataset_files(dataset, read)[0].values()))
    name = re.sub(r"[*?\[\]]", "_", dataset.name)
    return first.parent / KEPT / ".".join(filter(None, [name, version[:12], "documents"]))
