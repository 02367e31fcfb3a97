"""A JSON Lines file with a document on each line."""

import json
import re
from pathlib import Path

from ragtide.errors import some
from ragtide.language.encoding import read_text
from ragtide.passages import as_text
from ragtide.records import Document, valid_text

SUFFIX = ".jsonl"
_LINE_END = re.compile(r"\r{0,2}\n|\r")
# Numbers stay as typed: an id of 1.10 is not 1.1. NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_corpus(path: Path) -> tuple[list[Document], str | None]:
    """Return the documents, and a sentence that names the lines that hold none, if there are such."""
    documents, bad = [], []
    for number, line in enumerate(_LINE_END.split(read_text(path)), start=1):
        if line := line.strip().removeprefix("\ufeff"):
            try:
                documents.append(_document(_DECODER.decode(line)))
            except (ValueError, RecursionError):
                bad.append(str(number))
    why = f'lines that are no JSON object with "id" (or "_id") and "text" were left out: {some(bad)}.'
    return documents, why if bad else None


def _document(record: object) -> Document:
    if not isinstance(record, dict):
        raise ValueError("not an object")
    keys = {key.strip().lower(): value for key, value in record.items()}
    source = (as_text(keys.get("id")) or as_text(keys.get("_id")) or "").strip()
    text, title = as_text(keys.get("text")), (as_text(keys.get("title")) or "").strip()
    if not source or text is None:
        raise ValueError("no id or no text")
    return Document(valid_text(source), valid_text(text), valid_text(title))
