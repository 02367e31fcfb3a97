"""Bedrock's lines: a conversation in `conversationTurns`, or one flat prompt of a model evaluation."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ragtide.datasets.advice import search
from ragtide.datasets.cells import literal
from ragtide.datasets.chat import as_turns
from ragtide.datasets.rows import DatasetRow, as_tags, name, truth
from ragtide.passages import at, bedrock_citations, bedrock_context


def unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """Return the input inside a model evaluation's output record. Any other record stays as it is."""
    if len(record) == 1 and isinstance(logged := record.get("conversation"), dict):
        # This is how Azure's evaluators take a conversation.
        with suppress(ValueError, TypeError, KeyError):
            return {"conversationTurns": as_turns(logged["messages"])}
    if not isinstance(given := record.get("inputRecord"), dict):
        return record
    rest = {key: value for key, value in record.items() if value not in (None, [])}
    return given | {key: rest[key] for key in rest if key not in ("inputRecord", "automatedEvaluationResult")}


def model_response(responses: object) -> object:
    if not isinstance(responses, list):
        return responses
    if len(responses) > 1:
        raise ValueError(f"holds {len(responses)} responses, but a run scores one system. Keep one.")
    if responses and not (isinstance(responses[0], dict) and "response" in responses[0]):
        raise ValueError('must be [{"response": "..."}].')
    return responses[0]["response"] if responses else None


def conversation_rows(line: dict[str, Any], columns: Mapping[str, str] | None = None) -> list[DatasetRow]:
    """Return a row for each of the line's turns. Raise an ExceptionGroup of all that is wrong."""
    extra = {key: value for key, value in line.items() if value is not None}
    turns = extra.pop("conversationTurns", None)
    turns = literal(turns) if isinstance(turns, str) else turns
    for field in ("id", "conversation_id", "category", "must_pass"):
        if columns and field in columns:
            extra[field] = line.get(columns[field]) or search(columns[field], line)
    if not isinstance(turns, list) or not turns:
        raise ValueError('"conversationTurns" must be a list with at least one turn.')
    category = name(extra.pop("category", None))
    own_id = name(extra.pop("id", None))
    conversation_id = name(extra.pop("conversation_id", None)) or own_id
    try:
        must_pass = truth(extra.pop("must_pass", None), blank=False)
    except ValueError as error:
        raise ValueError(f'"must_pass" {error}') from None
    rows, errors = [], []
    for position, turn in enumerate(turns, start=1):
        try:
            row = _row(turn)
        except ValueError as error:
            errors.append(ValueError(f"turn {position}: {error}"))
        else:
            row.category, row.conversation_id, row.must_pass = category, conversation_id, must_pass
            row.id = own_id and (own_id if len(turns) == 1 else f"{own_id}/{position}")
            row.tags |= as_tags(extra)
            rows.append(row)
    if errors:
        raise ExceptionGroup("bad conversation", errors)
    return rows


def _row(turn: object) -> DatasetRow:
    # A job's output keeps each turn's input under inputRecord.
    given = at(turn, dict, "inputRecord") or turn
    question = _joined(at(given, dict, "prompt"))
    if not question.strip():
        raise ValueError('the question is missing. Put it in "prompt": {"content": [{"text": ...}]}.')
    row = DatasetRow(question, answer=at(turn, str, "output", "text"))
    responses, expected = (_messages(given, key) for key in ("referenceResponses", "referenceContexts"))
    # Alone, referenceContexts is the reference, as in older retrieve-only files; else it is passages.
    row.references = responses or (["\n".join(expected)] if expected else [])
    if expected:
        row.tags = as_tags({"reference_contexts": expected})
    for key in ("retrievedPassages", "retrievedResults"):
        if at(turn, dict, "output", key) is not None:
            row.contexts = [
                bedrock_context(r) for r in at(turn, list, "output", key, "retrievalResults") or []
            ]
    row.citations = bedrock_citations(at(turn, list, "output", "citations") or [], row.contexts or [])
    return row


def _messages(turn: object, key: str) -> list[str]:
    return [joined for joined in map(_joined, at(turn, list, key) or []) if joined.strip()]


def _joined(message: object) -> str:
    return "\n".join(at(block, str, "text") or "" for block in at(message or {}, list, "content") or [])
