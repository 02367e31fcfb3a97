"""Which files of a folder may be documents."""

import glob
import os
import unicodedata
from collections import deque
from collections.abc import Collection
from pathlib import Path

from upath import UPath

from ragtide.files import PathLike, files_under, io_errors

File = tuple[str | UPath, str | None]
"""This is a path on disk, or a path on S3 with its ETag. A `Path` for each file would triple the time."""
_HIDDEN = (".", "~$")


class Listing:
    """The files under `root`, or that one file.

    Hidden files, Office's lock files and all that is `without` (files, folders or globs) are no documents.
    """

    def __init__(self, root: PathLike, without: Collection[PathLike]) -> None:
        self.files: dict[str, File] = {}
        """This maps each source to its file."""
        self.skipped: dict[str, str] = {}
        """This says why a file or a subfolder cannot be reached."""
        self._root = root.resolve() if isinstance(root, Path) else root
        named = {found for path in without if type(path) is type(root) for found in _matches(path)}
        self._without = named - {self._root, *self._root.parents}
        if isinstance(self._root, Path) and self._root.is_dir():
            found = self._walk(self._root)
        else:
            found = {
                name: (str(path) if isinstance(path, Path) else path, etag)
                for name, (path, etag) in files_under(root).items()
                if self._is_wanted(name, path)
            }
        for name, file in found.items():
            source = _source(name)
            if source != unicodedata.normalize("NFC", name):
                self.skipped[source] = "the name is not UTF-8. Rename it."
            elif source in self.files:
                self.skipped[source] = "two files have this name, and only one was read. Rename one."
            else:
                self.files[source] = file

    def _is_wanted(self, name: str, real: PathLike) -> bool:
        if any(part.startswith(_HIDDEN) for part in name.split("/")):
            return False
        # A question set among the documents would hand the retriever its own answers.
        return self._without.isdisjoint([real, *real.parents])

    def _walk(self, root: Path) -> dict[str, File]:
        """Return the files, following links. Each folder is read once, under its own name if it has one."""
        found: dict[str, File] = {}
        waiting, seen = deque([(root, root)]), set[Path]()
        names_left_out = {path.name for path in self._without}
        while waiting:
            folder, real_folder = waiting.popleft()
            relative = folder.relative_to(root).as_posix()
            source, prefix = _source(relative), "" if folder == root else f"{relative}/"
            if real_folder in seen or real_folder in root.parents:
                self.skipped[source] = "it links to a folder that is read already, or that holds this one."
                continue
            seen.add(real_folder)
            for entry in self._entries(folder, source):
                if entry.name.startswith(_HIDDEN):
                    continue
                if entry.is_file(follow_symlinks=False) and entry.name not in names_left_out:
                    found[prefix + entry.name] = entry.path, None
                    continue
                path, is_link = Path(entry.path), entry.is_symlink()
                real = Path(os.path.realpath(path)) if is_link else real_folder / entry.name
                if not self._is_wanted(entry.name, real):
                    continue
                # Unlike Path's tests, these answer False where permission is denied.
                if os.path.isdir(path):  # noqa: PTH112
                    (waiting.append if is_link else waiting.appendleft)((path, real))
                elif os.path.isfile(path):  # noqa: PTH113
                    found[prefix + entry.name] = entry.path, None
                else:
                    why = "it is a broken link, or no file that can be opened."
                    self.skipped[_source(prefix + entry.name)] = why
        # The order is by folder, then by name. It decides between passages with equal scores.
        return {name: found[name] for name in sorted(found, key=lambda name: name.replace("/", "\0"))}

    def _entries(self, folder: Path, source: str) -> list[os.DirEntry[str]]:
        try:
            return sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            self.skipped[source] = f"the folder cannot be listed ({error.strerror})."
            return []


def _matches(path: PathLike) -> list[PathLike]:
    """Return the path, and the files that it names if it is a glob."""
    if isinstance(path, Path):
        found = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        return [Path(os.path.realpath(one)) for one in [str(path), *found]]
    with io_errors(path):
        keys = path.fs.glob(path.path) if glob.has_magic(path.path) else []
    return [path, *(path.with_segments(f"s3://{key}") for key in keys)]


def _source(name: str) -> str:
    if name.isascii():
        return name
    # macOS stores names decomposed, and gold ids are typed composed.
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )
