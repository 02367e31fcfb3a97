"""A dataset file as rows."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from ragtide.errors import BadInput
from ragtide.files import Place
from ragtide.formats.bedrock import conversation_rows
from ragtide.formats.jsonl import Problems, read_objects
from ragtide.formats.rows import Row, plain_row
from ragtide.suite.suite import ROW_FIELDS


def read_rows(path: Place, columns: Mapping[str, str], problems: Problems) -> Iterator[tuple[int, Row]]:
    """Each row with its line. Rows that share a line are the turns of one conversation."""
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".parquet"):
        raise BadInput(f"{path}: datasets are read as JSON Lines. Save it with one object on each line.")
    fields = {_plain(field): field for field in ROW_FIELDS if field not in columns}
    fields |= {} if "answer" in columns else {"response": "answer"}
    fields |= {_plain(column): field for field, column in columns.items()}
    seen: dict[str, None] = {}
    for line, record in read_objects(path, problems):
        try:
            if "conversationTurns" in record:
                rows = conversation_rows(record)
            elif all(value in (None, "", []) for value in record.values()):
                continue
            else:
                seen |= dict.fromkeys(record)
                rows = [_row(record, fields)]
        except* ValueError as group:
            rows = []
            for error in group.exceptions:
                problems.add(line, error)
        for row in rows:
            yield line, row
    found = {fields.get(_plain(column)) for column in seen}
    for field in ("question", *columns):
        if seen and field not in found:
            raise BadInput(
                f'{path}: there is no "{columns.get(field, field)}" column, only {", ".join(seen)}. '
                f'Rename one, or name it in the suite:\n[columns]\n{field} = "..."'
            )


@lru_cache(maxsize=1024)
def _plain(column: str) -> str:
    return re.sub(r"[\s_-]", "", column.casefold())


def _row(record: dict[str, Any], fields: Mapping[str, str]) -> Row:
    values: dict[str, Any] = {}
    tags = {}
    for column, value in record.items():
        if (field := fields.get(_plain(column))) is None:
            tags[column] = value
        elif value is not None and values.setdefault(field, value) != value:
            raise ValueError(f'two columns mean "{field}". Remove or rename "{column}".')
    return plain_row(values, tags)
