"""One record as plain rows, once its columns have their meanings."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from ragtide.datasets import cells
from ragtide.datasets.advice import search
from ragtide.datasets.bedrock import conversation_rows, model_response
from ragtide.datasets.chat import read_chat, read_history
from ragtide.datasets.columns import Reading
from ragtide.datasets.headers import plain
from ragtide.datasets.rows import TRUTH, DatasetRow, name, plain_row, truth
from ragtide.datasets.source import FAILED_FORMULA, Record
from ragtide.passages import plain_contexts

_TEXT = r"\A\s*(?:\z|[^\s\[{(\x00\x1c-\x1fan]|a(?:[^r]|r[^r]|\z)|n(?:[^pu]|u[^m]|\z))"
"""This matches a text that cannot be a list or an object in any notation."""
_STRING = r"""(?:"(?:[^"\\]|\\["\\nrt]|\\u[0-9a-ce-f][0-9a-f]{3})*"|'(?:[^'\\]|\\['\\nrt])*')"""
_TEXTS = rf"{_TEXT}|\A\[(?:{_STRING}(?:, ?{_STRING})*)?\]\z"
_NAME = r"\A[^\x00\x1c-\x1f]*\z"
_FLAG = rf"\A(?i:{'|'.join(map(re.escape, TRUTH))}|)\z"
_SOUND = {
    "question": r"\A\s*[^\s\[{\x00\x1c-\x1f]",
    **dict.fromkeys(("id", "conversation_id", "category"), _NAME),
    **dict.fromkeys(("answerable", "must_pass", "unanswerable"), _FLAG),
    **dict.fromkeys(("reference", "contexts", "gold_ids", "reference_contexts"), _TEXTS),
    "answer": r"\A(?:[^\x00]|\z)",
    **dict.fromkeys(("history", "context_ids"), r"\A\z"),
}
"""A text that matches its field's pattern is sure to be read without a problem."""
_LISTS = ("reference", "contexts", "gold_ids", "reference_contexts")
_AMOUNT = re.compile(r"(\d+(?:\.\d*)?(?:e[-+]?\d\d?)?|\.\d+)\s*(ms|毫秒|s|secs?|seconds|秒)?", re.IGNORECASE)
_IN_MILLISECONDS = re.compile(r"(?:[\W_](?i:ms|millis|milliseconds)|[a-z]Ms|Millis|毫秒)\W*$")
_ASSERTION = re.compile(r"([a-z][a-z-]*)(?:\([\d.]+\))?:(?!//)\s*(.*)", re.DOTALL)
_LETTER = re.compile(r"[^\W\d_]")
_OMISSION = re.compile(r"[\[(]?(?:\.{3,}|…+)[\])]?")
_NO_EVIDENCE = ("n/a", "na", "nan", "none", "null", "無", "无")
"""People and programs write these into a cell that has nothing to quote."""
_EXPECTED_TEXTS = ("equals", "contains", "icontains", "starts-with", "similar", "factuality", "levenshtein")


class Fields:
    def __init__(
        self,
        reading: Reading,
        columns: Mapping[str, str],
        is_source: Callable[[str], bool],
        qrels: Mapping[str, Mapping[str, str]],
    ) -> None:
        self.reading, self._columns, self._is_source, self._qrels = reading, columns, is_source, qrels
        self._roots = reading.paths
        self._read = set(dict(reading.fields)).union(*self._roots.values()) - set(reading.tags)

    def columns_of(self, field: str) -> list[str]:
        return [column for column, meant in self.reading.fields if meant == field]

    def cell(self, record: Record, column: str) -> Any:
        if column not in self._roots:
            return record.get(column)
        return _as_json(
            search(column, {root: cells.structure(record.get(root)) for root in self._roots[column]})
        )

    def sound(self, schema: pl.Schema) -> pl.Expr:
        """Return which of a frame's rows need no closer look, which spares a large file most of the work."""
        present = [(column, field) for column, field in self.reading.fields if column in schema]
        fields = [field for _, field in present]
        if (
            self._roots
            or "conversationTurns" in schema
            or "question" not in fields
            or len(set(fields)) < len(fields)
        ):
            return pl.lit(False)
        tests = []
        for column, field in present:
            cell, kind = pl.nth(schema.names().index(column)), schema[column]
            if plain(column) in ("messages", "modelresponses") or column.startswith("__expected"):
                return pl.lit(False)
            if kind == pl.String and field in _SOUND:
                tests.append(cell.str.contains(_SOUND[field]).fill_null(field != "question"))
            elif field in _SOUND and not (kind == pl.List(pl.String) and field in _LISTS):
                tests.append(cell.is_null() & (field != "question"))
            elif field not in _SOUND and field in self._columns and field != "time":
                return pl.lit(False)
        return pl.all_horizontal(tests)

    def rows(self, record: Record, typed: bool, sheet: str | None) -> list[DatasetRow]:
        """Return the record's turns. Raise ValueError, or an ExceptionGroup of them, if it is bad."""
        if "conversationTurns" in record:
            return conversation_rows(record, self._columns)
        values: dict[str, Any] = {}
        tags = {
            column: cell.lstrip("\0") if cell == FAILED_FORMULA else cell
            for column, cell in record.items()
            if column not in self._read and (typed or cell)
        }
        chat = None
        for column, field in self.reading.fields:
            if (cell := self.cell(record, column)) is None:
                continue
            try:
                value = self._value(column, field, cell, typed)
                if field == "question" and (chat := read_chat(cell, plain(column) == "messages")):
                    value = chat.question
            except ValueError as error:
                # A column of one of these names may be about something else altogether.
                if field not in self._columns and (field not in _SOUND or plain(column) == "history"):
                    continue
                raise ValueError(f'"{column}" {error}') from None
            if values.setdefault(field, value) != value:
                raise ValueError(f'two columns mean "{field}". Remove or rename "{column}".')
        if chat:
            values["reference"] = values.get("reference") or chat.reference
            values["history"] = values.get("history", []) + chat.history
        tags |= {tag: values[tag] for tag in ("history", "reference_contexts") if values.get(tag)}
        if sheet:
            tags.setdefault("sheet", sheet)
            values["category"] = values.get("category") or sheet
        if values.get("unanswerable") is not None and values.get("answerable") in (None, ""):
            values["answerable"] = not values["unanswerable"]
        self._add_sources(values, typed)
        return [plain_row(values, tags)]

    def _add_sources(self, values: dict[str, Any], typed: bool) -> None:
        ids, contexts = values.get("context_ids"), values.get("contexts")
        if isinstance(ids, list) and ids and (not contexts or isinstance(contexts, list)):
            if contexts and len(contexts) != len(ids):
                raise ValueError(f"there are {len(contexts)} contexts but {len(ids)} ids. Give each its id.")
            values["contexts"] = [
                text if isinstance(text, dict) else {"text": text or "", "source": source}
                for text, source in zip(contexts or [""] * len(ids), ids, strict=True)
            ]
        if self._qrels and isinstance(key := values.get("id"), str):
            values["gold_ids"] = self._qrels.get(key.strip(), [])
        elif not typed and isinstance(gold := values.get("gold_ids"), str):
            given = plain_row({"question": "?", "contexts": values.get("contexts")}, {}).contexts
            sources = {context.source for context in given or ()}
            values["gold_ids"] = cells.ids(gold, lambda text: text in sources or self._is_source(text))

    def _value(self, column: str, field: str, cell: Any, typed: bool) -> Any:
        if cell == FAILED_FORMULA:
            raise ValueError("holds a formula that failed or has no saved result. Mend the cell in Excel.")
        if field == "answer" and plain(column) == "modelresponses":
            return model_response((cells.literal(cell) or cell) if isinstance(cell, str) else cell)
        if field == "history":
            return read_history(cell)
        if field == "evidence":
            return _evidence(cell)
        if field == "unanswerable":
            return _is_unanswerable(column, cell)
        if field in ("latency", "input_tokens", "output_tokens"):
            return _amount(column, field, cell)
        if isinstance(cell, str):
            if field in ("contexts", "reference_contexts"):
                cell = cells.passages(cell, column in self.reading.pipe_separated)
            elif field == "reference" and column.startswith("__expected"):
                cell = _expected_text(cell)
            elif field == "reference" and not typed:
                cell = cells.references(cell) if cell else None
            elif field == "context_ids":
                cell = cells.ids(cell, self._is_source) if cell else None
            elif field == "gold_ids" and isinstance(graded := cells.structure(cell), dict):
                cell = graded
            elif field == "gold_ids" and (listed := cells.literal(cell)) is not None:
                cell = listed
        if field == "reference_contexts":
            return [context.text for context in plain_contexts(cell)]
        return cell


def _as_json(found: Any) -> Any:
    """Numbers are texts everywhere else, but a JMESPath's functions can make one."""
    return str(found) if type(found) in (int, float) else found


def _evidence(cell: Any) -> list[str]:
    quotes = cells.references(cell) if isinstance(cell, str) else cell
    if not isinstance(quotes, list) or not all(isinstance(quote, str | None) for quote in quotes):
        raise ValueError("must be quoted words, or a list of them.")
    parts = (part.strip() for quote in quotes for part in _OMISSION.split(quote or ""))
    return [part for part in parts if _LETTER.search(part) and part.casefold() not in _NO_EVIDENCE]


def _is_unanswerable(column: str, cell: Any) -> bool | None:
    if plain(column) == "answerability":
        return "unanswerable" in str(cell).lower() or str(cell).lower() in ("false", "no", "0") or None
    return truth(cell, blank=False) if name(cell) else None


def _amount(column: str, field: str, cell: Any) -> float | None:
    """Read a count of tokens, or a latency, which is in seconds unless its name or its value says ms."""
    if not (text := name(cell)):
        return None
    if not (match := _AMOUNT.fullmatch(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))) or float(match[1]) > 1e15:
        raise ValueError("must be a number from 0 up.")
    if field != "latency":
        return round(float(match[1]))
    return float(match[1]) / (1000 if _IN_MILLISECONDS.search(f"_{match[2]}" if match[2] else column) else 1)


def _expected_text(cell: str) -> str:
    """Return the text in one of promptfoo's assertions."""
    if not (assertion := _ASSERTION.fullmatch(cell)):
        return cell
    if assertion[1] not in _EXPECTED_TEXTS:
        raise ValueError(
            f'holds a check of the kind "{assertion[1]}", not an answer. Write the expected answer.'
        )
    return assertion[2]
