"""A stored run, item by item."""

from typing import Any

from ragtide.history.store import Store, rows


def run_items(store: Store, run_id: str) -> list[dict[str, Any]]:
    """Each item with its `contexts`, its `answer` and its `scores` by metric."""
    with store.connect(["items", "contexts", "answers", "scores"], run_id=run_id) as connection:
        items: dict[str, dict[str, Any]] = {
            row["item_id"]: row | {"tags": dict(row["tags"]), "contexts": [], "answer": None, "scores": {}}
            for row in rows(connection, "from items")
        }
        for row in rows(connection, "select item_id, text, source, score from contexts order by rank"):
            items[row.pop("item_id")]["contexts"].append(row)
        for row in rows(connection, "from answers"):
            items[row["item_id"]]["answer"] = row
        for row in rows(connection, "from scores"):
            items[row["item_id"]]["scores"][row["metric"]] = row
    return list(items.values())
