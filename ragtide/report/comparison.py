"""What changed between two runs, and why."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ragtide.history.digest import RunDigest, stored_digest
from ragtide.history.store import Store
from ragtide.metrics.diagnosis import blame, shares
from ragtide.metrics.stats.comparison import FAILED, SYSTEM, VALUE, compare_scores, pair
from ragtide.metrics.stats.estimates import ALL, deciding_slice, slices_of
from ragtide.records import Signature

_DESIGN = ("conversation_id", "pair_key", "stratum", "slice", "weight", "answerable")
_MOVERS, _DOCUMENTS, _FAILING = 5, 20, 200


def compare_runs(old: RunDigest, new: RunDigest, gated: Mapping[str, str], seed: int) -> dict[str, Any]:
    """Compare two runs item by item.

    `gated` gives the slice that decides for each metric; the other rows are for exploring.
    """
    pairs = paired(old, new)
    # Only unchanged answers bring their labels along, so those pairs alone could never show a change.
    labelled_in_one_run = pairs.filter((pl.col("status") == "pending") != (pl.col("old_status") == "pending"))
    waiting = dict(
        labelled_in_one_run.filter(pl.any_horizontal(pl.col("status", "old_status") == "scored"))["metric"]
        .value_counts()
        .iter_rows()
    )
    pairs = pairs.filter(~pl.col("metric").is_in(list(waiting)))
    rows = compare_scores(pairs, gated, seed)
    failing = _newly_failing(old, new, pairs, gated)
    pairs = pairs.filter(pl.col("metric") != SYSTEM)
    before, after = (
        {row["metric"]: row for row in run.estimates if row["slice"] == ALL} for run in (old, new)
    )
    rows.sort(key=lambda row: [*after, SYSTEM].index(row["metric"]))
    compared = {row["metric"] for row in rows if row["measure"] == VALUE}
    matched = new.items.join(old.items, on=["item_id", "pair_key"], how="semi", maintain_order="left")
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
        "newly_failing": {"count": len(failing), "items": failing.head(_FAILING).to_dicts()},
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


def paired(old: RunDigest, new: RunDigest) -> pl.DataFrame:
    """Return the scores of both runs side by side, and under `SYSTEM` whether each item's call failed."""
    return pair(_scores(old), _scores(new))


def _newly_failing(
    old: RunDigest, new: RunDigest, pairs: pl.DataFrame, gated: Mapping[str, str]
) -> pl.DataFrame:
    """Return the items that passed a gated metric and now fail it, or whose call newly fails, worst first."""
    passed = old.scores.filter("passed").select("item_id", "metric")
    fails = pairs.filter(~pl.col("passed"), pl.col("metric").is_in(list(gated)))
    crashes = pairs.filter(metric=SYSTEM, status=FAILED, old_status="scored")
    return (
        pl.concat([fails.join(passed, on=["item_id", "metric"], how="semi", maintain_order="left"), crashes])
        .group_by("item_id")
        .agg(metrics="metric")
        .join(new.items.select("item_id", "question", "cause"), on="item_id")
        .sort(pl.col("metrics").list.len(), "item_id", descending=[True, False])
    )


def compare_stored(store: Store, old_id: str, new_id: str) -> dict[str, Any]:
    old, new = stored_digest(store, old_id), stored_digest(store, new_id)
    return compare_runs(old, new, {row["metric"]: deciding_slice(row["metric"]) for row in new.estimates}, 0)


def _signatures(run: RunDigest) -> set[str]:
    return {
        row["signature"]
        for row in run.estimates
        if not Signature.parse(row["signature"]).is_labelled_by_people
    }


def _scores(run: RunDigest) -> pl.DataFrame:
    design = run.items.select("item_id", *_DESIGN)
    status = pl.when("call_failed").then(pl.lit(FAILED)).otherwise(pl.lit("scored"))
    calls = run.items.select("item_id", metric=pl.lit(SYSTEM), signature=pl.lit(""), status=status)
    scores = pl.concat([run.scores, calls], how="diagonal")
    return scores.join(design, on="item_id", maintain_order="left").with_columns(slices=slices_of())


def _why_not(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None, waiting: int | None) -> str:
    if old is None or new is None:
        return f"the {'old' if old is None else 'new'} run does not have it"
    if old["signature"] != new["signature"]:
        return f"its signature changed from {old['signature']} to {new['signature']}"
    if waiting:
        return f"some answers ({waiting:,}) have a label in only one of the runs"
    return "no item is scored in both runs"
