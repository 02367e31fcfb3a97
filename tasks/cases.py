"""The earlier stages' files, read as conversations."""

from pathlib import Path
from typing import NamedTuple

from ragtide.history.attempt import read
from ragtide.metrics import cases


class Retrieved(NamedTuple):
    retrievals: Path
    contexts: Path


def conversations(
    items: Path, retrieved: Retrieved, answers: Path | None = None, cited_were_seen: bool = False
) -> list[list[cases.Item]]:
    files = {"items": items, "answers": answers, **retrieved._asdict()}
    return cases.conversations(lambda name: read(files[name]) if files[name] else (), cited_were_seen)
