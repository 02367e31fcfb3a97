"""Where a store's files lie: a folder, or an S3 prefix with a copy on this machine."""

import os
import secrets
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from ragtide.errors import Stopped
from ragtide.files import files_under, reaching, read_bytes, write_bytes
from ragtide.records import digest


class Shelf:
    """Files are named `table/file.parquet`, and never change."""

    def __init__(self, local: Path) -> None:
        self.local = local

    def check_writable(self) -> None:
        """The run's own folder is made next, on the same disk, which shows it."""

    def names(self, table: str) -> list[str]:
        return sorted(f"{table}/{path.name}" for path in (self.local / table).glob("*.parquet"))

    def has(self, name: str) -> bool:
        return (self.local / name).exists()

    def fetch(self, names: Sequence[str]) -> list[Path]:
        return [self.local / name for name in names]

    def written_at(self, name: str) -> float:
        return (self.local / name).stat().st_mtime

    def remove(self, name: str) -> None:
        (self.local / name).unlink(missing_ok=True)

    def put(self, name: str, file: Path) -> None:
        with reaching(self.local / name, Stopped):
            (self.local / name).parent.mkdir(parents=True, exist_ok=True)
            _flush(file)
            # Compaction spares a file that no run names yet by its age.
            file.touch()
            shutil.move(file, self.local / name)

    def create(self, name: str, table: pa.Table) -> bool:
        """Write a file whole and only if it is absent, and say whether it was."""
        path = self.local / name
        with reaching(path, Stopped):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = _draft(path)
            try:
                pq.write_table(table, draft)
                _flush(draft)
                path.hardlink_to(draft)
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
        return True


class S3Shelf(Shelf):
    """Queries read the local copy. Only S3's listing says what exists, so a stale copy adds nothing."""

    def __init__(self, remote: UPath) -> None:
        self._remote = remote
        self._listed: dict[str, str | None] = {}
        endpoint = [os.environ.get(name) for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")]
        super().__init__(
            platformdirs.user_cache_path("ragtide") / "s3" / digest(str(remote), endpoint)[:16] / "v1"
        )

    def check_writable(self) -> None:
        write_bytes(self._remote / ".writable", b"")

    def names(self, table: str) -> list[str]:
        found = {f"{table}/{name}": etag for name, (_, etag) in files_under(self._remote / table).items()}
        self._listed |= found
        return sorted(name for name in found if name.endswith(".parquet"))

    def has(self, name: str) -> bool:
        with reaching(self._remote, Stopped):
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
        with reaching(self._remote / name, Stopped):
            self._remote.fs.put_file(str(file), (self._remote / name).path)
        super().put(name, file)

    def create(self, name: str, table: pa.Table) -> bool:
        pq.write_table(table, sink := pa.BufferOutputStream())
        content, path = sink.getvalue().to_pybytes(), self._remote / name
        with reaching(path, Stopped):
            try:
                path.fs.pipe_file(path.path, content, mode="create")
            except FileExistsError:
                # A request that was retried after it had landed finds its own file.
                return bool(path.read_bytes() == content)
        return True

    def written_at(self, name: str) -> float:
        with reaching(self._remote / name):
            return float((self._remote / name).stat().st_mtime)

    def remove(self, name: str) -> None:
        with reaching(self._remote / name):
            self._remote.fs.rm_file((self._remote / name).path)
        super().remove(name)

    def _is_current(self, name: str) -> bool:
        """A store that was emptied and begun again can reuse the name of a run or of a library."""
        tag = (self.local / name).with_suffix(".etag")
        if not name.startswith(("runs/", "dimensions/")):
            return (self.local / name).exists()
        return tag.exists() and tag.read_text() == self._listed.get(name)

    def _download(self, name: str) -> None:
        draft = _draft(self.local / name)
        write_bytes(draft, read_bytes(self._remote / name))
        draft.replace(self.local / name)
        (self.local / name).with_suffix(".etag").write_text(self._listed.get(name) or "")


def _draft(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}.draft")


def _flush(file: Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
