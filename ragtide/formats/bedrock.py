"""Bedrock's `conversationTurns` lines: one conversation each, with or without the system's output."""

from typing import Any

from ragtide.formats.rows import Row, as_tags, name, number, text
from ragtide.records import Citation, Context


def conversation_rows(line: dict[str, Any]) -> list[Row]:
    """The line's turns. Raises an ExceptionGroup of all that is wrong."""
    extra = dict(line)
    turns = extra.pop("conversationTurns")
    if not isinstance(turns, list) or not turns:
        raise ValueError('"conversationTurns" must be a list with at least one turn.')
    category = name(extra.pop("category", None))
    own_id = name(extra.pop("id", None))
    conversation_id = name(extra.pop("conversation_id", None)) or own_id
    rows, errors = [], []
    for position, turn in enumerate(turns, start=1):
        try:
            row = _row(turn)
        except ValueError as error:
            errors.append(ValueError(f"turn {position}: {error}"))
        else:
            row.category, row.conversation_id = category, conversation_id
            row.id = own_id and (own_id if len(turns) == 1 else f"{own_id}/{position}")
            row.tags |= as_tags(extra)
            rows.append(row)
    if errors:
        raise ExceptionGroup("bad conversation", errors)
    return rows


def _row(turn: object) -> Row:
    question = _joined(_at(turn, dict, "prompt"))
    if not question.strip():
        raise ValueError('the question is missing. Put it in "prompt": {"content": [{"text": ...}]}.')
    row = Row(question, answer=_at(turn, str, "output", "text"))
    responses, expected = (_messages(turn, key) for key in ("referenceResponses", "referenceContexts"))
    # Alone, referenceContexts is the reference, as in older retrieve-only files; else it is passages.
    row.references = responses or (["\n".join(expected)] if expected else [])
    if responses and expected:
        row.tags = as_tags({"reference_contexts": expected})
    for key in ("retrievedPassages", "retrievedResults"):
        if _at(turn, dict, "output", key) is not None:
            row.contexts = [_context(r) for r in _at(turn, list, "output", key, "retrievalResults") or []]
    ranks = {context.text: rank for rank, context in reversed(list(enumerate(row.contexts or [], start=1)))}
    for citation in _at(turn, list, "output", "citations") or []:
        claim = _at(citation, str, "generatedResponsePart", "textResponsePart", "text") or ""
        for cited in map(_context, _at(citation, list, "retrievedReferences") or []):
            row.citations.append(Citation(claim, cited.text, ranks.get(cited.text), cited.source))
    return row


def _context(result: Any) -> Context:
    places = [place for place in (_at(result, dict, "location") or {}).values() if isinstance(place, dict)]
    sources = [
        *(place.get(key) for place in places for key in ("uri", "url", "id", "query")),
        _at(result, str, "metadata", "x-amz-bedrock-kb-source-uri"),
        _at(result, str, "name"),
    ]
    source = next(filter(None, sources), None)
    return Context(_at(result, str, "content", "text") or "", text(source), number(result.get("score")))


def _messages(turn: object, key: str) -> list[str]:
    return [joined for joined in map(_joined, _at(turn, list, key) or []) if joined.strip()]


def _joined(message: object) -> str:
    return "\n".join(_at(block, str, "text") or "" for block in _at(message or {}, list, "content") or [])


def _at(value: Any, kind: type, *path: str) -> Any:
    """The value under a path of keys, or None if one of them is absent."""
    for key in path:
        if not isinstance(value, dict):
            raise ValueError(f'expected an object that holds "{key}". Check it against Bedrock\'s format.')
        if (value := value.get(key)) is None:
            return None
    if not isinstance(value, kind):
        shape = {"str": "text", "list": "a list", "dict": "an object"}[kind.__name__]
        raise ValueError(f'"{".".join(path)}" must be {shape}.')
    return value
