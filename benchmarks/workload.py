"""Seeded items: a 120-word answer, a 60-word reference and five 200-word passages."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

METRICS = ["faithfulness", "correctness", "context_relevance", "context_coverage", "helpfulness"]
CONCURRENCY = 64

_SEEDED = random.Random(0)
# Words as long as English ones, with which the bare loop sends 26,000 characters an item.
_WORDS = [
    "".join(_SEEDED.choices("aeioubcdfghlmnprst", k=_SEEDED.choice([2, 3, 4, 5, 6, 8]))) for _ in range(5000)
]


def text(rng: random.Random, words: int) -> str:
    chosen = rng.choices(_WORDS, k=words)
    return " ".join(" ".join(chosen[start : start + 20]).capitalize() + "." for start in range(0, words, 20))


def items(count: int, passage: int = 200) -> Iterator[dict[str, Any]]:
    return _rows(count, seed=1, topics=12, answer=120, reference=60, passages=[passage] * 5)


def short_items(count: int) -> Iterator[dict[str, Any]]:
    """About 540 bytes each."""
    return _rows(count, seed=2, topics=40, answer=20, reference=10, passages=[35])


def _rows(
    count: int, *, seed: int, topics: int, answer: int, reference: int, passages: list[int]
) -> Iterator[dict[str, Any]]:
    """Lengths are in words."""
    rng = random.Random(seed)
    for number in range(count):
        yield {
            "id": f"q{number}",
            "question": text(rng, 12)[:-1] + "?",
            "category": f"topic {number % topics}",
            "answer": text(rng, answer),
            "reference": text(rng, reference),
            "contexts": [text(rng, words) for words in passages],
        }


def write(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path
