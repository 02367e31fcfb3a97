"""Which documents are new to a question set, and how many questions they get."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ragtide.datasets.files import dataset_files, hash_of
from ragtide.datasets.replacing import KEPT, write_whole
from ragtide.errors import BadInput
from ragtide.files import PathLike, io_errors, read_bytes
from ragtide.history.damage import rereading
from ragtide.history.store import Store
from ragtide.records import Row
from ragtide.suite.reading import Read

_AT_FIRST_RUN = """
with own as (select run_id, finished_at from runs semi join documents using (run_id) where suite = $1),
asking as (select run_id from items semi join own using (run_id) semi join wanted using (item_id, question)),
first as (select run_id from own semi join asking using (run_id) order by finished_at limit 1),
known as (select source from documents semi join first using (run_id))
select distinct source, hash from documents semi join own using (run_id) semi join known using (source)
"""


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


def known_to_runs(store: Store, suite: str, items: Sequence[Row]) -> list[tuple[str, str]]:
    """Return the documents of the first run that asked any of these questions, with every hash they have had.

    A later run would not do, since a document stays new until the set has followed it.
    """
    wanted = pa.table({name: [item[name] for item in items] for name in ("item_id", "question")})

    def read() -> list[tuple[str, str]]:
        with store.connect(["items", "documents"]) as connection:
            connection.register("wanted", wanted)
            return connection.execute(_AT_FIRST_RUN, [suite]).fetchall()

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
