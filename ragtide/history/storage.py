"""Where a store's files lie: a folder, or an S3 prefix with a copy on this machine."""

import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from ragtide.errors import Stopped
from ragtide.files import draft_of, files_under, io_errors, read_bytes, replace_file
from ragtide.history.conditional_writes import check_conditional_writes, create_object
from ragtide.history.damage import THOROUGH, TRUSTING, care, fault
from ragtide.history.privacy import make_private
from ragtide.progress import notice
from ragtide.records import digest

_OWN_NAME = re.compile(
    r"(baselines/(first-)?[0-9a-f]{16}|labels/[0-9a-f]{24}|packs/\d{20}[0-9a-f]{4}\.[a-z]+|dimensions/\d{8}"
    r"|deleting/[0-9a-f]{16}|(runs|calibrations)/[0-9a-f]{12}|(?!runs/)[a-z]+/[0-9a-f]{12}\.[0-9a-f]{8})\.parquet"
)
"""Any other file, such as a macOS `._` file or a conflicted copy, is not ragtide's and is ignored."""


class Storage:
    """A store's files in a local folder. They are named `table/file.parquet`, and never change."""

    def __init__(self, local: Path) -> None:
        self.local = local
        self._sound: set[str] = set()
        self._faulty: set[str] = set()
        """These are always read through, or damage in the middle of one would be met by every query."""
        self._reported: set[str] = set()

    def check_writable(self) -> None:
        """Do nothing on a local disk, where making the run's own folder is the check."""

    def names(self, table: str) -> list[str]:
        try:
            found = [f"{table}/{name}" for name in os.listdir(self.local / table)]  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(filter(_OWN_NAME.fullmatch, found))

    def all_names(self) -> list[str]:
        """Return the name of every file, including half-written ones and those that are not ragtide's."""
        return list(files_under(self.local))

    def has(self, name: str) -> bool:
        return (self.local / name).exists()

    def fetch(self, names: Sequence[str]) -> list[Path]:
        return [self.local / name for name in names]

    def faults(self, names: Sequence[str]) -> dict[str, str]:
        """Return what is wrong with each of these files that is missing or damaged."""
        unknown = [name for name in names if name not in self._sound or care.get() != TRUSTING]
        found = self._check(unknown) if unknown else {}
        self._sound = self._sound.union(unknown).difference(found) if unknown else self._sound
        return found

    def sound(self, names: Sequence[str]) -> list[str]:
        """Return the files that can be read, and report the others."""
        found = self.faults(names)
        for name, what in found.items():
            self.report(f"The store's file v1/{name} {what}, and is left out.")
        return [name for name in names if name not in found]

    def report(self, damage: str) -> None:
        if damage not in self._reported:
            self._reported.add(damage)
            notice(damage)

    def written_at(self, name: str) -> float:
        return (self.local / name).stat().st_mtime

    def remove(self, name: str) -> None:
        (self.local / name).unlink(missing_ok=True)

    def put(self, name: str, file: Path) -> None:
        with io_errors(self.local / name, Stopped):
            self._make_folder(name)
            _flush(file)
            # Compaction spares a file that no run names yet only while the file is recent.
            file.touch()
            shutil.move(file, self.local / name)

    def create(self, name: str, table: pa.Table) -> bool:
        """Write a file atomically unless it exists, and return whether it was written."""
        path = self.local / name
        with io_errors(path, Stopped):
            self._make_folder(name)
            draft = draft_of(path)
            try:
                pq.write_table(table, draft)
                _flush(draft)
                path.hardlink_to(draft)
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
        return True

    def _check(self, names: Sequence[str]) -> dict[str, str]:
        thorough = set(names) if care.get() == THOROUGH else self._faulty
        found = {name: what for name in names if (what := fault(f"{self.local}/{name}", name in thorough))}
        self._faulty = self._faulty.difference(names).union(found)
        return found

    def _make_folder(self, name: str) -> None:
        make_private(self.local)
        (self.local / name).parent.mkdir(exist_ok=True)


class S3Storage(Storage):
    """A store's files on S3.

    Queries read a local copy. Only S3's listing says what exists, so a stale copy adds nothing.
    """

    def __init__(self, remote: UPath) -> None:
        self._remote = remote
        self._listed: dict[str, str | None] = {}
        endpoint = [os.environ.get(name) for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")]
        super().__init__(
            platformdirs.user_cache_path("ragtide") / "s3" / digest(str(remote), endpoint)[:16] / "v1"
        )

    def check_writable(self) -> None:
        with io_errors(self._remote):
            check_conditional_writes(self._remote / ".writable")

    def names(self, table: str) -> list[str]:
        copied = super().names(table)
        found = {f"{table}/{name}": etag for name, (_, etag) in files_under(self._remote / table).items()}
        self._listed |= found
        if table in ("runs", "packs") and not found.keys() >= set(copied):
            self.drop_stale_copies()
        return sorted(filter(_OWN_NAME.fullmatch, found))

    def all_names(self) -> list[str]:
        return list(files_under(self._remote))

    def drop_stale_copies(self) -> None:
        """Remove this machine's copies of what has been deleted, perhaps from another machine."""
        copied, present = super().all_names(), {Path(name).with_suffix("") for name in self.all_names()}
        for name in copied:
            if Path(name).with_suffix("") not in present and name != ".gitignore":
                super().remove(name)
        shutil.rmtree(self.local.with_name("work") / "reports", ignore_errors=True)

    def has(self, name: str) -> bool:
        with io_errors(self._remote, Stopped):
            try:
                # exists() would take a refused request for a missing file.
                (self._remote / name).stat()
            except FileNotFoundError:
                return False
        return True

    def fetch(self, names: Sequence[str]) -> list[Path]:
        stale = [name for name in names if not self._is_current(name)]
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(self._download, stale))
        return super().fetch(names)

    def put(self, name: str, file: Path) -> None:
        with io_errors(self._remote / name, Stopped):
            self._remote.fs.put_file(str(file), (self._remote / name).path)
        super().put(name, file)

    def create(self, name: str, table: pa.Table) -> bool:
        pq.write_table(table, sink := pa.BufferOutputStream())
        content, path = sink.getvalue().to_pybytes(), self._remote / name
        with io_errors(path, Stopped):
            # A request that was retried after it had landed finds its own file.
            return create_object(path, content) or path.read_bytes() == content

    def written_at(self, name: str) -> float:
        with io_errors(self._remote / name):
            return float((self._remote / name).stat().st_mtime)

    def remove(self, name: str) -> None:
        with io_errors(self._remote / name), suppress(FileNotFoundError):
            self._remote.fs.rm_file((self._remote / name).path)
        super().remove(name)

    def _check(self, names: Sequence[str]) -> dict[str, str]:
        """Return the files' faults. Only files already copied here are read, to avoid downloads."""
        unlisted = [name for name in names if name not in self._listed or care.get() != TRUSTING]
        if len(unlisted) > 32:
            present = set(self.all_names())
        else:
            with ThreadPoolExecutor(16) as threads:
                present = {
                    name
                    for name, there in zip(unlisted, threads.map(self.has, unlisted), strict=True)
                    if there
                }
        missing = {name: "is missing" for name in unlisted if name not in present}
        copied = [name for name in names if name not in missing and (self.local / name).exists()]
        if care.get() == THOROUGH:
            self.fetch(copied)
        # It may be only the copy that is damaged.
        doubtful = list(super()._check(copied))
        for name in doubtful:
            self._download(name)
        return missing | super()._check(doubtful)

    def _is_current(self, name: str) -> bool:
        """Return whether the local copy is up to date.

        A store that was emptied and begun again can reuse the name of a run or of a library.
        """
        tag = (self.local / name).with_suffix(".etag")
        if not (self.local / name).exists():
            return False
        return not name.startswith(("runs/", "dimensions/")) or (
            tag.exists() and tag.read_text() == self._listed.get(name)
        )

    def _download(self, name: str) -> None:
        content = read_bytes(self._remote / name)
        with io_errors(self.local / name):
            self._make_folder(name)
            replace_file(self.local / name, content)
        (self.local / name).with_suffix(".etag").write_text(self._listed.get(name) or "")


def _flush(file: Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
