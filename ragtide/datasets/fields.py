"""One record as a plain row, once its columns have their meanings."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ragtide.datasets import cells
from ragtide.datasets.bedrock import model_response
from ragtide.datasets.chat import read_chat
from ragtide.datasets.columns import Reading
from ragtide.datasets.headers import plain
from ragtide.datasets.rows import DatasetRow, plain_row
from ragtide.datasets.source import FailedFormula, Record
from ragtide.passages import plain_contexts

_TEXTS = {"id", "conversation_id", "question", "answer", "category", "answerable", "must_pass"}


class Fields:
    def __init__(self, reading: Reading, typed: bool, is_source: Callable[[str], bool]) -> None:
        self._pipe_separated, self._typed, self._is_source = reading.pipe_separated, typed, is_source
        self._fields: dict[str, list[str]] = {}
        for column, field in reading.fields:
            self._fields.setdefault(column, []).append(field)
        alone = Counter(field for _, field in reading.fields)
        self._plain = {
            column: field
            for column, (field, *others) in self._fields.items()
            if not others and alone[field] == 1 and plain(column) not in ("messages", "modelresponses")
            if field in _TEXTS or (typed and field == "reference")
        }
        """Text in these columns is used as it is. Most cells take this fast path."""

    def row(self, record: Record) -> DatasetRow:
        """Return the record as a row. Raise ValueError, or an ExceptionGroup of them, if it is bad."""
        values: dict[str, Any] = {}
        tags: dict[str, Any] = {}
        chat = None
        for column, cell in record.items():
            if type(cell) is str and column in self._plain and not cell.lstrip().startswith(("[", "{")):
                values[self._plain[column]] = cell
                continue
            if column not in self._fields:
                if self._typed or cell:
                    tags[column] = cell
                continue
            for field in self._fields[column] if cell is not None else ():
                try:
                    value = self._value(column, field, cell)
                    if field == "question" and (chat := read_chat(cell, plain(column) == "messages")):
                        value = chat.question
                except ValueError as error:
                    raise ValueError(f'"{column}" {error}') from None
                if values.setdefault(field, value) != value:
                    raise ValueError(f'two columns mean "{field}". Remove or rename "{column}".')
        if chat:
            values["reference"] = values.get("reference") or chat.reference
            tags |= {"history": chat.history} if chat.history else {}
        if expected := values.get("reference_contexts"):
            tags["reference_contexts"] = expected
        row = plain_row(values, tags)
        if not self._typed and (typed := values.get("gold_ids")):
            sources = {context.source for context in row.contexts or ()}
            found = cells.ids(typed, lambda text: text in sources or self._is_source(text))
            row.gold_ids = plain_row({"question": row.question, "gold_ids": found}, {}).gold_ids
        return row

    def _value(self, column: str, field: str, cell: Any) -> Any:
        if isinstance(cell, FailedFormula):
            raise ValueError("holds a formula that failed or has no saved result. Mend the cell in Excel.")
        if field == "answer" and plain(column) == "modelresponses":
            return model_response((cells.literal(cell) or cell) if isinstance(cell, str) else cell)
        if isinstance(cell, str):
            if field in ("contexts", "reference_contexts"):
                cell = cells.passages(cell, column in self._pipe_separated)
            elif field == "reference" and not self._typed:
                cell = cells.references(cell) if cell else None
            elif field == "gold_ids" and (listed := cells.literal(cell)) is not None and self._typed:
                cell = listed
        if field == "reference_contexts":
            return [context.text for context in plain_contexts(cell)]
        return cell
