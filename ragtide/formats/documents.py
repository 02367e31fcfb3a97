"""The documents of a folder: Markdown, text, HTML, PDF and JSONL."""

import hashlib
import unicodedata
from collections.abc import Callable
from pathlib import Path

import inscriptis
import pypdfium2

from ragtide.errors import BadInput
from ragtide.formats.jsonl import Problems, read_objects
from ragtide.formats.rows import name, text
from ragtide.language.encoding import read_text
from ragtide.records import Document, digest


def _html(path: Path) -> str:
    page = inscriptis.get_text(read_text(path))
    return "\n".join(line.strip() for line in page.splitlines())


def _pdf(path: Path) -> str:
    try:
        with pypdfium2.PdfDocument(path) as pdf:
            return "\n\n".join(page.get_textpage().get_text_bounded() for page in pdf)
    except pypdfium2.PdfiumError as error:
        raise BadInput(f"{path}: {error} Replace the file, or move it out of the folder.") from error


_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys((".md", ".markdown", ".txt"), read_text),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
}
_KINDS = {*_READERS, ".jsonl"}


class Folder:
    """The files under `root`, or that one file. Hidden files and those under `without` are left out."""

    def __init__(self, root: Path, without: tuple[Path, ...] = ()) -> None:
        if not root.exists():
            raise BadInput(f"{root}: there is no such folder or file. Check retriever.path.")
        self._root = root
        base = root if root.is_dir() else root.parent
        # A question set among the documents would hand the retriever its own answers.
        inside = [path for path in without if path != base and path.is_relative_to(base)]
        self._files = {
            # macOS stores names decomposed, and gold ids are typed composed.
            unicodedata.normalize("NFC", path.relative_to(base).as_posix()): path
            for path in (sorted(root.rglob("*")) if root.is_dir() else [root])
            if path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(base).parts)
            and not any(map(path.is_relative_to, inside))
        }

    def version(self) -> str:
        """Changes when a document is added, removed, renamed or edited."""
        known = {source: path for source, path in self._files.items() if path.suffix.lower() in _KINDS}
        return digest({source: file_hash(path) for source, path in known.items()})[:12]

    def read(self) -> tuple[list[Document], list[str]]:
        """The documents, and the names of the files that gave no text."""
        documents, skipped, errors = [], [], []
        for source, path in self._files.items():
            try:
                found = [document for document in _read(source, path) if document.text.strip()]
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


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Check the path.") from error


def _read(source: str, path: Path) -> list[Document]:
    kind = path.suffix.lower()
    if kind == ".jsonl":
        return _read_jsonl(path)
    return [Document(source, _READERS[kind](path).replace("\r\n", "\n"))] if kind in _READERS else []


def _read_jsonl(path: Path) -> list[Document]:
    problems = Problems(path)
    documents = []
    for line, record in read_objects(path, problems):
        keys = {key.strip().lower(): value for key, value in record.items()}
        try:
            source, body, title = name(keys.get("id")), text(keys.get("text")), name(keys.get("title"))
        except ValueError as error:
            problems.add(line, f'"id", "title" and "text" {error}')
            continue
        if source is None or body is None:
            problems.add(line, 'a document needs "id" and "text". Add the missing one.')
        else:
            documents.append(Document(source, body, title or ""))
    problems.raise_any()
    return documents
