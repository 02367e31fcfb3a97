"""Telling a sound file from a damaged one, and reading again when a file changes under a reader."""

import errno
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

T = TypeVar("T")
TRUSTING, CHECKING, THOROUGH = range(3)
care = ContextVar("care", default=TRUSTING)
"""This says whether files are checked once, checked again, or read through."""


def fault(path: str, thorough: bool) -> str | None:
    """Return what is wrong with a parquet file. Unless `thorough`, only its last bytes are read."""
    try:
        # This runs for every file of every run, and a file object would double its cost.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.lseek(descriptor, -4, os.SEEK_END)
            ending = os.read(descriptor, 4)
        except OSError as error:
            # The file has fewer than four bytes.
            if error.errno != errno.EINVAL:
                raise
            ending = b""
        finally:
            os.close(descriptor)
        if ending != b"PAR1":
            return "is cut short"
        if thorough:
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
