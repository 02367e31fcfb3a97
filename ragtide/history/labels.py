"""People's labels. Each is a new file, so raters never wait for each other, and undo rewrites nothing."""

import secrets
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.history.packs import is_intact
from ragtide.history.schemas import TABLES
from ragtide.history.storage import Storage
from ragtide.records import Row

LATEST = "from given qualify row_number() over (partition by subject, rater order by file desc) = 1"
"""This selects each rater's latest row on each subject. A row without a label undoes the one before it."""
CURRENT = f"from ({LATEST}) where label is not null order by file, item_id"
SKIPPED = "skipped"
"""A row without a label has this as `drawn` where the rater skipped the item. It may hold a comment."""


def add_labels(storage: Storage, labels: Iterable[Row]) -> None:
    name = f"labels/{time.time_ns():020}{secrets.token_hex(2)}.parquet"
    if rows := [label | {"labelled_at": datetime.now(UTC), "file": name} for label in labels]:
        storage.create(name, pa.Table.from_pylist(rows, TABLES["labels"]))


def given_labels(storage: Storage) -> pa.Table:
    """Return every label ever given, from the newest pack and the files that came after it."""
    names = storage.names("packs")
    newest = [name for name in names if name.endswith(".labels.parquet")][-1:]
    intact = [name for name in newest if is_intact(storage, name.partition(".")[0], ["labels"], names)]
    packed = [_read(path) for path in storage.fetch(intact)]
    known = {name for pack in packed for name in pack["file"].to_pylist()}
    later = storage.fetch(storage.sound([name for name in storage.names("labels") if name not in known]))
    tables = [TABLES["labels"].empty_table(), *packed, *map(_read, later)]
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


@lru_cache(maxsize=20_000)
def _read(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)
