"""A run, item by item."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ragtide.history.store import Store, rows

Row = dict[str, Any]
_TABLES = ("items", "retrievals", "contexts", "answers", "scores", "diagnoses", "documents", "estimates")


@dataclass(frozen=True)
class RunItems:
    run_id: str
    items: dict[str, Row]
    """By id, each with its `contexts`, its `answer`, its `scores` by metric, and its `cause`."""
    documents: dict[str, str]
    estimates: list[Row]


def assemble(run_id: str, table: Callable[[str], Iterable[Row]]) -> RunItems:
    items: dict[str, Row] = {
        row["item_id"]: row
        | {
            "tags": dict(row["tags"]),
            "retrieved": False,
            "retrieval_failed": False,
            "contexts": [],
            "answer": None,
            "scores": {},
            "cause": None,
        }
        for row in table("items")
    }
    for row in table("retrievals"):
        items[row["item_id"]]["retrieved" if row["status"] == "ok" else "retrieval_failed"] = True
    for row in table("contexts"):
        items[row["item_id"]]["contexts"].append({key: row[key] for key in ("text", "source", "score")})
    for row in table("answers"):
        items[row["item_id"]]["answer"] = row
    for row in table("scores"):
        items[row["item_id"]]["scores"][row["metric"]] = row
    for row in table("diagnoses"):
        items[row["item_id"]]["cause"] = row["cause"]
    return RunItems(
        run_id, items, {row["source"]: row["hash"] for row in table("documents")}, list(table("estimates"))
    )


def run_items(store: Store, run_id: str) -> RunItems:
    with store.connect(_TABLES, run_id=run_id) as connection:
        return assemble(run_id, lambda name: rows(connection, f"from {name}"))
