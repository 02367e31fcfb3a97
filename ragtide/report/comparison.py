"""What changed between two runs, and why."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from ragtide.history.digest import RunDigest, stored_digest
from ragtide.history.store import Store
from ragtide.language.translation import stored
from ragtide.metrics.diagnosis import STALE, blame, shares
from ragtide.metrics.stats.comparison import FAILED, NOT_APPLICABLE, SYSTEM, VALUE, compare_scores, pair
from ragtide.metrics.stats.estimates import ALL, deciding_slice, slices_of
from ragtide.metrics.stats.unpaired import compare_means
from ragtide.records import Row, Signature

_DESIGN = ("conversation_id", "pair_key", "stratum", "slice", "weight", "answerable")
_MOVERS, _DOCUMENTS, _FAILING = 5, 100, 200


def compare_runs(
    old: RunDigest,
    new: RunDigest,
    gated: Mapping[str, str],
    seed: int,
    most_documents: int | None = _DOCUMENTS,
) -> dict[str, Any]:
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
    before, after = _overall(old), _overall(new)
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
    documents = blame(zip(earlier, later, losses["loss"], strict=True), old.documents, new.documents)
    movers = (
        moves.sort(-pl.col("gain").abs(), "gain", "item_id")
        .group_by("metric", maintain_order=True)
        .head(_MOVERS)
    )
    return {
        "old": old.run_id,
        "new": new.run_id,
        "paired": True,
        "items": {
            "matched": len(matched),
            "only_old": len(old.items) - len(matched),
            "only_new": len(new.items) - len(matched),
        },
        "higher_is_better": {name: row["higher_is_better"] for name, row in after.items()},
        "not_compared": {
            name: _differs(before.get(name), after.get(name)) or _why_no_pairs(waiting.get(name))
            for name in before | after
            if name not in compared
        },
        "rows": rows,
        "newly_failing": {"count": len(failing), "items": failing.head(_FAILING).to_dicts()},
        "causes": _causes(replace(old, items=were), replace(new, items=matched)),
        "documents": documents[:most_documents],
        "documents_count": len(documents),
        "moved_most": movers.join(matched, on="item_id", maintain_order="left")
        .select("item_id", "metric", "old", pl.col("value").alias("new"), "question", "cause")
        .to_dicts(),
    }


def compare_unpaired(old: RunDigest, new: RunDigest, gated: Mapping[str, str]) -> dict[str, Any]:
    """Compare two runs by their means. The result has the keys of `compare_runs`, and no item is matched."""
    before, after = _overall(old), _overall(new)
    not_compared = {
        name: why
        for name in before | after
        if (why := _differs(before.get(name), after.get(name)) or _why_no_means(before[name], after[name]))
    }
    # A metric with nothing scored stays in, since its not-applicable share may be what rose.
    alike = [name for name in after if not _differs(before.get(name), after[name])]
    kept = [name for name in alike if not before[name]["pending"] + after[name]["pending"]]
    were, are = (_scores(run).filter(pl.col("metric").is_in([*kept, SYSTEM])) for run in (old, new))
    rows = compare_means(were, are, gated)
    return {
        "old": old.run_id,
        "new": new.run_id,
        "paired": False,
        "items": {"matched": 0, "only_old": len(old.items), "only_new": len(new.items)},
        "higher_is_better": {name: row["higher_is_better"] for name, row in after.items()},
        "not_compared": not_compared,
        "rows": sorted(rows, key=lambda row: [*after, SYSTEM].index(row["metric"])),
        "newly_failing": {"count": 0, "items": []},
        "causes": _causes(old, new),
        "documents": [],
        "documents_count": 0,
        "moved_most": [],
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


def compare_stored(store: Store, old_id: str, new_id: str, by_item: bool | None = None) -> dict[str, Any]:
    """Compare two stored runs. By default they are paired unless either one's gate had `paired = false`."""
    old, new = stored_digest(store, old_id), stored_digest(store, new_id)
    gated = {row["metric"]: deciding_slice(row["metric"]) for row in new.estimates}
    if by_item is None:
        by_item = old.paired and new.paired
    return compare_runs(old, new, gated, 0) if by_item else compare_unpaired(old, new, gated)


def all_documents(store: Store, comparison: Row) -> list[Row]:
    """Return every blamed document. A comparison holds only the first, which once were 20 and not counted."""
    kept: list[Row] = comparison["documents"]
    if len(kept) >= comparison.get("documents_count", len(kept) + (len(kept) == 20)):
        return kept
    old, new = (stored_digest(store, comparison[side]) for side in ("old", "new"))
    return list(compare_runs(old, new, {}, 0, most_documents=None)["documents"])


def _overall(run: RunDigest) -> dict[str, Row]:
    return {row["metric"]: row for row in run.estimates if row["slice"] == ALL}


def _causes(old: RunDigest, new: RunDigest) -> dict[str, dict[str, float]]:
    # Causes are read from the scores, so other metrics or another judge give other causes.
    runs = {"old": old, "new": new} if _signatures(old) == _signatures(new) else {"new": new}
    found = {name: shares(run.items.select("cause", "weight").iter_rows()) for name, run in runs.items()}
    causes = {cause: 0.0 for own in found.values() for cause in own}
    return {name: causes | own for name, own in found.items()}


def _signatures(run: RunDigest) -> set[str]:
    return {
        row["signature"]
        for row in run.estimates
        if not Signature.parse(row["signature"]).is_labelled_by_people
    }


def _scores(run: RunDigest) -> pl.DataFrame:
    design = run.items.select("item_id", *_DESIGN, "cause")
    status = pl.when("call_failed").then(pl.lit(FAILED)).otherwise(pl.lit("scored"))
    calls = run.items.select("item_id", metric=pl.lit(SYSTEM), signature=pl.lit(""), status=status)
    scores = pl.concat([run.scores, calls], how="diagonal")
    # A stale reference is not the system's doing, so it must not add to the not-applicable share.
    is_stale = (pl.col("cause") == STALE) & (pl.col("status") == NOT_APPLICABLE)
    return (
        scores.join(design, on="item_id", maintain_order="left")
        .with_columns(slices=slices_of(), status=pl.when(is_stale).then(pl.lit(STALE)).otherwise("status"))
        .drop("cause")
    )


def _differs(old: Row | None, new: Row | None) -> str:
    """Return why two estimates are not of the same metric, or nothing if they are."""
    if old is None or new is None:
        return (
            stored("the old run does not have it") if old is None else stored("the new run does not have it")
        )
    if old["signature"] != new["signature"]:
        return stored("its signature changed from {old} to {new}", old=old["signature"], new=new["signature"])
    return ""


def _why_no_means(old: Row, new: Row) -> str:
    # The answers that people have labelled so far need not be a random part of their run.
    if waiting := old["pending"] + new["pending"]:
        return stored("some answers ({count:,}) have no label yet", count=waiting)
    if not (old["scored"] and new["scored"]):
        return (
            stored("nothing is scored in the new run")
            if old["scored"]
            else stored("nothing is scored in the old run")
        )
    return ""


def _why_no_pairs(waiting: int | None) -> str:
    if waiting:
        return stored("some answers ({count:,}) have a label in only one of the runs", count=waiting)
    return stored("no item is scored in both runs")
