"""What a run and a cluster's workers hand each other, through the store that they share."""

import secrets
import shutil
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ragtide.calls.journal import Journal
from ragtide.errors import Stopped
from ragtide.files import PathLike, files_under, io_errors, replace_file
from ragtide.history.attempt import Attempt, attempts, locked
from ragtide.history.store import Store


class WorkerFiles:
    """The files passed between a run and its workers. Journals go in pieces, as S3 cannot append."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._root = attempt.store.root / "work" / attempt.state.seed / "exchange"
        self._received: set[str] = set()
        self._known: set[str] = set()

    def send(self, folder: str, files: Iterable[Path], relative_to: Path) -> None:
        for file in files:
            self._put(f"{folder}/{file.relative_to(relative_to).as_posix()}", file.read_bytes())

    def receive(self, folder: str, into: Path) -> None:
        for name, path in self._files(folder).items():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            with io_errors(path, Stopped), path.open("rb") as source, (into / name).open("wb") as target:
                shutil.copyfileobj(source, target)

    def send_calls(self, worker: int, piece: bytes) -> None:
        self._put(f"calls/{worker}/{time.time_ns():020}{secrets.token_hex(2)}.jsonl", piece)

    def receive_calls(self, worker: int | None = None) -> list[PathLike]:
        """Add one worker's new calls, or all workers', to the journal. Return all their journal files."""
        pieces = self._files("calls" if worker is None else f"calls/{worker}")
        if new := [path for name, path in pieces.items() if name not in self._received]:
            journal, arrived = self._attempt.journal, Journal(self._attempt.folder / "arrived")
            with (
                io_errors(self._root, Stopped),
                ThreadPoolExecutor(16) as threads,
                arrived.path.open("wb") as file,
            ):
                file.writelines(threads.map(lambda piece: piece.read_bytes(), new))
            # A crash between adding calls and removing their files must not count them twice.
            self._known = self._known or {call.id for call in journal}
            for call in (call for call in arrived if call.id not in self._known):
                journal.append(call)
                self._known.add(call.id)
            arrived.path.unlink()
            self._received |= pieces.keys()
        return list(pieces.values())

    def grant_lease(self) -> str:
        """Create a lease and return its id. Workers go on for as long as their lease exists."""
        self._put(f"go/{(lease := secrets.token_hex(8))}", b"")
        return lease

    def holds_lease(self, lease: str) -> bool:
        return lease in self._files("go")

    def stop(self) -> None:
        self._remove(self._files("go").values())

    def collect(self) -> None:
        """Stop the workers, add their calls to the journal, and remove the files that were passed."""
        self.stop()
        self._remove([*self.receive_calls(), *self._files("in").values(), *self._files("out").values()])

    def _files(self, folder: str) -> dict[str, PathLike]:
        found = files_under(self._root / folder)
        return {name: path for name, (path, _) in found.items() if not name.endswith(".draft")}

    def _remove(self, paths: Iterable[PathLike]) -> None:
        with io_errors(self._root, Stopped), ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda path: path.unlink(missing_ok=True), paths))

    def _put(self, name: str, content: bytes) -> None:
        with io_errors(self._root, Stopped):
            if not isinstance(path := self._root / name, Path):
                path.write_bytes(content)
                return
            # As on S3, a reader sees it whole or not at all.
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content)


def recover(store: Store) -> None:
    """Add the calls that workers paid for to the journals of runs that ended before collecting them."""
    for attempt in attempts(store):
        if attempt.state.on_cluster:
            with locked(attempt) as free:
                if free:
                    WorkerFiles(attempt).collect()
