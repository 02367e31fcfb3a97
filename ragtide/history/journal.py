"""The journal: each paid result, appended as it arrives."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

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
    input_tokens: int | None = None
    output_tokens: int | None = None
    notice: str | None = None
    expected_tokens: tuple[int, int] = (0, 0)
    restored: bool = False
    """It was taken from a journal or an earlier run, and not made just now."""

    @property
    def status(self) -> str:
        return "ok" if self.error is None else "failed"

    def as_reply(self) -> Reply:
        return Reply(self.reply or "", self.finish_reason, self.input_tokens, self.output_tokens)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "journal.jsonl"

    def append(self, call: Call) -> None:
        with self._path.open("ab") as file:
            # The newline comes first, so that a line torn by a crash cannot swallow the next one.
            file.write(b"\n" + json.dumps(vars(call)).encode())

    def __iter__(self) -> Iterator[Call]:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield Call(**json.loads(line))
