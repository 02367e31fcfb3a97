"""What earlier runs worked out from a folder's documents, in a cache that can be deleted at any time."""

import hashlib
import shutil
import sys
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

import ragtide
from ragtide.files import PathLike
from ragtide.records import digest

FOLDERS, INDEXES = 8, 8
"""So many folders are kept, each with its text and so many indexes. docs/documents.md states the same."""


class FolderCache:
    """One folder's entries, under a store's `work` folder. Without that, nothing is found or kept.

    An entry is a zip file of named parts, so a checksum guards each. It is replaced whole, and counts as
    absent if it is damaged or other code wrote it. A failure to write costs only time, and is not raised.
    """

    def __init__(self, root: PathLike, work: Path | None = None, read_only: bool = False) -> None:
        self._folder = work / "documents" / digest(str(root))[:16] if work else None
        self._writable = None if read_only else self._folder

    def load(self, name: str, *parts: str) -> dict[str, bytes]:
        """Return these parts of an entry, or nothing."""
        # zipfile raises errors of many kinds at a damaged file.
        with suppress(Exception):
            if self._folder:
                with zipfile.ZipFile(self._folder / f"{name}.zip") as entry:
                    if entry.comment == code_version():
                        return {part: entry.read(part) for part in parts}
        return {}

    def save(self, name: str, parts: Mapping[str, bytes]) -> None:
        if not self._writable:
            return
        path, draft = self._writable / f"{name}.zip", self._writable / "draft"
        try:
            # `work` itself is never made here, because the store makes it private.
            for folder in (self._writable.parent, self._writable):
                folder.mkdir(exist_ok=True)
            with FileLock(self._writable / "lock"):
                with zipfile.ZipFile(draft, "w") as entry:
                    entry.comment = code_version()
                    for part, content in parts.items():
                        entry.writestr(part, content)
                draft.replace(path)
        except OSError:
            # The old entry may hold the text of a deleted document.
            self.remove(name)

    def indexes(self) -> list[str]:
        """Return the names of the indexes that may be changed, from the least recently used on."""
        with suppress(OSError):
            if self._writable:
                return [path.stem for path in _by_age(list(self._writable.glob("index-*.zip")))]
        return []

    def mark_used(self, name: str) -> None:
        """Mark an entry as the latest used. Remove the oldest beyond the limits, and a crash's draft."""
        with suppress(OSError):
            if self._writable and self._writable.is_dir():
                with FileLock(self._writable / "lock"):
                    (self._writable / "draft").unlink(missing_ok=True)
                    if (path := self._writable / f"{name}.zip").exists():
                        path.touch()
                self._writable.touch()
                for old in self.indexes()[:-INDEXES]:
                    self.remove(old)
                for folder in _by_age(list(self._writable.parent.glob("[0-9a-f]" * 16)))[:-FOLDERS]:
                    shutil.rmtree(folder, ignore_errors=True)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            if self._writable:
                (self._writable / f"{name}.zip").unlink()

    def clear(self) -> None:
        if self._writable:
            shutil.rmtree(self._writable, ignore_errors=True)


def _by_age(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: path.stat().st_mtime_ns)


@cache
def code_version() -> bytes:
    """Return a hash of ragtide's source and of the versions of Python and of every installed library.

    A list of only those that read, cut or stem a text would one day miss one.
    """
    libraries = sorted({found.name for folder in sys.path for found in Path(folder).glob("*.dist-info")})
    hashed = hashlib.sha256(digest(sys.version, libraries).encode())
    for path in sorted(Path(ragtide.__file__).parent.rglob("[!.]*.py")):
        hashed.update(path.read_bytes())
    return hashed.hexdigest().encode()
