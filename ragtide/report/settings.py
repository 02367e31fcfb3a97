"""A run's stored settings by dotted key, and those in which two runs differ."""

import json
from collections.abc import Iterator
from typing import Any

from ragtide.records import Row

_INCIDENTAL = ("note", "language", "store", "library")


def flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{key}.") if prefix or key != "rubrics" else ()
        elif value not in (None, [], ""):
            yield prefix + key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differing(old: dict[str, Any], new: dict[str, Any]) -> list[Row]:
    before, after = dict(flat(old)), dict(flat(new))
    return [
        {"key": key, "old": before.get(key), "new": after.get(key)}
        for key in after | before
        if before.get(key) != after.get(key) and key not in _INCIDENTAL
    ]
