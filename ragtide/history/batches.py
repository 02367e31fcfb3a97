"""A run's items in batches, so that a large run is never in memory whole."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import duckdb

from ragtide.files import io_errors
from ragtide.history.items import join_items
from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.records import Row

SIZE = 2000
_BY_ITEM = ("items", "retrievals", "contexts", "answers", "scores", "diagnoses")


def item_batches(store: Store, run_id: str, whole_conversations: bool = False) -> Iterator[list[Row]]:
    """Yield a committed run's joined items in their order, or with each conversation in one batch.

    Each table is read once, and its rows wait in a temporary file for each batch.
    """
    with tempfile.TemporaryDirectory(prefix="ragtide-") as folder, io_errors(Path(folder)):
        with connect(store, [*_BY_ITEM, "estimates"], runs=[run_id]) as connection:
            estimates = rows(connection, "from estimates")
            places: dict[str, int] = {}
            batch_of = {}
            for block in _blocks(connection, "select item_id, conversation_id from items"):
                for row in block:
                    key = row["conversation_id" if whole_conversations else "item_id"]
                    batch_of[row["item_id"]] = places.setdefault(key, len(places)) // SIZE
            for table in _BY_ITEM:
                for block in _blocks(connection, f"from {table}"):
                    _put_aside(Path(folder), table, block, batch_of)
        for number in sorted(set(batch_of.values())):
            tables = _taken_back(Path(folder, str(number)))
            tables["estimates"] = estimates
            yield list(join_items(tables.__getitem__).values())


def item_marks(store: Store, run_id: str) -> Iterator[Row]:
    """Yield only the `tags`, `must_pass` and `evidence` of each of a run's items."""
    with connect(store, ["items"], runs=[run_id]) as connection:
        for block in _blocks(connection, "select map_keys(tags) as tags, must_pass, evidence from items"):
            yield from block


def _blocks(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[list[Row]]:
    for block in connection.sql(query).to_arrow_reader(1000):
        yield block.to_pylist()


def _put_aside(folder: Path, table: str, block: list[Row], batch_of: dict[str, int]) -> None:
    by_batch = defaultdict(list)
    for row in block:
        by_batch[batch_of[row["item_id"]]].append(row)
    for number, own in by_batch.items():
        with (folder / str(number)).open("ab") as file:
            pickle.dump((table, own), file)


def _taken_back(path: Path) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = defaultdict(list)
    with path.open("rb") as file:
        while file.peek(1):
            table, own = pickle.load(file)
            tables[table] += own
    path.unlink()
    return tables
