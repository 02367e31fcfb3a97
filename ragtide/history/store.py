"""A store: immutable parquet files under `v1/`, on disk or on S3, read through DuckDB in memory."""

import threading
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ragtide.errors import BadInput, DamagedRun
from ragtide.files import PathLike, io_errors
from ragtide.history.damage import TRUSTING, care, rereading
from ragtide.history.labels import CURRENT, given_labels
from ragtide.history.packs import PACKED, Pack, current_pack, runs_without
from ragtide.history.parquet_sql import scan
from ragtide.history.privacy import make_private
from ragtide.history.schemas import TABLES, VIEWS
from ragtide.history.storage import S3Storage, Storage

_UNNAMED = ("runs", "baselines", "calibrations", "labels")
"""No run lists the files of these tables."""
_LATEST = "select run_id from runs where trigger != 'sweep' order by finished_at desc limit 1"
_CONNECTING = threading.Lock()


class Store:
    per_run = tuple(table for table in TABLES if table not in _UNNAMED)

    def __init__(self, root: PathLike) -> None:
        self.root = root
        self.tables = Storage(root / "v1") if isinstance(root, Path) else S3Storage(root / "v1")
        self.work = self.tables.local.with_name("work")
        """This folder holds the journals of unfinished runs, and is always on this machine."""
        self._files: dict[str, list[str]] = {}
        """This caches the files that each run lists."""

    def check_writable(self) -> None:
        self.tables.check_writable()

    def make_work(self) -> Path:
        with io_errors(self.work):
            make_private(self.work)
        return self.work

    def connect(
        self,
        tables: Collection[str] = (),
        *,
        runs: Collection[str] = (),
        own: bool = False,
        damaged_too: bool = False,
        call_keys: Collection[str] | None = None,
    ) -> duckdb.DuckDBPyConnection:
        """Open the committed runs as of now: every view, or `runs` and the named tables alone.

        A damaged run is named and left out, and is an error if it is among `runs`. With `damaged_too`, only
        its `runs` file has to be sound. With `call_keys`, `calls` may lack all but the latest call of each
        status under those keys, which spares opening a file of every run.
        """
        return rereading(lambda: self._connect(set(tables or TABLES), runs, own, damaged_too, call_keys))

    def find_run(self, name: str, sweeps_too: bool = False) -> str:
        """Return the id that `latest`, an id or a prefix of one stands for. A sweep is never the latest."""
        if name == "latest":
            with self.connect(["runs"]) as connection:
                last = rows(connection, _LATEST)
            found = [run["run_id"] for run in last]
        else:
            found = [run_id for run_id in self._run_ids() if name and run_id.startswith(name)]
        if len(found) > 1:
            raise BadInput(f'"{name}" begins {len(found)} run ids. Give more of the id.')
        if not found:
            raise BadInput(
                f'{self.root}: no finished run is called "{name}". '
                "List them with `ragtide runs`, or name another store with --store."
            )
        if self.is_sweep(found[0]) and not sweeps_too:
            raise BadInput(
                f"{found[0]} is a sweep, which only `show`, `report` and `delete` take. Name a run."
            )
        return str(found[0])

    def is_sweep(self, run_id: str) -> bool:
        with self.connect(["runs"], runs=[run_id]) as connection:
            return bool(rows(connection, "select 1 from runs where trigger = 'sweep'"))

    def is_committed(self, run_id: str) -> bool:
        return self.tables.has(_marker(run_id))

    def is_readable(self, run_id: str) -> bool:
        try:
            self.connect(["runs"], runs=[run_id]).close()
        except DamagedRun:
            return False
        return True

    def files_of(self, table: str, ids: Collection[str]) -> list[str]:
        """Return the files of a table that these runs list. A connection must have opened the runs."""
        return [
            name for run_id in sorted(ids) for name in self._files[run_id] if name.startswith(f"{table}/")
        ]

    def _run_ids(self) -> list[str]:
        return [name.removeprefix("runs/").removesuffix(".parquet") for name in self.tables.names("runs")]

    def _connect(
        self,
        tables: set[str],
        runs: Collection[str],
        own: bool,
        damaged_too: bool,
        call_keys: Collection[str] | None,
    ) -> duckdb.DuckDBPyConnection:
        connection, scope = in_memory(own), "" if own else "temp"
        ids = self._sound({run_id: [_marker(run_id)] for run_id in runs or self._run_ids()}, bool(runs))
        pack = self._view_of_runs(connection, scope, ids, may_use_pack=not runs)
        if not damaged_too:
            if care.get() != TRUSTING or not ids <= self._files.keys():
                self._files |= dict(connection.execute("select run_id, files from runs").fetchall())
            # A file that holds a different run from the one in its name is a stray copy.
            files = {run_id: self._files[run_id] for run_id in ids if run_id in self._files}
            if (whole := self._sound(files, bool(runs))) != ids:
                ids = whole
                connection.execute("drop view runs")
                pack = self._view_of_runs(connection, scope, ids, may_use_pack=True)
        if "labels" in tables:
            self._open_labels(connection, scope)
        for table in tables - {"runs", "labels"}:
            if table in _UNNAMED:
                names = self.tables.sound(self.tables.names(table))
            elif pack and table in PACKED:
                names = [pack.file(table), *self.files_of(table, ids - pack.runs)]
            elif pack and table == "calls" and call_keys is not None:
                names = self.files_of(table, ids - runs_without(connection, self.tables, pack, call_keys))
            else:
                names = self.files_of(table, ids)
            create_view(connection, table, self.tables.fetch(names), scope)
        # Only users query these views.
        if own and "estimates" in tables:
            for name, query in VIEWS.items():
                connection.execute(f"create view {name} as {query}")
        return connection

    def _open_labels(self, connection: duckdb.DuckDBPyConnection, scope: str) -> None:
        given = given_labels(self.tables)
        if not len(given):
            create_view(connection, "labels", [], scope)
            return
        connection.register("given", given)
        connection.execute(f"create {scope} table labels as {CURRENT}")
        connection.unregister("given")

    def _view_of_runs(
        self, connection: duckdb.DuckDBPyConnection, scope: str, ids: set[str], may_use_pack: bool
    ) -> Pack | None:
        """Create the view `runs`, and return the pack that it reads."""
        pack = current_pack(self.tables, ids) if may_use_pack else None
        names = [pack.file("runs")] if pack else []
        names += map(_marker, sorted(ids - pack.runs if pack else ids))
        create_view(connection, "runs", self.tables.fetch(names), scope)
        return pack

    def _sound(self, files: Mapping[str, Sequence[str]], required: bool) -> set[str]:
        """Return the runs whose files are all sound."""
        faults, sound = self.tables.faults([name for own in files.values() for name in own]), set()
        if not faults:
            return set(files)
        for run_id, own in files.items():
            if not (name := next((name for name in own if name in faults), None)):
                sound.add(run_id)
            elif not self.is_committed(run_id):
                if required:
                    raise DamagedRun(f"Run {run_id} has been deleted.")
            else:
                text = f"Run {run_id} is damaged, and is left out: v1/{name} {faults[name]}. "
                text += f"Restore the file, or remove the run with `ragtide delete {run_id}`."
                if required:
                    raise DamagedRun(text)
                self.tables.report(text)
        return sound

    def report(self, run_id: str) -> str | None:
        """Return the location of the run's report, or None if it has none."""
        return str(self.root / "v1" / name) if self.tables.has(name := report_name(run_id)) else None

    def commit(self, run: Mapping[str, Any], attempt: str, files: Sequence[Path]) -> None:
        """Move an attempt's tables into the store, and make the run visible in one step."""
        if self.is_committed(run["run_id"]):
            return
        names = [f"{file.stem}/{run['run_id']}.{attempt}.parquet" for file in files]
        for file, name in zip(files, names, strict=True):
            self.tables.put(name, file)
        # Written last: readers take this file as proof that the others exist. One that is there already
        # is this same run, committed by a retry or by another machine.
        row = pa.Table.from_pylist([{**run, "files": names}], TABLES["runs"])
        self.tables.create(_marker(run["run_id"]), row)


def _marker(run_id: str) -> str:
    return f"runs/{run_id}.parquet"


def in_memory(own: bool = False) -> duckdb.DuckDBPyConnection:
    """Return a connection to an in-memory database.

    A database takes 25 ms to start, so connections share one, and make only `temp` objects in it. A user gets
    a database of their `own`, whose views its cursors can see too.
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
        query += f" union all by name from {scan(files)}"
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
