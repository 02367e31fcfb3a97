"""Two runs, item by item: paired differences with intervals and adjusted p-values."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ragtide.metrics.stats.estimates import ALL, deciding_slice, moments
from ragtide.metrics.stats.student import critical_t

VALUE, NOT_APPLICABLE, FAILED = "value", "not_applicable", "failed"
"""A comparison's row measures either the scores or the share of items that have one of these statuses."""
SYSTEM = "(system)"
"""This is the `metric` of the row that compares how often the system's own call failed."""
ALPHA = 0.05
_FLIPS, _MOST_FLIPPED = 10_000, 400
_KEYS = ["metric", "slice"]


def pair(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Return the scores that can be compared: those of the same item and signature in both runs.

    Each frame has a score's columns with its item's. Weights are recomputed, so that the matched
    conversations of a stratum stand for all of it.
    """
    keys = ["item_id", "metric", "pair_key", "signature"]
    conversations = pl.col("conversation_id").n_unique().over("metric", "stratum")
    return (
        new.with_columns(size=pl.col("weight") * conversations)
        .join(old.select(*keys, old="value", old_status="status"), on=keys, maintain_order="left")
        .with_columns(weight=pl.col("size") / conversations)
    )


def differences(pairs: pl.DataFrame, measure: str, seed: int) -> list[dict[str, Any]]:
    """Return new minus old: of the values per metric and slice, or of a status's share per metric."""
    if measure != VALUE:
        known = pl.col("status").is_in(["scored", measure]) & pl.col("old_status").is_in(["scored", measure])
        old, new = (
            pl.when(known).then((pl.col(c) == measure).cast(pl.Float64)) for c in ("old_status", "status")
        )
        pairs = pairs.with_columns(old=old, value=new, slices=pl.lit([ALL]))
    change = (pl.col("value") - pl.col("old")).round(12)
    status = pl.when(change.is_null()).then(pl.lit("not_applicable")).otherwise(pl.lit("scored"))
    frame = pairs.with_columns(value=change, status=status)
    weighted = (
        frame.filter(status="scored")
        .drop("slice", strict=False)
        .explode("slices")
        .rename({"slices": "slice"})
        .group_by(*_KEYS, "conversation_id", maintain_order=True)
        .agg(
            pl.col("weight").sum(),
            (pl.col("value", "old") * pl.col("weight")).sum(),
            largest=pl.col("value").abs().max(),
        )
        .group_by(_KEYS)
        .agg(pl.col("largest").max(), sums="value", old=pl.col("old").sum() / pl.col("weight").sum())
    )
    sums = {(row["metric"], row["slice"]): row for row in weighted.to_dicts()}
    rows = []
    for row in moments(frame):
        if found := sums.get((row["metric"], row["slice"])):
            mean, p = round(row["mean"], 12), sign_flip(found["sums"], seed)
            rows.append(
                {key: row[key] for key in _KEYS}
                | {"measure": measure, "old_mean": found["old"], "new_mean": found["old"] + mean}
                | {"difference": mean, "pairs": row["scored"], "p": p, "repeatable": None}
                | {"old_items": None, "new_items": None}
                | _interval(row, found["largest"] if p < ALPHA else 1.0)
            )
    return rows


def _interval(row: dict[str, Any], padding_towards_zero: float) -> dict[str, float | None]:
    """Return the 95% interval, padded with a pseudo-difference each way, and the `detectable` change.

    The plain interval fails where few items change, so the padding is 1. That is too much for graded scores
    that all move a little. Where the sign flip has ruled out zero, the bound that faces zero is therefore
    padded only with the largest change seen. The far bound still allows for rare large changes.

    `detectable` is the change that would be found with 80% power: 2.8 standard errors.
    """
    if (n := row["size"]) is None:
        return dict.fromkeys(("low", "high", "detectable"))
    mean, t = row["mean"], critical_t(row["df"])
    centre = n * mean / (n + 2)

    def error(padding: float) -> float:
        return math.sqrt(((n * (row["spread"] + mean**2) + 2 * padding**2) / (n + 2) - centre**2) / (n + 2))

    below, above = (1.0, padding_towards_zero) if mean < 0 else (padding_towards_zero, 1.0)
    return {
        "low": max(-1.0, min(mean, centre - t * error(below))),
        "high": min(1.0, max(mean, centre + t * error(above))),
        "detectable": 2.8 * error(1.0),
    }


def sign_flip(sums: Sequence[float], seed: int) -> float:
    """Return the two-sided p from flipping the sign of each conversation's weighted change.

    This generalises McNemar's test. Past 400 changed conversations, the flips' normal limit is used.
    """
    changed = np.sort([value for value in sums if abs(value) > 1e-12])
    if not len(changed):
        return 1.0
    if len(changed) > _MOST_FLIPPED:
        return max(math.erfc(abs(changed.sum()) / np.linalg.norm(changed) / math.sqrt(2)), 1 / (1 + _FLIPS))
    flipped = changed @ _signs(seed)[: len(changed)]
    return (1 + int((np.abs(flipped) >= abs(changed.sum()) - 1e-9).sum())) / (1 + _FLIPS)


@cache
def _signs(seed: int) -> NDArray[np.float64]:
    return np.random.default_rng(abs(seed)).choice([-1.0, 1.0], (_MOST_FLIPPED, _FLIPS))


def holm(ps: Sequence[float]) -> list[float]:
    """Return Holm-adjusted p-values.

    They keep the chance of any false alarm under 5%, however the tests depend on each other.
    """
    order = np.argsort(ps, kind="stable")
    adjusted = np.maximum.accumulate(np.minimum(1, np.array(ps)[order] * np.arange(len(ps), 0, -1)))
    return list(map(float, adjusted[np.argsort(order)]))


def benjamini_hochberg(ps: Sequence[float]) -> list[float]:
    """Return adjusted p-values for exploring slices.

    They keep the share of false alarms among the findings under 5%.
    """
    order = np.argsort(ps, kind="stable")[::-1]
    adjusted = np.minimum.accumulate(np.minimum(1, np.array(ps)[order] * len(ps) / np.arange(len(ps), 0, -1)))
    return list(map(float, adjusted[np.argsort(order)]))


def compare_scores(pairs: pl.DataFrame, gated: Mapping[str, str], seed: int) -> list[dict[str, Any]]:
    """Return every difference with its adjusted p. `gated` gives the slice that the gate reads of a metric.

    The pairs of the metric `SYSTEM` hold the status of the system's own calls.
    """
    scores, calls = (pairs.filter(pl.col("metric").eq(SYSTEM) == own) for own in (False, True))
    shares = scores.with_columns(share_status("status"), share_status("old_status"))
    rows = differences(scores, VALUE, seed) + differences(shares, NOT_APPLICABLE, seed)
    if FAILED in calls["status"] or FAILED in calls["old_status"]:
        rows += differences(calls, FAILED, seed)
    return adjust(rows, gated)


def share_status(column: str) -> pl.Expr:
    """Return the status as the not-applicable share counts it. An unanswerable question never adds to it."""
    return pl.when("answerable").then(column).otherwise(pl.col(column).replace(NOT_APPLICABLE, "scored"))


def adjust(
    rows: list[dict[str, Any]],
    gated: Mapping[str, str],
    family_of: Callable[[dict[str, Any]], str] = itemgetter("measure"),
) -> list[dict[str, Any]]:
    """Give each row `gated` and `adjusted_p`. `family_of` groups the gated rows; the rest are one family."""
    families: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for row in rows:
        read = row["metric"] in gated and (row["measure"] != VALUE or gated[row["metric"]] == row["slice"])
        row["gated"] = read or row["measure"] == FAILED
        families[family_of(row) if row["gated"] else None].append(row)
    for name, family in families.items():
        adjusted = (holm if name else benjamini_hochberg)([row["p"] for row in family])
        for row, p in zip(family, adjusted, strict=True):
            row["adjusted_p"] = p
    return rows


def worsened(row: Mapping[str, Any], higher_is_better: Mapping[str, bool]) -> float:
    """Return by how much a comparison's row got worse. It is negative for a gain."""
    gains = row["measure"] == VALUE and higher_is_better[row["metric"]]
    return float(-row["difference"] if gains else row["difference"])


def direction(row: Mapping[str, Any], higher_is_better: Mapping[str, bool]) -> str:
    """Return `worse` or `better` where both the adjusted p and the interval rule out zero, else nothing."""
    if row["adjusted_p"] >= ALPHA or row["low"] is None or round(row["low"], 3) <= 0 <= round(row["high"], 3):
        return ""
    # Elsewhere, fewer refusals may mean that unanswerable questions were answered.
    if row["measure"] == VALUE and deciding_slice(row["metric"]) not in (ALL, row["slice"]):
        return ""
    return "worse" if worsened(row, higher_is_better) > 0 else "better"
