"""A run's tables, joined into what a generator, a metric or a person reads of each item."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ragtide.language.citations import has_brackets, without_marks
from ragtide.metrics.base import Need
from ragtide.records import Case, Citation, Context, Row, Turn, digest, is_blank


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    conversation_id: str
    case: Case
    failures: dict[Need, str]
    """Says why each input that the run should have made is missing."""
    instructions: str | None
    """This is the dataset's system message."""


def conversations(items: Iterable[Row], cited_were_seen: bool = False) -> list[list[Item]]:
    """Group a run's joined items by conversation.

    `cited_were_seen` says that the generator retrieved by itself.
    """
    found: dict[str, list[Item]] = {}
    for row in items:
        earlier = found.setdefault(row["conversation_id"], [])
        instructions, given = given_history(row)
        has_contexts = row["retrieved"] or row["retrieval_error"] is not None
        case = Case(
            question=row["question"],
            references=tuple(row["reference"]),
            gold_ids=tuple(row["gold_ids"]),
            gold_grades=tuple(row["gold_grades"] or ()),
            evidence=tuple(row["evidence"] or ()),
            is_stale=row["state"] == "changed",
            sources=tuple(row["sources"]),
            answerable=row["answerable"],
            contexts=tuple(Context(**context) for context in row["contexts"]) if has_contexts else None,
            history=given or _so_far(earlier),
            reference_contexts=tuple(
                text for text in _listed(row, "reference_contexts") if isinstance(text, str)
            ),
            tags=row["tags"] | ({"category": row["category"]} if row["category"] else {}),
        )
        failures: dict[Need, str] = {}
        if error := row["retrieval_error"]:
            failures["contexts"] = f"Retrieval failed: {error}"
        if answer := row["answer"]:
            case = _with_answer(case, answer)
            if cited_were_seen:
                cited = dict.fromkeys(
                    c.text for c in case.citations if c.rank is None and not is_blank(c.text)
                )
                case = replace(case, also_seen=tuple(cited))
            if answer["error"]:
                failures["answer"] = f"Generation failed: {answer['error']}"
        earlier.append(Item(row["item_id"], row["conversation_id"], case, failures, instructions))
    return list(found.values())


def _so_far(earlier: list[Item]) -> tuple[Turn, ...]:
    """Return a conversation's turns, beginning with any that the dataset gives as its first row's history."""
    before = earlier[0].case.history if earlier else ()
    return (*before, *(Turn(item.case.question, item.case.answer) for item in earlier))


def answer_hash(item: Item) -> str:
    """Hash an answer and all its inputs, except the retriever's own scores, which can jitter."""
    case = item.case
    return digest(
        [item.id, item.instructions, case.question, case.output, case.references, case.answerable],
        [(turn.question, turn.answer) for turn in case.history],
        case.passages,
        [(citation.claim, citation.text) for citation in case.citations],
        case.reference_contexts,
    )


def given_history(item: dict[str, Any]) -> tuple[str | None, tuple[Turn, ...]]:
    """Return the system message and the earlier turns of a ChatML row."""
    instructions = None
    turns: list[Turn] = []
    for message in _listed(item, "history"):
        role, text = (
            (message.get(key) for key in ("role", "content")) if isinstance(message, dict) else (None, None)
        )
        if role == "system":
            instructions = str(text)
        elif role == "user":
            turns.append(Turn(str(text), None))
        elif role == "assistant" and turns:
            turns[-1] = Turn(turns[-1].question, str(text))
    return instructions, tuple(turns)


def _listed(item: dict[str, Any], tag: str) -> list[Any]:
    try:
        found = json.loads(item["tags"][tag]) if tag in item["tags"] else []
    except ValueError:
        return []
    return found if isinstance(found, list) else []


def _with_answer(case: Case, answer: dict[str, Any]) -> Case:
    citations = tuple(Citation(**citation) for citation in answer["citations"] or ())
    text = output = answer["text"] or ""
    # Brackets in a reference are part of what is expected, so the answer keeps its own.
    if case.contexts is not None and not any(map(has_brackets, case.references)):
        text = without_marks(output, case.contexts)
    return replace(
        case, answer=text, output=output, citations=citations, blocked=answer["status"] == "blocked"
    )
