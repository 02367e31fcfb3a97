"""The journal: each paid result, appended as it arrives."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self

from ragtide.records import Reply


@dataclass(frozen=True)
class Call:
    """One request and what came of it."""

    run_id: str
    stage: str
    model: str
    key: str
    item_id: str | None = None
    metric: str | None = None
    reply: str | None = None
    error: str | None = None
    finish_reason: str | None = None
    latency: float | None = None
    first_token: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    notice: str | None = None
    expected_tokens: tuple[int, int] = (0, 0)
    id: str = ""
    cost: float | None = None
    """The cost uses the suite's prices at the time of the call."""
    restored: bool = False
    """The call was taken from a journal or an earlier run, not made just now."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    batch: bool = False
    """The call went through a batch API, at the batch price."""

    @property
    def status(self) -> str:
        return "ok" if self.error is None else "failed"

    def with_reply(self, reply: Reply, latency: float | None) -> "Call":
        said = {name: getattr(reply, name) for name in Reply.__slots__ if name != "text"}
        return replace(self, reply=reply.text, latency=latency, **said)

    def as_reply(self) -> Reply:
        return Reply(self.reply or "", self.finish_reason, self.input_tokens, self.output_tokens)


class Journal:
    """A file of calls. Only their offsets are kept in memory, as a large run's replies would not fit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.appended: Counter[tuple[str, str]] = Counter()
        """This counts, by stage and status, the calls made since the journal was opened."""
        self._held: BinaryIO | None = None

    @contextmanager
    def held_open(self) -> Iterator[Self]:
        """Keep another run's journal readable, though that run may end and remove it."""
        with ExitStack() as stack:
            with suppress(OSError):
                self._held = stack.enter_context(self.path.open("rb"))
            yield self

    def append(self, call: Call) -> None:
        places = self._places
        with self.path.open("ab") as file:
            place = file.tell() + 1
            # The newline comes first, so that a line torn by a crash cannot swallow the next one.
            file.write(b"\n" + json.dumps(vars(call)).encode())
        _index(places, call, place)
        self.appended[call.stage, call.status] += not call.restored

    def find(self, stage: str, key: str) -> Call | None:
        """Return the latest call with this key that gave a result, or else the latest that failed."""
        if (place := self._places[stage].get(key)) is None:
            return None
        with self._reading() as file:
            file.seek(abs(place))
            return Call(**json.loads(file.readline()))

    def paid_by(self, run_id: str) -> Iterator[Call]:
        """Yield the calls that this run paid for, in order."""
        return (call for call in self if call.run_id == run_id and not call.restored)

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def bytes_since(self, size: int) -> bytes:
        with self.path.open("ab+") as file:
            file.seek(size)
            return file.read()

    def __iter__(self) -> Iterator[Call]:
        return (call for call, _ in self._entries())

    @cached_property
    def _places(self) -> dict[str, dict[str, int]]:
        """Return each call's offset in the file, by stage and key. A failed call's offset is negative."""
        places: dict[str, dict[str, int]] = defaultdict(dict)
        for call, place in self._entries():
            _index(places, call, place)
        return places

    def _reading(self) -> AbstractContextManager[BinaryIO]:
        return nullcontext(self._held) if self._held else self.path.open("rb")

    def _entries(self) -> Iterator[tuple[Call, int]]:
        place = 0
        with suppress(FileNotFoundError), self._reading() as file:
            file.seek(0)
            for line in file:
                with suppress(ValueError, TypeError):
                    yield Call(**json.loads(line)), place
                place += len(line)


def _index(places: dict[str, dict[str, int]], call: Call, place: int) -> None:
    own = places[call.stage]
    if call.error is None or own.get(call.key, 0) <= 0:
        own[call.key] = place if call.error is None else -place
