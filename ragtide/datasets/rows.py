"""The plain dataset row: one turn, with its values checked."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ragtide.language.citations import read_citations
from ragtide.language.reasoning import without_reasoning
from ragtide.passages import as_text, plain_contexts
from ragtide.records import Citation, Context

_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "t", "是", "可", "可以", "能"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "f", "否", "不可", "不可以", "不能"), False),
}


@dataclass(slots=True)
class DatasetRow:
    question: str
    id: str | None = None
    conversation_id: str | None = None
    references: list[str] = field(default_factory=list)
    gold_ids: list[str] = field(default_factory=list)
    category: str | None = None
    answerable: bool = True
    must_pass: bool = False
    answer: str | None = None
    contexts: list[Context] | None = None
    citations: list[Citation] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)


def plain_row(values: Mapping[str, Any], tags: Mapping[str, Any]) -> DatasetRow:
    """Build a row from values under their usual names. Raise an ExceptionGroup of all that is wrong."""
    read: dict[str, Any] = {}
    errors = []
    for name, reader in _READERS.items():
        try:
            if (value := values.get(name)) is not None or name == "question":
                read[name] = reader(value)
        except ValueError as error:
            errors.append(ValueError(f'"{name}" {error}'))
    if errors:
        raise ExceptionGroup("bad row", errors)
    row = DatasetRow(references=read.pop("reference", []), tags=as_tags(tags) if tags else {}, **read)
    if row.answer and row.contexts is not None:
        row.citations = read_citations(row.answer, row.contexts)
    return row


def as_tags(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in values.items()
        if value is not None
    }


def name(value: object) -> str | None:
    return (value if type(value) is str else as_text(value) or "").strip() or None


def _question(value: object) -> str:
    question = as_text(value)
    if not question or not question.strip():
        raise ValueError("is missing or empty. Add it, or remove the row.")
    return question


def _texts(value: object) -> list[str]:
    if type(value) is str:
        return [value] if value.strip() else []
    found = map(as_text, value if isinstance(value, list) else [value])
    return [entry for entry in found if entry and entry.strip()]


def truth(value: object, blank: bool) -> bool:
    """Read a yes-or-no cell. An empty one means `blank`."""
    if not (word := name(value)):
        return blank
    if word.lower() not in _TRUTH:
        raise ValueError(f'must be true or false, not "{word}".')
    return _TRUTH[word.lower()]


_READERS: dict[str, Callable[[Any], object]] = {
    "question": _question,
    "id": name,
    "conversation_id": name,
    "reference": _texts,
    "gold_ids": lambda value: list(dict.fromkeys(entry.strip() for entry in _texts(value))),
    "category": name,
    "answerable": lambda value: truth(value, blank=True),
    "must_pass": lambda value: truth(value, blank=False),
    "answer": lambda value: without_reasoning(as_text(value) or ""),
    "contexts": plain_contexts,
}
