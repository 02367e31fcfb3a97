"""A folder's documents, the files that were skipped, and its version."""

import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ragtide.datasets.documents import corpus, office, pages, sheets
from ragtide.datasets.documents.listing import Listing
from ragtide.errors import BadInput
from ragtide.files import PathLike, file_hash, io_errors
from ragtide.records import Document, digest, is_blank, valid_text

_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".rst", ".txt"), pages.plain_text),
    **dict.fromkeys((".html", ".htm"), pages.html_text),
    ".pdf": pages.pdf_text,
    ".docx": office.word_text,
    ".pptx": office.slides_text,
    **dict.fromkeys((".xlsx", ".xlsm"), sheets.excel_text),
    **dict.fromkeys((".csv", ".tsv"), sheets.csv_text),
}
"""A reader raises BadInput to say why a file is skipped. Each imports its library when it is first called."""
_KINDS = {*_READERS, corpus.SUFFIX}
_OLD_KINDS = (".doc", ".ppt", ".xls")


class Contents(NamedTuple):
    documents: list[Document]
    skipped: dict[str, str]
    """This says, for each file that was skipped in whole or in part, why it was."""


class Folder:
    """The documents under `root`, or in that one file, leaving out what is `without`."""

    def __init__(self, root: PathLike, without: Collection[PathLike] = ()) -> None:
        self._root, self._listing = root, Listing(root, without)
        if not self._listing.files and not self._listing.skipped:
            raise BadInput(f"{root}: there is no such folder or file, or it is empty. Check retriever.path.")

    def version(self) -> str:
        """Return a hash that changes when a document is added, removed, renamed or edited."""
        files = self._listing.files.items()
        known = {
            source: etag or _hash(path) for source, (path, etag) in files if path.suffix.lower() in _KINDS
        }
        return digest(known)[:12]

    def read(self) -> Contents:
        documents, skipped = [], dict(self._listing.skipped)
        files = self._listing.files.items()
        # Threads help because on S3 each file is a request.
        with ThreadPoolExecutor(2 if isinstance(self._root, Path) else 16) as threads:
            for contents in threads.map(lambda file: _fetched(file[0], file[1][0]), files):
                documents += contents.documents
                skipped |= contents.skipped
        if not documents:
            advice = f"Point retriever.path at files ending in {', '.join(sorted(_KINDS))}."
            reasons = [f"{source}: {why}" for source, why in sorted(skipped.items())[:100]]
            raise BadInput("\n".join([f"{self._root}: no document with text was found. {advice}", *reasons]))
        return Contents(documents, dict(sorted(skipped.items())))


def _hash(path: PathLike) -> str:
    try:
        found = Path(str(path)).stat()
        return _hash_once(path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except (OSError, BadInput):
        return "unreadable"


@lru_cache(maxsize=2**18)
def _hash_once(path: PathLike, stamp: tuple[int, ...]) -> str:
    """Hash a file, and again only after it is written: a watched folder is polled every few seconds."""
    return file_hash(path)


def _fetched(source: str, path: PathLike) -> Contents:
    """Read one file. An outage of S3 is raised, as it would pass for a loss of documents."""
    kind = path.suffix.lower()
    if kind in _OLD_KINDS:
        return Contents([], {source: f"this old format is not read. Save it as {kind}x."})
    if kind not in _KINDS:
        return Contents([], {source: "this kind of file is not read."})
    if isinstance(path, Path):
        return _read(source, path)
    with io_errors(path), tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        try:
            (copy := Path(folder, f"copy{kind}")).write_bytes(path.read_bytes())
        except (FileNotFoundError, PermissionError) as error:
            return Contents([], {source: f"it cannot be fetched ({type(error).__name__})."})
        return _read(source, copy)


def _read(source: str, path: Path) -> Contents:
    kind, why = path.suffix.lower(), None
    try:
        if not path.stat().st_size:
            raise BadInput("the file is empty.")
        if kind == corpus.SUFFIX:
            found, why = corpus.read_corpus(path)
        else:
            found = [Document(source, _READERS[kind](path).replace("\r\n", "\n"))]
    except BadInput as error:
        found, why = [], str(error).removeprefix(str(path)).lstrip(":, ")
    except (ImportError, MemoryError):
        # These are faults of the machine, and must not pass for a lost document.
        raise
    except Exception as error:
        # A library may raise anything at a damaged file.
        found, why = (
            [],
            f"it cannot be read ({str(error).replace(str(path), source) or type(error).__name__}).",
        )
    found = [document for document in found if not is_blank(document.text)]
    if not found:
        why = why or "it holds no text. Text in pictures and scans is not read."
    return Contents(found, {source: valid_text(why)} if why else {})
