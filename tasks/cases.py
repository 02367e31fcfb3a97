"""The earlier stages' tables, joined into what a generator or a metric reads of each item."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ragtide.history.attempt import read
from ragtide.language.citations import has_brackets, without_marks
from ragtide.metrics.metric import Need
from ragtide.records import Case, Citation, Context, Turn


class Retrieved(NamedTuple):
    retrievals: Path
    contexts: Path


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    case: Case
    failures: dict[Need, str]
    """Why an input that the run should have made is missing."""


def conversations(items: Path, retrieved: Retrieved, answers: Path | None = None) -> list[list[Item]]:
    """Each conversation's items, in order."""
    retrievals = {row["item_id"]: row for row in read(retrieved.retrievals)}
    contexts: dict[str, list[Context]] = {item_id: [] for item_id in retrievals}
    for row in read(retrieved.contexts):
        contexts[row["item_id"]].append(Context(row["text"], row["source"], row["score"]))
    answered = {row["item_id"]: row for row in read(answers)} if answers else {}
    found: dict[str, list[Item]] = {}
    for row in read(items):
        item_id, earlier = row["item_id"], found.setdefault(row["conversation_id"], [])
        case = Case(
            question=row["question"],
            references=tuple(row["reference"]),
            gold_ids=tuple(row["gold_ids"]),
            answerable=row["answerable"],
            contexts=tuple(contexts[item_id]) if item_id in contexts else None,
            history=tuple(Turn(item.case.question, item.case.answer) for item in earlier),
        )
        failures: dict[Need, str] = {}
        if error := retrievals.get(item_id, {}).get("error"):
            failures["contexts"] = f"Retrieval failed: {error}"
        if answer := answered.get(item_id):
            case = _with_answer(case, answer)
            if answer["error"]:
                failures["answer"] = f"Generation failed: {answer['error']}"
        earlier.append(Item(item_id, case, failures))
    return list(found.values())


def _with_answer(case: Case, answer: dict[str, Any]) -> Case:
    citations = tuple(Citation(**citation) for citation in answer["citations"] or ())
    text = output = answer["text"] or ""
    # Brackets in a reference are part of what is expected, so the answer keeps its own.
    if case.contexts is not None and not any(map(has_brackets, case.references)):
        text = without_marks(output, len(case.contexts))
    return replace(case, answer=text, output=output, citations=citations)
