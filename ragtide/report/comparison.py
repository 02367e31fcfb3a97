"""What changed between two runs, and why."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import polars as pl

from ragtide.history.store import Store
from ragtide.metrics.comparison import compare_scores, pair
from ragtide.metrics.diagnosis import blame, shares
from ragtide.metrics.estimates import ALL, deciding_slice, slices_of
from ragtide.report.items import RunItems, run_items

_ITEM = {
    "conversation_id": pl.String,
    "content_hash": pl.String,
    "stratum": pl.String,
    "slice": pl.String,
    "weight": pl.Float64,
    "answerable": pl.Boolean,
}
_SCORE = {
    "item_id": pl.String,
    "metric": pl.String,
    "signature": pl.String,
    "status": pl.String,
    "value": pl.Float64,
    "passed": pl.Boolean,
}
_MOVERS, _DOCUMENTS = 5, 20


def compare_runs(old: RunItems, new: RunItems, gated: Mapping[str, str], seed: int) -> dict[str, Any]:
    """`gated` gives the slice that decides for each metric; the other rows are for exploring."""
    pairs = pair(_scores(old), _scores(new))
    rows = compare_scores(pairs, dict(gated), seed)
    before, after = (
        {row["metric"]: row for row in run.estimates if row["slice"] == ALL} for run in (old, new)
    )
    rows.sort(key=lambda row: list(after).index(row["metric"]))
    compared = {row["metric"] for row in rows if row["measure"] == "value"}
    matched = [
        item_id
        for item_id, item in new.items.items()
        if old.items.get(item_id, {}).get("content_hash") == item["content_hash"]
    ]
    # A gain is positive, whichever way the metric runs.
    sign = pl.col("metric").replace_strict(
        {name: 1 if row["higher_is_better"] else -1 for name, row in after.items()}, return_dtype=pl.Int8
    )
    moves = pairs.with_columns(gain=(pl.col("value") - pl.col("old")) * sign).filter(
        pl.col("gain").abs() > 1e-9
    )
    # Declining an unanswerable question is no loss.
    moves = moves.filter(pl.col("answerable") | (pl.col("metric") != "refusal"))
    total = sum(new.items[item_id]["weight"] for item_id in matched) * len(compared)
    losses: dict[str, float] = defaultdict(float)
    for item_id, gain in moves.select("item_id", "gain").iter_rows():
        losses[item_id] -= gain * new.items[item_id]["weight"] / total
    worse = [(old.items[item_id], new.items[item_id], loss) for item_id, loss in losses.items() if loss > 0]
    return {
        "old": old.run_id,
        "new": new.run_id,
        "items": {
            "matched": len(matched),
            "only_old": len(old.items) - len(matched),
            "only_new": len(new.items) - len(matched),
        },
        "higher_is_better": {name: row["higher_is_better"] for name, row in after.items()},
        "not_compared": {
            name: _why_not(before.get(name), after.get(name))
            for name in before | after
            if name not in compared
        },
        "rows": rows,
        "causes": {
            name: shares([run.items[item_id] for item_id in matched])
            for name, run in (("old", old), ("new", new))
        },
        "documents": blame(worse, old.documents, new.documents)[:_DOCUMENTS],
        "moved_most": [
            {"item_id": row["item_id"], "metric": row["metric"], "old": row["old"], "new": row["value"]}
            | {key: new.items[row["item_id"]][key] for key in ("question", "cause")}
            for row in moves.sort(-pl.col("gain").abs(), "gain", "item_id")
            .group_by("metric", maintain_order=True)
            .head(_MOVERS)
            .to_dicts()
        ],
    }


def compare_stored(store: Store, old_id: str, new_id: str) -> dict[str, Any]:
    old, new = run_items(store, old_id), run_items(store, new_id)
    return compare_runs(old, new, {row["metric"]: deciding_slice(row["metric"]) for row in new.estimates}, 0)


def _scores(run: RunItems) -> pl.DataFrame:
    rows = [
        {key: item[key] for key in _ITEM} | {key: score[key] for key in _SCORE}
        for item in run.items.values()
        for score in item["scores"].values()
    ]
    return pl.DataFrame(rows, schema=_ITEM | _SCORE).with_columns(slices=slices_of())


def _why_not(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> str:
    if old is None or new is None:
        return f"the {'old' if old is None else 'new'} run does not have it"
    if old["signature"] != new["signature"]:
        return f"its signature changed from {old['signature']} to {new['signature']}"
    return "no item is scored in both runs"
