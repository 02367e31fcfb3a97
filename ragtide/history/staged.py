"""Tables that a run has written and not yet committed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.history.schemas import TABLES
from ragtide.history.store import create_view, in_memory
from ragtide.records import Row

_BATCH = 2000


@dataclass(frozen=True)
class StagedTables:
    """Some parquet files in one folder.

    Adding a table returns a new value, and one that is absent is empty.
    """

    COMPRESSION: ClassVar[str] = "zstd"

    folder: Path
    run_id: str
    names: frozenset[str] = frozenset()

    def with_table(self, table: str, rows: Iterable[Mapping[str, Any]], part: str = "") -> Self:
        """Write a table, or one named part of it, in place of any earlier one."""
        stamped = ({**row, "run_id": self.run_id} for row in rows)
        batches = iter(lambda: list(islice(stamped, _BATCH)), [])
        return self.with_arrow(table, (pa.Table.from_pylist(batch, TABLES[table]) for batch in batches), part)

    def with_arrow(self, table: str, pieces: Iterable[pa.Table], part: str = "") -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        name = ".".join(filter(None, [table, part, "parquet"]))
        with pq.ParquetWriter(self.folder / name, TABLES[table], compression=self.COMPRESSION) as writer:
            for piece in pieces:
                writer.write_table(piece)
        return replace(self, names=self.names | {name})

    def arrow(self, table: str) -> Iterator[pa.Table]:
        for path in self.files(table):
            with pq.ParquetFile(path) as file:
                yield file.read(use_threads=False)

    def read(self, table: str, *columns: str) -> Iterator[Row]:
        for path in self.files(table):
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(_BATCH, columns=columns or None, use_threads=False):
                    yield from batch.to_pylist()

    def files(self, table: str | None = None) -> list[Path]:
        return [self.folder / name for name in sorted(self.names) if table in (None, name.split(".")[0])]

    def connect(self, *tables: str) -> duckdb.DuckDBPyConnection:
        connection = in_memory()
        for table in tables:
            create_view(connection, table, self.files(table), "temp")
        return connection
