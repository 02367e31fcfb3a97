"""A folder's documents, the files that were skipped, and its version."""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ragtide.datasets.documents.cache import FolderCache
from ragtide.datasets.documents.hashes import hash_files
from ragtide.datasets.documents.listing import Listing
from ragtide.datasets.documents.reading import (
    KINDS,
    Reading,
    document_hash,
    kind_of,
    read_local,
    read_remote,
    why_not_read,
)
from ragtide.datasets.documents.titles import title_of
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.records import Document, digest

_TEXT = "text"


class Contents(NamedTuple):
    documents: list[Document]
    skipped: dict[str, str]
    """This says, for each file that was skipped in whole or in part, why it was."""


class Folder:
    """The documents under `root`, or in that one file, leaving out what is `without`.

    The files are listed and hashed at once, and read at most once. Those whose hash is in the `cache` are not
    read. `trust_stamps` is for polling: it does not hash a file again while its size and times are the same.
    """

    def __init__(
        self,
        root: PathLike,
        without: Collection[PathLike] = (),
        cache: FolderCache | None = None,
        trust_stamps: bool = False,
    ) -> None:
        self._root, self._listing, self.cache = root, Listing(root, without), cache or FolderCache(root)
        if not self._listing.files and not self._listing.skipped:
            self.cache.clear()
            raise BadInput(f"{root}: there is no such folder or file, or it is empty. Check retriever.path.")
        files = {source: file for source, file in self._listing.files.items() if kind_of(source) in KINDS}
        on_disk = (path for path, _ in files.values() if isinstance(path, str))
        self._hashed = hash_files(str(root), on_disk, trust_stamps)
        self._file_hashes = {
            source: self._hashed[path].hash if isinstance(path, str) else etag or "unreadable"
            for source, (path, etag) in files.items()
        }
        self._contents: Contents | None = None
        self._hashes: list[str] = []

    def version(self) -> str:
        """Return a hash that changes when a document is added, removed, renamed or edited."""
        return digest(self._file_hashes)[:12]

    def read(self) -> Contents:
        self._contents = self._contents or self._gather()
        return self._contents

    def document_hashes(self) -> list[str]:
        """Return a hash of each document's title and text, in the order of `read`."""
        self.read()
        return self._hashes

    def source_hashes(self) -> dict[str, str]:
        """Return a hash of the documents that each source names. A corpus may repeat an id."""
        found: dict[str, str] = {}
        for document, own in zip(self.read().documents, self.document_hashes(), strict=True):
            earlier = found.get(document.source)
            found[document.source] = document_hash(document, earlier) if earlier else own
        return found

    def titles(self) -> dict[str, str | None]:
        """Return the title of the first document that each source names."""
        return {document.source: title_of(document) for document in reversed(self.read().documents)}

    def _gather(self) -> Contents:
        readings, skipped = self._readings(), dict(self._listing.skipped)
        skipped |= {name: why_not_read(kind_of(name)) for name in self._listing.files if name not in readings}
        skipped |= {source: reading.why for source, reading in readings.items() if reading.why}
        documents = [document for reading in readings.values() for document in reading.documents]
        if not documents:
            self.cache.clear()
            advice = f"Point retriever.path at files ending in {', '.join(sorted(KINDS))}."
            reasons = [f"{source}: {why}" for source, why in sorted(skipped.items())[:100]]
            raise BadInput("\n".join([f"{self._root}: no document with text was found. {advice}", *reasons]))
        self._hashes = [own for reading in readings.values() for own in reading.hashes]
        return Contents(documents, dict(sorted(skipped.items())))

    def _readings(self) -> dict[str, Reading]:
        """Return what each file gives, and leave just that in the cache."""
        cached = _decoded(self.cache.load(_TEXT, "files").get("files", b"{}"))
        kept = {name: one for name, one in cached.items() if one.file_hash == self._file_hashes.get(name)}
        missing = [source for source in self._file_hashes if source not in kept]
        # Threads help because on S3 each file is a request.
        with ThreadPoolExecutor(1 if isinstance(self._root, Path) else 16) as threads:
            fresh = dict(zip(missing, threads.map(self._read_file, missing), strict=True))
        keeping = kept | {source: reading for source, reading in fresh.items() if reading.file_hash}
        if not cached or keeping != cached:
            self.cache.save(_TEXT, {"files": _encoded(keeping)})
        self.cache.mark_used(_TEXT)
        return {source: kept.get(source) or fresh[source] for source in self._file_hashes}

    def _read_file(self, source: str) -> Reading:
        path, _ = self._listing.files[source]
        if isinstance(path, str):
            return read_local(source, path, self._hashed[path])
        return read_remote(source, path)


def _encoded(readings: dict[str, Reading]) -> bytes:
    plain = {
        source: [[(one.source, one.text, one.title) for one in documents], *rest]
        for source, (documents, *rest) in readings.items()
    }
    return json.dumps(plain, ensure_ascii=False).encode(errors="surrogatepass")


def _decoded(content: bytes) -> dict[str, Reading]:
    return {
        source: Reading([Document(*one) for one in documents], *rest)
        for source, (documents, *rest) in json.loads(content).items()
    }
