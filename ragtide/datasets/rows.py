"""The plain dataset row: one turn, with its values checked."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ragtide.language.citations import read_citations
from ragtide.language.declines import plainly_declines
from ragtide.language.reasoning import without_reasoning
from ragtide.passages import as_text, plain_contexts
from ragtide.records import Citation, Context

TRUTH = {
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
    gold_grades: list[float] | None = None
    """These go with `gold_ids`, unless all of those are equally relevant."""
    evidence: list[str] = field(default_factory=list)
    """These are the words that answer the question, quoted from the documents."""
    latency: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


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
    read["gold_ids"], read["gold_grades"] = read.get("gold_ids", ([], None))
    row = DatasetRow(references=read.pop("reference", []), tags=as_tags(tags) if tags else {}, **read)
    if values.get("answerable") in (None, "") and row.references:
        row.answerable = not all(map(plainly_declines, row.references))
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
    if isinstance(value, list):
        return [text for entry in value for text in _texts(_unwrapped(entry))]
    return [text] if (text := as_text(value)) else []


def _unwrapped(entry: object) -> object:
    return entry["text"] if isinstance(entry, dict) and "text" in entry else entry


def _gold(value: object) -> tuple[list[str], list[float] | None]:
    """Read ids, or an object of ids and their grades. An id graded 0 is not relevant."""
    if not isinstance(value, dict):
        return list(dict.fromkeys(entry.strip() for entry in _texts(value))), None
    try:
        grades = {key.strip(): float(grade) for key, grade in value.items() if grade is not None}
    except (ValueError, TypeError):
        raise ValueError('must be ids, or ids with their grades, as in {"a.md": 2, "b.md": 1}.') from None
    grades = {key: grade for key, grade in grades.items() if 0 < grade < math.inf}
    return list(grades), list(grades.values()) if len(set(grades.values())) > 1 else None


def _contexts(value: object) -> list[Context]:
    """Read contexts, also from lists in a list. HotpotQA gives each as a title and its sentences."""
    entries: list[object] = []
    for entry in value if isinstance(value, list) else [value]:
        match entry:
            case [str(title), list(sentences)]:
                entries.append({"source": title, "text": " ".join(map(str.strip, _texts(sentences)))})
            case list():
                entries += entry
            case _:
                entries.append(entry)
    return plain_contexts(entries)


def truth(value: object, blank: bool) -> bool:
    """Read a yes-or-no cell. An empty one means `blank`."""
    if not (word := name(value)):
        return blank
    if word.lower() not in TRUTH:
        raise ValueError(f'must be true or false, not "{word}".')
    return TRUTH[word.lower()]


_READERS: dict[str, Callable[[Any], object]] = {
    "question": _question,
    "id": name,
    "conversation_id": name,
    "reference": _texts,
    "gold_ids": _gold,
    "category": lambda value: name(", ".join(_texts(value)) if isinstance(value, list) else value),
    "answerable": lambda value: truth(value, blank=True),
    "must_pass": lambda value: truth(value, blank=False),
    "answer": lambda value: without_reasoning(as_text(value) or ""),
    "contexts": _contexts,
    **dict.fromkeys(("evidence", "latency", "input_tokens", "output_tokens"), lambda value: value),
}
