"""What a run and a cluster's workers hand each other, through the store that they share."""

import secrets
import shutil
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ragtide.errors import Stopped
from ragtide.files import Place, files_under, reaching
from ragtide.history.attempt import Attempt
from ragtide.history.journal import Journal


class Exchange:
    """Workers send their journals in pieces, as S3 cannot append."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._root = attempt.store.root / "work" / attempt.state.seed / "exchange"

    def send(self, folder: str, files: Iterable[Path], relative_to: Path) -> None:
        for file in files:
            self._put(f"{folder}/{file.relative_to(relative_to).as_posix()}", file.read_bytes())

    def receive(self, folder: str, into: Path) -> None:
        for name, place in self._files(folder).items():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            with reaching(place, Stopped), place.open("rb") as source, (into / name).open("wb") as target:
                shutil.copyfileobj(source, target)

    def send_calls(self, lane: int, piece: bytes) -> None:
        self._put(f"calls/{lane}/{time.time_ns():020}{secrets.token_hex(2)}", piece)

    def receive_calls(self, lane: int | None = None) -> list[Place]:
        """Add one lane's calls, or those of all, to the journal. Returns their files."""
        pieces = list(self._files("calls" if lane is None else f"calls/{lane}").values())
        journal, arrived = self._attempt.journal, Journal(self._attempt.folder / "arrived")
        with (
            reaching(self._root, Stopped),
            ThreadPoolExecutor(16) as threads,
            arrived.path.open("wb") as file,
        ):
            file.writelines(threads.map(lambda piece: piece.read_bytes(), pieces))
        # A crash between adding calls and removing their files must not count them twice.
        known = {call.id for call in journal} if pieces else set()
        for call in arrived:
            if call.id not in known:
                journal.append(call)
        arrived.path.unlink()
        return pieces

    def stop(self) -> None:
        self._put("in/stop/all", b"")

    def is_stopped(self) -> bool:
        return bool(self._files("in/stop"))

    def collect(self) -> None:
        """Take in what the workers paid for, and remove all that was exchanged."""
        for place in [*self.receive_calls(), *self._files("in").values(), *self._files("out").values()]:
            with reaching(place, Stopped):
                place.unlink(missing_ok=True)

    def _files(self, folder: str) -> dict[str, Place]:
        return {name: place for name, (place, _) in files_under(self._root / folder).items()}

    def _put(self, name: str, content: bytes) -> None:
        with reaching(self._root, Stopped):
            if isinstance(place := self._root / name, Path):
                place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(content)
