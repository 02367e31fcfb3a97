"""Rows that a Python call gives, written as a file so that they are read like any other dataset."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ragtide.errors import BadInput


def write_rows(rows: Any, path: Path) -> None:
    """Write a list of dicts, a polars or pandas frame, or an Arrow table as JSON Lines."""
    count = 0
    with path.open("w", encoding="ascii") as file:
        for count, row in enumerate(_records(rows), start=1):
            if not isinstance(row, Mapping):
                raise BadInput(
                    f'rows: row {count} is a {type(row).__name__}. Make each a dict with a "question".'
                )
            file.write(json.dumps(_plain(row)) + "\n")
    if not count:
        raise BadInput('rows: there are no questions. Add rows with a "question".')


def _records(rows: Any) -> Iterable[Any]:
    if hasattr(rows, "collect"):
        rows = rows.collect()
    if hasattr(rows, "iter_rows"):
        # Through its text, a Float32 of 0.1 stays 0.1.
        exact = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
        return rows.with_columns(exact).iter_rows(named=True)  # type: ignore[no-any-return]
    if hasattr(rows, "to_pylist"):
        _check_distinct(getattr(rows, "column_names", []))
        return rows.to_pylist()  # type: ignore[no-any-return]
    if hasattr(rows, "convert_dtypes"):
        # A named index is a column that was set aside, such as the id.
        if named := [name for name in rows.index.names if name is not None and name not in rows.columns]:
            rows = rows.reset_index(named)
        _check_distinct(list(rows.columns))
        # pandas turns whole numbers into floats beside a missing value, and an id of 7 is not 7.0.
        return rows.convert_dtypes().to_dict("records")  # type: ignore[no-any-return]
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise BadInput("Expected a path, a list of dicts, a polars or pandas frame, or an Arrow table.")
    return rows


def _check_distinct(columns: list[Any]) -> None:
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise BadInput(f'rows: two columns are called "{repeated[0]}". Rename or drop one.')


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_plain, sorted(value, key=str) if isinstance(value, set) else value))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if hasattr(value, "isoformat"):
        # pandas holds a date as its midnight.
        return value.isoformat().removesuffix("T00:00:00")
    # A LangChain document, for one, is read by its attributes.
    return _plain(vars(value)) if hasattr(value, "page_content") or hasattr(value, "text") else str(value)
