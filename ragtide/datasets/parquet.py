"""Parquet, with its values in the form that JSON's have."""

import datetime
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.datasets import limits
from ragtide.datasets.source import Record, Records
from ragtide.errors import BadInput
from ragtide.files import PathLike, read_bytes


def parquet_records(path: PathLike) -> Records:
    content = path if isinstance(path, Path) else pa.py_buffer(read_bytes(path))
    return lambda _: _records(path, content)


def _records(path: PathLike, content: Path | pa.Buffer) -> Iterator[tuple[int, Record]]:
    number = size = 0
    try:
        file = pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_limit(path, file.metadata.num_rows, limits.ROWS, "rows")
        limits.check_limit(
            path, sum(group.total_byte_size for group in groups), limits.BYTES, "bytes when unpacked"
        )
        if len(set(names := file.schema_arrow.names)) < len(names):
            raise BadInput(f"{path}: two columns have the same name. Rename or remove one.")
        for batch in file.iter_batches(batch_size=256):
            # A text that repeats is stored once, so the file's own figure can be far too low.
            limits.check_limit(path, size := size + batch.nbytes, limits.BYTES, "bytes when unpacked")
            for record in batch.to_pylist(maps_as_pydicts="lossy"):
                yield (number := number + 1), _plain(record)
    except (pa.ArrowException, OSError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{path}: this is not readable as parquet ({error}). Write it again.") from error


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
