"""The plain dataset row: one turn, with its values checked."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ragtide.language.citations import read_citations
from ragtide.records import Citation, Context

_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "是"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "否"), False),
}
_TEXT_KEYS = ("text", "content", "page_content")
_SOURCE_KEYS = ("source", "doc_id", "id")


@dataclass(slots=True)
class Row:
    question: str
    id: str | None = None
    conversation_id: str | None = None
    references: list[str] = field(default_factory=list)
    gold_ids: list[str] = field(default_factory=list)
    category: str | None = None
    answerable: bool = True
    answer: str | None = None
    contexts: list[Context] | None = None
    citations: list[Citation] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)


def plain_row(values: Mapping[str, Any], tags: Mapping[str, Any]) -> Row:
    """Build a row from values under their usual names. Raises an ExceptionGroup of all that is wrong."""
    read: dict[str, Any] = {}
    errors = []
    for name, reader in _READERS.items():
        try:
            read[name] = reader(values.get(name))
        except ValueError as error:
            errors.append(ValueError(f'"{name}" {error}'))
    if errors:
        raise ExceptionGroup("bad row", errors)
    row = Row(references=read.pop("reference"), tags=as_tags(tags), **read)
    if row.answer and row.contexts is not None:
        row.citations = read_citations(row.answer, row.contexts)
    return row


def as_tags(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in values.items()
        if value is not None
    }


def text(value: object) -> str | None:
    if isinstance(value, bool):
        return json.dumps(value)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"must be text, not {'a list' if isinstance(value, list) else 'an object'}.")
    return value


def name(value: object) -> str | None:
    return (text(value) or "").strip() or None


def _question(value: object) -> str:
    question = text(value)
    if not question or not question.strip():
        raise ValueError("is missing or empty. Add it, or remove the line.")
    return question


def _texts(value: object) -> list[str]:
    found = (text(entry) for entry in (value if isinstance(value, list) else [value]))
    return [entry for entry in found if entry and entry.strip()]


def _answerable(value: object) -> bool:
    word = name(value) or "true"
    if word.lower() not in _TRUTH:
        raise ValueError(f'must be true or false, not "{word}".')
    return _TRUTH[word.lower()]


def _contexts(value: object) -> list[Context] | None:
    if value is None:
        return None
    found = (_context(entry) for entry in (value if isinstance(value, list) else [value]))
    return [context for context in found if context.text.strip() or context.source]


def _context(entry: object) -> Context:
    if not isinstance(entry, dict):
        return Context(text(entry) or "")
    keys = {key.lower(): value for key, value in entry.items()}
    body = next((keys[key] for key in _TEXT_KEYS if key in keys), None)
    # Beside a source in its metadata, a passage's id is that of the chunk.
    keys = (keys["metadata"] if isinstance(keys.get("metadata"), dict) else {}) | keys
    source = next((keys[key] for key in _SOURCE_KEYS if keys.get(key) is not None), None)
    if body is None:
        raise ValueError('must hold texts, or objects with "text" and, for ranking metrics, "source".')
    return Context(text(body) or "", name(source), number(keys.get("score")))


def number(value: Any) -> float | None:
    try:
        return float(value) if value is not None and math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        raise ValueError(f'has a score of "{value}", which is not a number.') from None


_READERS = {
    "question": _question,
    "id": name,
    "conversation_id": name,
    "reference": _texts,
    "gold_ids": lambda value: list(dict.fromkeys(entry.strip() for entry in _texts(value))),
    "category": name,
    "answerable": _answerable,
    "answer": text,
    "contexts": _contexts,
}
