"""The documents of a folder: Markdown, text, HTML, PDF and JSONL."""

import threading
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import inscriptis
import pypdfium2

from ragtide.datasets.jsonl import Problems, read_objects
from ragtide.datasets.rows import name
from ragtide.errors import BadInput
from ragtide.files import PathLike, file_hash, files_under, io_errors, read_bytes
from ragtide.language.encoding import read_text
from ragtide.passages import as_text
from ragtide.records import Document, digest

_PDFIUM = threading.Lock()
"""PDFium crashes when two threads use it at once."""


def _html(path: PathLike) -> str:
    page = inscriptis.get_text(read_text(path))
    return "\n".join(line.strip() for line in page.splitlines())


def _pdf(path: PathLike) -> str:
    try:
        content = read_bytes(path)
        with _PDFIUM, pypdfium2.PdfDocument(content) as pdf:
            return "\n\n".join(page.get_textpage().get_text_bounded() for page in pdf)
    except pypdfium2.PdfiumError as error:
        raise BadInput(f"{path}: {error} Replace the file, or move it out of the folder.") from error


_READERS: dict[str, Callable[[PathLike], str]] = {
    **dict.fromkeys((".md", ".markdown", ".txt"), read_text),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
}
_KINDS = {*_READERS, ".jsonl"}


class Folder:
    """The files under `root`, or that one file. Hidden files and those under `without` are left out."""

    def __init__(self, root: PathLike, without: tuple[PathLike, ...] = ()) -> None:
        self._root = root
        if not (found := files_under(root)):
            raise BadInput(f"{root}: there is no such folder or file, or it is empty. Check retriever.path.")
        # A question set among the documents would hand the retriever its own answers.
        inside = [path for path in without if path != root and type(path) is type(root)]
        self._files = {
            # macOS stores names decomposed, and gold ids are typed composed.
            unicodedata.normalize("NFC", name): (path, etag)
            for name, (path, etag) in found.items()
            if not any(part.startswith(".") for part in name.split("/"))
            and not any(
                other == path or (other in path.parents and root in other.parents) for other in inside
            )
        }

    def version(self) -> str:
        """Return a hash that changes when a document is added, removed, renamed or edited."""
        known = {source: file for source, file in self._files.items() if file[0].suffix.lower() in _KINDS}
        return digest({source: etag or _hash(path) for source, (path, etag) in known.items()})[:12]

    def read(self) -> tuple[list[Document], list[str]]:
        """Return the documents, and the names of the files that gave no text."""
        documents, skipped, errors = [], [], []
        # Threads help because on S3 each file is a request.
        with ThreadPoolExecutor(16) as threads:
            reads = {source: threads.submit(_read, source, path) for source, (path, _) in self._files.items()}
        for source, read in reads.items():
            try:
                found = [document for document in read.result() if document.text.strip()]
            except BadInput as error:
                errors.append(str(error))
                continue
            documents += found
            if not found:
                skipped.append(source)
        if errors:
            raise BadInput("\n".join(errors))
        if not documents:
            raise BadInput(
                f"{self._root}: no document with text was found. "
                f"Point retriever.path at files ending in {', '.join(sorted(_KINDS))}."
            )
        return documents, skipped


def _hash(path: PathLike) -> str:
    with io_errors(path):
        found = Path(str(path)).stat()
    return _hash_once(path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns))


@lru_cache(maxsize=2**18)
def _hash_once(path: PathLike, stamp: tuple[int, ...]) -> str:
    """Hash a file, and again only after it is written: a watched folder is polled every few seconds."""
    return file_hash(path)


def _read(source: str, path: PathLike) -> list[Document]:
    kind = path.suffix.lower()
    if kind == ".jsonl":
        return _read_jsonl(path)
    return [Document(source, _READERS[kind](path).replace("\r\n", "\n"))] if kind in _READERS else []


def _read_jsonl(path: PathLike) -> list[Document]:
    problems = Problems(path)
    documents = []
    for line, record in read_objects(path, problems):
        keys = {key.strip().lower(): value for key, value in record.items()}
        try:
            source, body, title = name(keys.get("id")), as_text(keys.get("text")), name(keys.get("title"))
        except ValueError as error:
            problems.add(line, f'"id", "title" and "text" {error}')
            continue
        if source is None or body is None:
            problems.add(line, 'a document needs "id" and "text". Add the missing one.')
        else:
            documents.append(Document(source, body, title or ""))
    problems.raise_any()
    return documents
