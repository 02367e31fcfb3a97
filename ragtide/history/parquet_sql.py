"""The SQL that reads a list of parquet files."""

import glob
from collections.abc import Iterable
from pathlib import Path


def scan(files: Iterable[Path]) -> str:
    """Return a table function over the files, whose columns may differ."""
    # DuckDB takes a path as a pattern, and a folder called a=b as a column.
    paths = ", ".join("'" + glob.escape(str(file)).replace("'", "''") + "'" for file in files)
    return f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
