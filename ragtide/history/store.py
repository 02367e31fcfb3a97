"""A store: immutable parquet files under `v1/`, read through DuckDB in memory."""

import glob
import os
import secrets
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.errors import BadInput
from ragtide.history.schemas import TABLES, VIEWS
from ragtide.suite.loading import find_store


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.tables = root / "v1"

    def connect(
        self, tables: Collection[str] = (), *, suite: str | None = None, run_id: str | None = None
    ) -> duckdb.DuckDBPyConnection:
        """The committed runs as of now: every view, or `runs` and the named tables alone."""
        connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        connection.execute("set TimeZone = 'UTC'")
        self._view(connection, "runs", sorted((self.tables / "runs").glob(f"{run_id or '*'}.parquet")))
        named = connection.execute(
            "select unnest(files) from runs where suite = coalesce($1, suite)", [suite]
        ).fetchall()
        for table in set(tables or TABLES) - {"runs"}:
            self._view(connection, table, [self.tables / f for (f,) in named if f.startswith(f"{table}/")])
        for name, query in () if tables else VIEWS.items():
            connection.execute(f"create view {name} as {query}")
        return connection

    def find_run(self, name: str) -> str:
        """The id that `latest`, an id or a prefix of one stands for."""
        with self.connect(["runs"]) as connection:
            ids = [
                id_
                for (id_,) in connection.execute("select run_id from runs order by finished_at").fetchall()
            ]
        found = ids[-1:] if name == "latest" else [id_ for id_ in ids if id_.startswith(name)]
        if len(found) > 1:
            raise BadInput(f'"{name}" begins {len(found)} run ids. Give more of the id.')
        if not found:
            raise BadInput(
                f'{self.root}: no finished run is called "{name}". '
                "List them with `ragtide runs`, or name another store with --store."
            )
        return str(found[0])

    def verdict(self, run_id: str) -> str | None:
        """A run's verdict, or None if it is not committed."""
        marker = self._marker(run_id)
        return str(pq.ParquetFile(marker).read(["verdict"])[0][0]) if marker.exists() else None

    def commit(self, run: Mapping[str, Any], attempt: str, files: Sequence[Path]) -> None:
        """Move an attempt's tables into the store, and make the run visible in one step."""
        names = [f"{file.stem}/{run['run_id']}.{attempt}.parquet" for file in files]
        for file, name in zip(files, names, strict=True):
            folder = (self.tables / name).parent
            folder.mkdir(parents=True, exist_ok=True)
            for abandoned in folder.glob(f"{run['run_id']}.*.parquet"):
                abandoned.unlink()
            _flush(file)
            file.replace(self.tables / name)
        # Written last: readers take this file as proof that the others exist.
        create(self._marker(run["run_id"]), pa.Table.from_pylist([{**run, "files": names}], TABLES["runs"]))

    def _marker(self, run_id: str) -> Path:
        return self.tables / "runs" / f"{run_id}.parquet"

    def _view(self, connection: duckdb.DuckDBPyConnection, table: str, files: list[Path]) -> None:
        # The empty half supplies the columns that older files lack, and all of them in an empty store.
        empty = connection.from_arrow(TABLES[table].empty_table())
        columns = (f'null::{kind} as "{name}"' for name, kind in zip(empty.columns, empty.types, strict=True))
        query = f"select {', '.join(columns)} where false"
        if files:
            # DuckDB takes a path as a pattern, and a folder called a=b as a column.
            paths = ", ".join("'" + glob.escape(str(file)).replace("'", "''") + "'" for file in files)
            options = "union_by_name = true, hive_partitioning = false"
            query += f" union all by name from read_parquet([{paths}], {options})"
        connection.execute(f"create view {table} as {query}")


def open_history(store: str | Path | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with a view for each table, over the runs committed so far."""
    return Store(find_store(store)).connect()


def rows(connection: duckdb.DuckDBPyConnection, query: str, *params: object) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = connection.sql(query, params=list(params)).to_arrow_table().to_pylist()
    return found


def create(path: Path, table: pa.Table) -> None:
    """Write a file whole, and only if it is absent. Raises FileExistsError otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        pq.write_table(table, draft)
        _flush(draft)
        path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
