"""What changed between two runs, and why."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ragtide.history.store import Store
from ragtide.metrics.comparison import compare_scores, pair
from ragtide.metrics.diagnosis import blame, shares
from ragtide.metrics.estimates import ALL, deciding_slice, slices_of
from ragtide.report.outline import Outline, stored_outline

_DESIGN = ("conversation_id", "content_hash", "stratum", "slice", "weight", "answerable")
_MOVERS, _DOCUMENTS = 5, 20


def compare_runs(old: Outline, new: Outline, gated: Mapping[str, str], seed: int) -> dict[str, Any]:
    """`gated` gives the slice that decides for each metric; the other rows are for exploring."""
    pairs = pair(_scores(old), _scores(new))
    # Only unchanged answers bring their labels along, so those pairs alone could never show a change.
    lopsided = pairs.filter((pl.col("status") == "pending") != (pl.col("old_status") == "pending"))
    waiting = dict(
        lopsided.filter(pl.any_horizontal(pl.col("status", "old_status") == "scored"))["metric"]
        .value_counts()
        .iter_rows()
    )
    pairs = pairs.filter(~pl.col("metric").is_in(list(waiting)))
    rows = compare_scores(pairs, dict(gated), seed)
    before, after = (
        {row["metric"]: row for row in run.estimates if row["slice"] == ALL} for run in (old, new)
    )
    rows.sort(key=lambda row: list(after).index(row["metric"]))
    compared = {row["metric"] for row in rows if row["measure"] == "value"}
    matched = new.items.join(old.items, on=["item_id", "content_hash"], how="semi", maintain_order="left")
    were = old.items.join(matched, on="item_id", how="semi", maintain_order="left")
    # A gain is positive, whichever way the metric runs.
    sign = pl.col("metric").replace_strict(
        {name: 1 if row["higher_is_better"] else -1 for name, row in after.items()}, return_dtype=pl.Int8
    )
    moves = pairs.with_columns(gain=(pl.col("value") - pl.col("old")) * sign).filter(
        pl.col("gain").abs() > 1e-9
    )
    # Declining an unanswerable question is no loss.
    moves = moves.filter(pl.col("answerable") | (pl.col("metric") != "refusal"))
    losses = (
        moves.group_by("item_id")
        .agg(pl.col("gain").sum())
        .join(matched.select("item_id", "weight"), on="item_id")
        .select(
            "item_id", loss=-pl.col("gain") * pl.col("weight") / (matched["weight"].sum() * len(compared))
        )
        .filter(pl.col("loss") > 0)
        .sort("item_id")
    )
    earlier, later = (
        losses.join(run.items, on="item_id", maintain_order="left").iter_rows(named=True)
        for run in (old, new)
    )
    movers = (
        moves.sort(-pl.col("gain").abs(), "gain", "item_id")
        .group_by("metric", maintain_order=True)
        .head(_MOVERS)
    )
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
            name: _why_not(before.get(name), after.get(name), waiting.get(name))
            for name in before | after
            if name not in compared
        },
        "rows": rows,
        "causes": {
            name: shares(items.select("cause", "weight").iter_rows())
            for name, items in (("old", were), ("new", matched))
            # Causes are read from the scores, so other metrics or another judge give other causes.
            if name == "new" or _signatures(old) == _signatures(new)
        },
        "documents": blame(zip(earlier, later, losses["loss"], strict=True), old.documents, new.documents)[
            :_DOCUMENTS
        ],
        "moved_most": movers.join(matched, on="item_id", maintain_order="left")
        .select("item_id", "metric", "old", pl.col("value").alias("new"), "question", "cause")
        .to_dicts(),
    }


def compare_stored(store: Store, old_id: str, new_id: str) -> dict[str, Any]:
    old, new = stored_outline(store, old_id), stored_outline(store, new_id)
    return compare_runs(old, new, {row["metric"]: deciding_slice(row["metric"]) for row in new.estimates}, 0)


def _signatures(run: Outline) -> set[str]:
    return {row["signature"] for row in run.estimates if "|human_label:" not in row["signature"]}


def _scores(run: Outline) -> pl.DataFrame:
    design = run.items.select("item_id", *_DESIGN)
    return run.scores.join(design, on="item_id", maintain_order="left").with_columns(slices=slices_of())


def _why_not(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None, waiting: int | None) -> str:
    if old is None or new is None:
        return f"the {'old' if old is None else 'new'} run does not have it"
    if old["signature"] != new["signature"]:
        return f"its signature changed from {old['signature']} to {new['signature']}"
    if waiting:
        return f"some answers ({waiting:,}) have a label in only one of the runs"
    return "no item is scored in both runs"
