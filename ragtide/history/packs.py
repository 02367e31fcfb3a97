"""Packs: copies of many runs' small tables in one file each, so that a query need not open a file per run.

A pack is only a copy. One that is damaged, or that holds a deleted or damaged run, is passed over.
"""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.history.parquet_sql import scan
from ragtide.history.storage import Storage

PACKED = ("estimates", "comparisons", "stages", "runs")
"""Queries read these small tables across many runs."""
KEY_HASH = "('0x' || left(md5(key), 15))::bigint"
"""This stands for a call's key in a pack's index. Unlike DuckDB's `hash`, it is the same in every version."""
_HOLDERS = f"""
select distinct run_id from (
    from (from {{index}} where key_hash in (select {KEY_HASH} from sought)) join runs using (run_id)
    qualify row_number() over (partition by key_hash, status order by finished_at desc) = 1)
"""


@dataclass(frozen=True)
class Pack:
    stem: str
    runs: frozenset[str]
    has_index: bool
    """The index, the file `keys`, says which run holds each judge call. Version 0.1 wrote none."""

    def file(self, table: str) -> str:
        return f"{self.stem}.{table}.parquet"


def stems(names: Collection[str]) -> list[str]:
    """Return the stems of the finished packs among these files, oldest first."""
    return sorted(name.removesuffix(".runs.parquet") for name in names if name.endswith(".runs.parquet"))


def current_pack(storage: Storage, ids: Collection[str]) -> Pack | None:
    """Return the newest pack, if it is sound and holds no run but these."""
    names = storage.names("packs")
    stem = max(stems(names), default=None)
    if not stem or not is_intact(storage, stem, PACKED, names):
        return None
    with pq.ParquetFile(storage.fetch([f"{stem}.runs.parquet"])[0]) as file:
        runs = frozenset(file.read(["run_id"], use_threads=False)[0].to_pylist())
    if not runs or not runs.issubset(ids):
        return None
    return Pack(stem, runs, f"{stem}.sums.parquet" in names)


def write_checksums(storage: Storage, stem: str, tables: Sequence[str]) -> None:
    """Record a pack's checksums. Each pack is made from the last, so damage would be handed on."""
    paths = storage.fetch([f"{stem}.{table}.parquet" for table in tables])
    storage.create(f"{stem}.sums.parquet", pa.table({"table": tables, "crc32": list(map(_checksum, paths))}))


def is_intact(storage: Storage, stem: str, tables: Sequence[str], names: Collection[str]) -> bool:
    """Return whether these files of a pack are sound, and match its checksums if `names` includes any."""
    files, sums = [f"{stem}.{table}.parquet" for table in tables], f"{stem}.sums.parquet"
    if sums not in names:
        return not storage.faults(files)
    if storage.faults([sums, *files]):
        return False
    recorded, *paths = storage.fetch([sums, *files])
    with pq.ParquetFile(recorded) as file:
        expected = {tuple(row.values()) for row in file.read(use_threads=False).to_pylist()}
    return expected.issuperset(zip(tables, map(_checksum, paths), strict=True))


def sound_index(storage: Storage, pack: Pack) -> list[Path]:
    """Return the file of the pack's index, or no file if it is missing or damaged."""
    if pack.has_index and is_intact(storage, pack.stem, ["keys"], [pack.file("sums")]):
        return storage.fetch([pack.file("keys")])
    return []


def runs_without(
    connection: duckdb.DuckDBPyConnection, storage: Storage, pack: Pack, keys: Collection[str]
) -> frozenset[str]:
    """Return the packed runs that hold no latest call, of any status, under one of these keys."""
    index = sound_index(storage, pack)
    if not index:
        return frozenset()
    connection.register("sought", pa.table({"key": pa.array(list(keys), pa.string())}))
    holders = connection.execute(_HOLDERS.format(index=scan(index))).fetchall()
    connection.unregister("sought")
    return pack.runs.difference(run_id for (run_id,) in holders)


def _checksum(path: Path) -> int:
    return _crc32(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=64)
def _crc32(path: Path, _changed_at: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
