"""A run, item by item."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.records import Row, Tables

_TABLES = ("items", "retrievals", "contexts", "answers", "scores", "diagnoses", "estimates")


def join_items(table: Tables) -> dict[str, Row]:
    """Return the items by id, each with its `contexts`, `answer`, `scores` by metric, and `cause`.

    `sources` holds each context's source, spelt as the gold id that it matches if there is one.
    """
    # The scores' order is the suite's, whatever order their rows come in.
    metrics = dict.fromkeys(row["metric"] for row in table("estimates"))
    items: dict[str, Row] = {
        row["item_id"]: row
        | {
            "tags": dict(row["tags"]),
            "retrieved": False,
            "retrieval_error": None,
            "contexts": [],
            "sources": [],
            "answer": None,
            "scores": dict.fromkeys(metrics),
            "cause": None,
        }
        for row in table("items")
    }
    for row in table("retrievals"):
        items[row["item_id"]] |= {"retrieved": row["status"] == "ok", "retrieval_error": row["error"]}
    for row in table("contexts"):
        items[row["item_id"]]["contexts"].append({key: row[key] for key in ("text", "source", "score")})
        items[row["item_id"]]["sources"].append(row["gold_id"] or row["source"])
    for row in table("answers"):
        items[row["item_id"]]["answer"] = row
    for row in table("scores"):
        items[row["item_id"]]["scores"][row["metric"]] = row
    for row in table("diagnoses"):
        items[row["item_id"]]["cause"] = row["cause"]
    return items


def run_items(store: Store, run_id: str, only: Collection[str] | None = None) -> dict[str, Row]:
    """Return a committed run's joined items: all of them, or `only` those of these ids."""
    with connect(store, _TABLES, runs=[run_id]) as connection:

        def table(name: str) -> list[Row]:
            if only is None or name == "estimates":
                return rows(connection, f"from {name}")
            # Rows are filtered here, because a join would not keep turns and passages in their order.
            batches = connection.sql(f"from {name}").to_arrow_reader(1000)
            wanted = pa.array(list(only), pa.string())
            return [row for b in batches for row in b.filter(pc.is_in(b["item_id"], wanted)).to_pylist()]

        return join_items(table)
