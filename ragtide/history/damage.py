"""Telling a sound file from a damaged one, and reading again when a file changes under a reader."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

T = TypeVar("T")
TRUSTING, CHECKING, THOROUGH = range(3)
care = ContextVar("care", default=TRUSTING)
"""This says whether files are checked once, checked again, or read through."""


def fault(path: Path) -> str | None:
    """Return what is wrong with a parquet file. Usually only its last bytes are read."""
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 4))
            if file.read() != b"PAR1":
                return "is cut short"
        if care.get() == THOROUGH:
            with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
                for batch in parquet.iter_batches():
                    batch.validate(full=True)
    except FileNotFoundError:
        return "is missing"
    except (OSError, ValueError, pa.ArrowException):
        return "cannot be read"
    return None


def rereading(read: Callable[[], T]) -> T:
    """Call `read`, and call it again with more care if it meets a file that is deleted or damaged."""
    level = care.get()
    while True:
        token = care.set(level)
        try:
            return read()
        except Exception as error:
            kinds = (duckdb.Error, pa.ArrowException, OSError)
            met_a_file = isinstance(error, kinds) or isinstance(error.__cause__, FileNotFoundError)
            if level == THOROUGH or not met_a_file or isinstance(error, BrokenPipeError | PermissionError):
                raise
            level += 1
        finally:
            care.reset(token)
