"""Two runs, item by item: paired differences with intervals and adjusted p-values."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from ragtide.metrics.estimates import ALL, moments

VALUE, NOT_APPLICABLE = "value", "not_applicable"
_FLIPS, _MOST_FLIPPED = 10_000, 400
_KEYS = ["metric", "slice"]


def pair(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The scores that can be compared: the same item, content and signature in both runs.

    Each frame has a score's columns with its item's. Weights are recomputed, so that the matched
    conversations of a stratum stand for all of it.
    """
    keys = ["item_id", "metric", "content_hash", "signature"]
    conversations = pl.col("conversation_id").n_unique().over("metric", "stratum")
    return (
        new.with_columns(size=pl.col("weight") * conversations)
        .join(old.select(*keys, old="value", old_status="status"), on=keys, maintain_order="left")
        .with_columns(weight=pl.col("size") / conversations)
    )


def differences(pairs: pl.DataFrame, measure: str, seed: int) -> list[dict[str, Any]]:
    """New minus old, per metric and slice: of the values, or overall of the share that is not applicable."""
    if measure == NOT_APPLICABLE:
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
        .agg(pl.col("weight").sum(), (pl.col("value", "old") * pl.col("weight")).sum())
        .group_by(_KEYS)
        .agg(sums="value", old=pl.col("old").sum() / pl.col("weight").sum())
    )
    sums = {(row["metric"], row["slice"]): row for row in weighted.to_dicts()}
    rows = []
    for row in moments(frame):
        if found := sums.get((row["metric"], row["slice"])):
            mean = round(row["mean"], 12)
            rows.append(
                {key: row[key] for key in _KEYS}
                | {"measure": measure, "old_mean": found["old"], "new_mean": found["old"] + mean}
                | {"difference": mean, "pairs": row["scored"], "p": sign_flip(found["sums"], seed)}
                | _interval(row)
            )
    return rows


def _interval(row: dict[str, Any]) -> dict[str, float | None]:
    """With one pseudo-difference of +1 and one of -1, as the plain interval fails where few items change.

    `detectable` is the change that would be found with 80% power: 2.8 standard errors.
    """
    if (n := row["size"]) is None:
        return dict.fromkeys(("low", "high", "detectable"))
    centre = n * row["mean"] / (n + 2)
    error = math.sqrt(((n * (row["spread"] + row["mean"] ** 2) + 2) / (n + 2) - centre**2) / (n + 2))
    half = float(stdtrit(row["df"], 0.975)) * error
    return {"low": max(-1.0, centre - half), "high": min(1.0, centre + half), "detectable": 2.8 * error}


def sign_flip(sums: Sequence[float], seed: int) -> float:
    """Two-sided p from flipping the sign of each conversation's weighted change; McNemar's test, generalised.

    Past 400 changed conversations, the flips' normal limit stands in for them.
    """
    changed = np.sort([value for value in sums if abs(value) > 1e-12])
    if not len(changed):
        return 1.0
    if len(changed) > _MOST_FLIPPED:
        return max(float(2 * ndtr(-abs(changed.sum()) / np.linalg.norm(changed))), 1 / (1 + _FLIPS))
    flipped = changed @ _signs(seed)[: len(changed)]
    return (1 + int((np.abs(flipped) >= abs(changed.sum()) - 1e-9).sum())) / (1 + _FLIPS)


@cache
def _signs(seed: int) -> NDArray[np.float64]:
    return np.random.default_rng(abs(seed)).choice([-1.0, 1.0], (_MOST_FLIPPED, _FLIPS))


def holm(ps: Sequence[float]) -> list[float]:
    """Keeps the chance of any false alarm under 5%, however the tests depend on each other."""
    order = np.argsort(ps, kind="stable")
    adjusted = np.maximum.accumulate(np.minimum(1, np.array(ps)[order] * np.arange(len(ps), 0, -1)))
    return list(map(float, adjusted[np.argsort(order)]))


def benjamini_hochberg(ps: Sequence[float]) -> list[float]:
    """Keeps the share of false alarms among the findings under 5%. For exploring slices."""
    order = np.argsort(ps, kind="stable")[::-1]
    adjusted = np.minimum.accumulate(np.minimum(1, np.array(ps)[order] * len(ps) / np.arange(len(ps), 0, -1)))
    return list(map(float, adjusted[np.argsort(order)]))


def compare_scores(pairs: pl.DataFrame, gated: dict[str, str], seed: int) -> list[dict[str, Any]]:
    """Every difference with its adjusted p. `gated` gives the slice that the gate reads of each metric."""
    values, shares = (differences(pairs, measure, seed) for measure in (VALUE, NOT_APPLICABLE))
    for row in values + shares:
        row["gated"] = row["metric"] in gated and (
            row["measure"] != VALUE or gated[row["metric"]] == row["slice"]
        )
    for family, adjust in (
        ([row for row in values if row["gated"]], holm),
        ([row for row in shares if row["gated"]], holm),
        ([row for row in values + shares if not row["gated"]], benjamini_hochberg),
    ):
        for row, adjusted in zip(family, adjust([row["p"] for row in family]), strict=True):
            row["adjusted_p"] = adjusted
    return values + shares
