"""Passages and citations in the shapes that files and services give. Any other raises ValueError."""

import json
import math
from collections.abc import Sequence
from typing import Any

from ragtide.records import Citation, Context, is_blank

_TEXT_KEYS = ("text", "content", "page_content")
_SOURCE_KEYS = ("source", "doc_id", "document_id", "file_path", "file_name", "id")


def plain_contexts(value: object) -> list[Context]:
    """Read contexts from a text, or from a list of texts or of objects with a text.

    Blank ones without a source are dropped.
    """
    found = map(_plain_context, value if isinstance(value, list) else [value])
    return [context for context in found if not is_blank(context.text) or context.source]


def _plain_context(entry: object) -> Context:
    if type(entry) is str:
        return Context(entry)
    if not isinstance(entry, dict):
        return Context(as_text(entry) or "")
    keys = {key.lower(): value for key, value in entry.items()}
    body = next((keys[key] for key in _TEXT_KEYS if key in keys), None)
    if body is None:
        raise ValueError('must hold texts, or objects with "text" and, for ranking metrics, "source".')
    # If the metadata has a source, that is preferred, because the passage's id then names the chunk.
    keys = (keys["metadata"] if isinstance(keys.get("metadata"), dict) else {}) | keys
    source = next((keys[key] for key in _SOURCE_KEYS if keys.get(key) is not None), None)
    return Context(as_text(body) or "", (as_text(source) or "").strip() or None, _score(keys.get("score")))


def bedrock_context(result: Any) -> Context:
    """Read a context from a retrieval result or a cited reference. An image has a source and no text."""
    places = [place for place in (at(result, dict, "location") or {}).values() if isinstance(place, dict)]
    sources = [
        *(place.get(key) for place in places for key in ("uri", "url", "id", "query")),
        at(result, str, "metadata", "x-amz-bedrock-kb-source-uri"),
        at(result, str, "name"),
        at(result, str, "documentId"),
    ]
    cells = [
        f"{at(cell, str, 'columnName')}: {at(cell, str, 'columnValue') or ''}"
        for cell in at(result, list, "content", "row") or []
    ]
    texts = [
        at(result, str, "content", "text"),
        "\n".join(cells),
        at(result, str, "content", "audio", "transcription"),
        at(result, str, "content", "video", "summary"),
    ]
    return Context(
        next(filter(None, texts), ""), as_text(next(filter(None, sources), None)), _score(result.get("score"))
    )


def bedrock_citations(citations: list[Any], contexts: Sequence[Context]) -> list[Citation]:
    """Read Bedrock's citations. Their spans are ignored, as they often do not match their text."""
    ranks = {context.text: rank for rank, context in reversed(list(enumerate(contexts, start=1)))}
    return [
        Citation(claim, cited.text, ranks.get(cited.text), cited.source)
        for citation in citations
        for claim in [at(citation, str, "generatedResponsePart", "textResponsePart", "text") or ""]
        for cited in map(bedrock_context, at(citation, list, "retrievedReferences") or [])
    ]


def as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    raise ValueError(f"must be text, not {'a list' if isinstance(value, list) else 'an object'}.")


def at(value: Any, kind: type, *path: str) -> Any:
    """Return the value under a path of keys, or None if one of them is absent."""
    for key in path:
        if not isinstance(value, dict):
            raise ValueError(f'expected an object that holds "{key}". Check it against Bedrock\'s format.')
        if (value := value.get(key)) is None:
            return None
    if not isinstance(value, kind):
        shape = {"str": "text", "list": "a list", "dict": "an object"}[kind.__name__]
        raise ValueError(f'"{".".join(path)}" must be {shape}.')
    return value


def _score(value: Any) -> float | None:
    try:
        return float(value) if value is not None and math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        raise ValueError(f'has a score of "{value}", which is not a number.') from None
