"""How far a judge's scores agree with people's labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ragtide.metrics.stats.comparison import ALPHA, sign_flip

Floats = NDArray[np.float64]
MEASURES = ("balanced_accuracy", "auc", "kappa", "pearson", "spearman")
_DRAWS, _FOLDS = 1000, 5


def agreement(
    labels: Sequence[float],
    values: Sequence[float],
    groups: Sequence[str],
    thresholds: tuple[float, float],
    seed: int,
) -> dict[str, Any]:
    """Return each measure with its 95% interval, and the best threshold. An undefined measure is None.

    A label and a value each count as a yes from its entry in `thresholds` up. Intervals come from a
    Bayesian bootstrap (Rubin 1981) over `groups`. Half an item in each cell of the confusion table joins
    every draw, so that perfect agreement on a few rows does not get an interval of no width.
    """
    y, x = np.round(np.array([labels, values], float), 9)
    group = np.unique(np.array(groups, str), return_inverse=True)[1]
    point = _Pairs(y, x, thresholds).measures(np.ones(len(y)))
    padded = _Pairs(np.append(y, [0, 0, 1, 1]), np.append(x, [0, 1, 0, 1]), thresholds)
    rng = np.random.default_rng(seed)
    draws = [
        padded.measures(np.append(rng.exponential(size=len(y))[group], rng.gamma(0.5, size=4)))
        for _ in range(_DRAWS)
    ]
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=0)
    result: dict[str, Any] = {
        name: {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}
        if np.isfinite(value)
        else dict.fromkeys(("value", "low", "high"))
        for name, value, low, high in zip(MEASURES, point, lows, highs, strict=True)
    }
    truth, said = y >= thresholds[0], x >= thresholds[1]
    cells = {
        "both_yes": truth & said,
        "judge_only": ~truth & said,
        "people_only": truth & ~said,
        "both_no": ~truth & ~said,
    }
    result["confusion"] = {name: int(cell.sum()) for name, cell in cells.items()}
    result["best_threshold"] = _best_threshold(truth, x, rng.permutation(len(y))[group] % _FOLDS)
    return result


def among_raters(votes: Sequence[Sequence[bool]]) -> dict[str, Any] | None:
    """Return how often two raters agree, and Krippendorff's nominal alpha, from each item's votes.

    Return None where no item has two raters. Alpha is None where everyone always said the same.
    """
    if not (shared := [(sum(item), len(item)) for item in votes if len(item) > 1]):
        return None
    passes, total = map(sum, zip(*shared, strict=True))
    observed = sum(2 * yes * (count - yes) / (count - 1) for yes, count in shared) / total
    expected = 2 * passes * (total - passes) / (total * (total - 1))
    return {
        "items": len(shared),
        "share": 1 - observed,
        "alpha": 1 - observed / expected if expected else None,
    }


def leniency(items: Sequence[tuple[Sequence[bool], bool, str]], seed: int) -> dict[str, Any]:
    """Return whether the judge passes more or fewer items than people do, by more than chance.

    Each item has its raters' votes, the judge's verdict and its conversation. It counts once, by the majority
    of its raters, and not at all on a tie. The test is McNemar's, by conversation; `leans` is None unless
    it is significant.
    """
    gaps: Counter[str] = Counter()
    judge_only = people_only = 0
    for votes, passed, conversation in items:
        if 2 * sum(votes) != len(votes):
            gap = passed - (2 * sum(votes) > len(votes))
            gaps[conversation] += gap
            judge_only += gap > 0
            people_only += gap < 0
    p = sign_flip(list(gaps.values()), seed)
    leans = None
    if p < ALPHA:
        leans = "lenient" if judge_only > people_only else "strict"
    return {"items": len(items), "judge_only": judge_only, "people_only": people_only, "p": p, "leans": leans}


class _Pairs:
    def __init__(self, labels: Floats, values: Floats, thresholds: tuple[float, float]) -> None:
        self._truth, self._said = labels >= thresholds[0], values >= thresholds[1]
        self._level = np.unique(values, return_inverse=True)[1]
        self._series = ((labels, values), (_ranks(labels), _ranks(values)))

    def measures(self, weights: Floats) -> list[float]:
        with np.errstate(all="ignore"):
            w = weights / weights.sum()
            yes, no = w * self._truth, w * ~self._truth
            hit, rejection = yes[self._said].sum(), no[~self._said].sum()
            chance = yes.sum() * w[self._said].sum() + no.sum() * w[~self._said].sum()
            positives, negatives = (np.bincount(self._level, side) for side in (yes, no))
            found = [
                (hit / yes.sum() + rejection / no.sum()) / 2,
                # A tie counts half.
                positives @ (negatives.cumsum() - negatives / 2) / (yes.sum() * no.sum()),
                (hit + rejection - chance) / (1 - chance) if yes.any() and no.any() else np.nan,
                *(_correlation(first, second, w) for first, second in self._series),
            ]
        return [round(float(value), 12) for value in found]


def _ranks(values: Floats) -> Floats:
    """Return the rank of each value. Ties share their mean rank."""
    return pl.Series(values).rank().to_numpy()


def _correlation(first: Floats, second: Floats, w: Floats) -> float:
    if len(first) < 2 or not (np.ptp(first) and np.ptp(second)):
        return np.nan
    a, b = first - w @ first, second - w @ second
    return float(w @ (a * b) / np.sqrt((w @ a**2) * (w @ b**2)))


def _best_threshold(
    truth: NDArray[np.bool_], values: Floats, fold: NDArray[np.int64]
) -> dict[str, Any] | None:
    """Return the threshold with the best balanced accuracy, or None if all labels are the same.

    `cross_validated` picks each fold's threshold on the other folds, so it does not overstate the accuracy.
    """
    if truth.all() or not truth.any():
        return None
    best = _cut(truth, values)
    held_out = np.zeros(len(values), bool)
    enough = all(0 < truth[fold != k].sum() < (fold != k).sum() for k in range(_FOLDS))
    for k in range(_FOLDS) if enough else ():
        held_out[fold == k] = values[fold == k] >= _cut(truth[fold != k], values[fold != k])
    return {
        "threshold": best,
        "balanced_accuracy": _balanced(truth, values >= best),
        "cross_validated": _balanced(truth, held_out) if enough else None,
    }


def _cut(truth: NDArray[np.bool_], values: Floats) -> float:
    levels = np.unique(values)
    below_no, below_yes = (
        np.searchsorted(np.sort(values[side]), levels) / side.sum() for side in (~truth, truth)
    )
    return float(levels[np.argmax(below_no - below_yes)])


def _balanced(truth: NDArray[np.bool_], said: NDArray[np.bool_]) -> float:
    return float((said[truth].mean() + (~said[~truth]).mean()) / 2)
