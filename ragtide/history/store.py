"""A store: immutable parquet files under `v1/`, on disk or on S3, read through DuckDB in memory."""

import glob
import threading
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.errors import BadInput
from ragtide.files import Place
from ragtide.history.labels import CURRENT, given_labels
from ragtide.history.schemas import TABLES, VIEWS
from ragtide.history.shelf import S3Shelf, Shelf

PACKED = ("estimates", "comparisons", "stages", "runs")
"""The small tables that queries read across many runs. Compaction copies each into one file."""
_UNNAMED = ("runs", "baselines", "calibrations", "labels")
"""The tables whose files no run names."""
_CONNECTING = threading.Lock()


class Store:
    per_run = tuple(table for table in TABLES if table not in _UNNAMED)

    def __init__(self, root: Place) -> None:
        self.root = root
        self.tables = Shelf(root / "v1") if isinstance(root, Path) else S3Shelf(root / "v1")
        self.work = self.tables.local.with_name("work")
        """Journals of unfinished runs, always on this machine."""
        self.server_address = self.work / "server"

    def check_writable(self) -> None:
        self.tables.check_writable()

    def connect(
        self,
        tables: Collection[str] = (),
        *,
        suite: str | None = None,
        runs: Collection[str] = (),
        own: bool = False,
    ) -> duckdb.DuckDBPyConnection:
        """The committed runs as of now: every view, or `runs` and the named tables alone."""
        connection, scope = in_memory(own), "" if own else "temp"
        markers = {f"runs/{run_id}.parquet" for run_id in runs} or set(self.tables.names("runs"))
        packs = (
            [] if runs else [name for name in self.tables.names("packs") if name.endswith(".runs.parquet")]
        )
        packed: set[str] = set()
        if packs:
            with pq.ParquetFile(self.tables.fetch(packs[-1:])[0]) as file:
                packed = set(file.read(["run_id"])[0].to_pylist())
        # A pack that holds a run whose own file was deleted is out of date.
        if not (in_pack := {f"runs/{id_}.parquet" for id_ in packed}) <= markers:
            packs, packed, in_pack = [], set(), set()
        create_view(connection, "runs", self.tables.fetch([*packs[-1:], *sorted(markers - in_pack)]), scope)
        query = "select run_id, files from runs where suite = coalesce($1, suite)"
        named = connection.execute(query, [suite]).fetchall() if set(tables or TABLES) - {"runs"} else []
        if "labels" in (tables or TABLES):
            connection.register("given", given_labels(self.tables))
            connection.execute(f"create {scope} table labels as {CURRENT}")
            connection.unregister("given")
        for table in set(tables or TABLES) - {"runs", "labels"}:
            pack = [name.replace(".runs.", f".{table}.") for name in packs[-1:] if table in PACKED]
            loose = (files for id_, files in named if not (pack and id_ in packed))
            names = [name for files in loose for name in files if name.startswith(f"{table}/")]
            names = self.tables.names(table) if table in _UNNAMED else pack + names
            create_view(connection, table, self.tables.fetch(names), scope)
        for name, query in VIEWS.items() if "estimates" in (tables or TABLES) else ():
            connection.execute(f"create {scope} view {name} as {query}")
        return connection

    def find_run(self, name: str) -> str:
        """The id that `latest`, an id or a prefix of one stands for."""
        with self.connect(["runs"]) as connection:
            ids = [
                id_
                for (id_,) in connection.execute("select run_id from runs order by finished_at").fetchall()
            ]
        found = ids[-1:] if name == "latest" else [id_ for id_ in ids if name and id_.startswith(name)]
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
        if not self.tables.has(marker := f"runs/{run_id}.parquet"):
            return None
        with pq.ParquetFile(self.tables.fetch([marker])[0]) as file:
            return str(file.read(["verdict"])[0][0])

    def report(self, run_id: str) -> str | None:
        """Where the report that the run wrote is."""
        return str(self.root / "v1" / name) if self.tables.has(name := report_name(run_id)) else None

    def commit(self, run: Mapping[str, Any], attempt: str, files: Sequence[Path]) -> None:
        """Move an attempt's tables into the store, and make the run visible in one step."""
        if self.verdict(run["run_id"]):
            return
        names = [f"{file.stem}/{run['run_id']}.{attempt}.parquet" for file in files]
        for file, name in zip(files, names, strict=True):
            self.tables.put(name, file)
        # Written last: readers take this file as proof that the others exist. One that is there already
        # is this same run, committed by a retry or by another machine.
        row = pa.Table.from_pylist([{**run, "files": names}], TABLES["runs"])
        self.tables.create(f"runs/{run['run_id']}.parquet", row)


def in_memory(own: bool = False) -> duckdb.DuckDBPyConnection:
    """A database takes 25 ms to start, so connections share one, and make only `temp` objects in it.

    A user gets a database of their `own`, whose views its cursors can see too.
    """
    if own:
        return _database.__wrapped__()
    with _CONNECTING:
        return _database().cursor()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # The cache would keep every file that a query has scanned in memory.
    connection = duckdb.connect(config={**settings, "enable_external_file_cache": False})
    connection.execute("set global TimeZone = 'UTC'")
    return connection


def create_view(connection: duckdb.DuckDBPyConnection, table: str, files: list[Path], scope: str) -> None:
    # The empty half supplies the columns that older files lack, and all of them in an empty store.
    query = _empty(table)
    if files:
        # DuckDB takes a path as a pattern, and a folder called a=b as a column.
        paths = ", ".join("'" + glob.escape(str(file)).replace("'", "''") + "'" for file in files)
        options = "union_by_name = true, hive_partitioning = false"
        query += f" union all by name from read_parquet([{paths}], {options})"
    connection.execute(f"create {scope} view {table} as {query}")


@cache
def _empty(table: str) -> str:
    with in_memory() as connection:
        empty = connection.from_arrow(TABLES[table].empty_table())
        columns = (f'null::{kind} as "{name}"' for name, kind in zip(empty.columns, empty.types, strict=True))
        return f"select {', '.join(columns)} where false"


def report_name(run_id: str) -> str:
    return f"reports/{run_id}.html"


def rows(connection: duckdb.DuckDBPyConnection, query: str, *params: object) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = connection.sql(query, params=list(params)).to_arrow_table().to_pylist()
    return found
