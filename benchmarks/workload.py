"""Seeded items of natural text: a 120-word answer, a 60-word reference and five 200-word passages."""

import json
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from pydoc_data.topics import topics as manual
from typing import Any

METRICS = ["faithfulness", "correctness", "context_relevance", "context_coverage", "helpfulness"]
CONCURRENCY = 64

_PARAGRAPHS = (" ".join(text.split()) for topic in sorted(manual) for text in manual[topic].split("\n\n"))
# Prose ends a sentence, which headings, tables, grammar and most code do not.
_SENTENCES = [
    sentence.split()
    for paragraph in dict.fromkeys(_PARAGRAPHS)
    if paragraph.endswith(".")
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", paragraph)
]


def text(rng: random.Random, words: int) -> str:
    """Sentences drawn from Python's own manual, the last one cut to make this many words."""
    chosen: list[str] = []
    while len(chosen) < words:
        chosen += rng.choice(_SENTENCES)
    return " ".join(chosen[:words]).rstrip(".,:;") + "."


def items(count: int, passage: int = 200) -> Iterator[dict[str, Any]]:
    return _rows(count, seed=1, topics=12, answer=120, reference=60, passages=[passage] * 5)


def short_items(count: int) -> Iterator[dict[str, Any]]:
    """About 590 bytes each."""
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
