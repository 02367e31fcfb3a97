"""Tables that a run has written and not yet committed."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.history.schemas import TABLES
from ragtide.history.store import create_view, in_memory
from ragtide.records import Row

_BATCH = 2000


class StagedTables:
    """A folder of them. A table can be written in parts, and one that was never written is empty."""

    def __init__(self, folder: Path, run_id: str, compression: str) -> None:
        self.folder, self.run_id, self._compression = folder, run_id, compression

    def write(self, table: str, rows: Iterable[Mapping[str, Any]], part: str = "") -> None:
        stamped = ({**row, "run_id": self.run_id} for row in rows)
        with self._writer(table, part) as writer:
            while batch := list(islice(stamped, _BATCH)):
                writer.write_table(pa.Table.from_pylist(batch, TABLES[table]))

    def gather(self, table: str, others: Iterable["StagedTables"]) -> None:
        """Write a table from the same table of each of `others`."""
        with self._writer(table, "") as writer:
            for path in (path for other in others for path in other.files(table)):
                with pq.ParquetFile(path) as file:
                    writer.write_table(file.read(use_threads=False))

    def read(self, table: str, *columns: str) -> Iterator[Row]:
        for path in self.files(table):
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(_BATCH, columns=columns or None, use_threads=False):
                    yield from batch.to_pylist()

    def files(self, table: str = "*") -> list[Path]:
        return sorted(self.folder.glob(f"{table}.*parquet"))

    def connect(self, *tables: str) -> duckdb.DuckDBPyConnection:
        connection = in_memory()
        for table in tables:
            create_view(connection, table, self.files(table), "temp")
        return connection

    def _writer(self, table: str, part: str) -> pq.ParquetWriter:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / ".".join(filter(None, [table, part, "parquet"]))
        return pq.ParquetWriter(path, TABLES[table], compression=self._compression)
