"""The documents of one file, or why it is skipped."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from upath import UPath

from ragtide.datasets.documents import corpus, office, pages, sheets
from ragtide.datasets.documents.hashes import UNREADABLE, Hashed, hash_file
from ragtide.errors import BadInput
from ragtide.files import io_errors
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
KINDS = {*_READERS, corpus.SUFFIX}
_OLD_KINDS = (".doc", ".ppt", ".xls")


class Reading(NamedTuple):
    """What one file gave."""

    documents: list[Document]
    hashes: list[str]
    """Each document has a hash of its title and text."""
    why: str | None
    """This says why the file was skipped, in whole or in part."""
    file_hash: str | None = None
    """This is the hash or ETag of the bytes that were read. It is None if another try may give more."""


def kind_of(source: str) -> str:
    _, dot, ending = source.rpartition(".")
    return (dot + ending).lower()


def why_not_read(kind: str) -> str:
    if kind in _OLD_KINDS:
        return f"this old format is not read. Save it as {kind}x."
    return "this kind of file is not read."


def read_local(source: str, path: str, before: Hashed) -> Reading:
    found = _read(source, Path(path), before.hash)
    after = hash_file(path)
    # The text of a file that was written meanwhile must not be kept under its earlier hash.
    if before is UNREADABLE or (after.hash, after.stamp) != (before.hash, before.stamp):
        return found._replace(file_hash=None)
    return found


def read_remote(source: str, path: UPath) -> Reading:
    """Read a file on S3. An outage is raised, as it would pass for a loss of documents."""
    with io_errors(path), tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        try:
            # s3fs asks for the bytes of the ETag that it saw on opening, which may be newer than the listing.
            file: Any = path.fs.open(path.path, "rb")
            with file:
                (copy := Path(folder, f"copy{kind_of(source)}")).write_bytes(file.read())
        except (FileNotFoundError, PermissionError) as error:
            return Reading([], [], f"it cannot be fetched ({type(error).__name__}).")
        return _read(source, copy, file.details.get("ETag"))


def _read(source: str, path: Path, file_hash: str | None) -> Reading:
    kind, why = kind_of(source), None
    try:
        if not path.stat().st_size:
            raise BadInput("the file is empty.")
        if kind == corpus.SUFFIX:
            found, why = corpus.read_corpus(path)
        else:
            found = [Document(source, _READERS[kind](path).replace("\r\n", "\n"))]
    except BadInput as error:
        return Reading([], [], valid_text(str(error).removeprefix(str(path)).lstrip(":, ")))
    except (ImportError, MemoryError):
        # These are faults of the machine, and must not pass for a lost document.
        raise
    except Exception as error:
        # A library may raise anything at a damaged file.
        what = str(error).replace(str(path), source) or type(error).__name__
        return Reading([], [], valid_text(f"it cannot be read ({what})."))
    found = [document for document in found if not is_blank(document.text)]
    if not found:
        why = why or "it holds no text. Text in pictures and scans is not read."
    return Reading(found, [document_hash(document) for document in found], why, file_hash)


def document_hash(document: Document, earlier: str | None = None) -> str:
    """Return a hash of the title and text. `earlier` is that of the documents before it with its source."""
    return digest(earlier, document.title, document.text)[:16]
