"""Parquet, with its values in the form that JSON's have."""

import datetime
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.datasets import limits
from ragtide.datasets.jsonl import Problems
from ragtide.datasets.source import FORMATS, LINE, File, Table, column, table_of
from ragtide.errors import BadInput


def read_parquet(file: File) -> Iterator[Table]:
    table = Table(Problems(file.path, "row"))
    table.frames = _frames(file, table)
    yield table


def _frames(file: File, table: Table) -> Iterator[pl.DataFrame]:
    path, number, size = file.path, 1, 0
    content = path if isinstance(path, Path) and path.suffix != ".gz" else pa.py_buffer(file.content())
    try:
        parquet = pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        limits.check_limit(path, parquet.metadata.num_rows, limits.ROWS, "rows")
        limits.check_limit(path, sum(g.total_byte_size for g in groups), limits.BYTES, "bytes when unpacked")
        if len(set(names := parquet.schema_arrow.names)) < len(names):
            raise BadInput(f"{path}: two columns have the same name. Rename or remove one.")
        for batch in parquet.iter_batches(batch_size=1024):
            # A text that repeats is stored once, so the file's own figure can be far too low.
            limits.check_limit(path, size := size + batch.nbytes, limits.BYTES, "bytes when unpacked")
            batch.validate(full=True)
            lines = pl.int_range(number, number := number + batch.num_rows, eager=True)
            if "inputRecord" in names:
                inner = table_of(zip(lines, _plain(batch.to_pylist()), strict=True), table.problems)
                yield from inner.frames
                table.column_sets |= inner.column_sets
            else:
                table.column_sets[tuple(names)] = None
                yield pl.DataFrame({LINE: lines} | {name: _column(batch[name]) for name in names})
    except (pa.ArrowException, OSError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{path}: this is not readable as parquet ({error}). Write it again.") from error


def _column(values: pa.Array) -> pl.Series:
    is_list = pa.types.is_list(values.type) or pa.types.is_large_list(values.type)
    if (values.type.value_type if is_list else values.type) in (pa.string(), pa.large_string()):
        return pl.Series(values)
    return column([_plain(value) for value in values.to_pylist(maps_as_pydicts="lossy")])


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, float):
        # pandas writes an empty cell as NaN, and the whole numbers beside it as 1.0.
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


for _suffix in ("parquet", "pq"):
    FORMATS.add(_suffix, read_parquet)
