"""A judged mean, corrected for the judge's bias with people's labels on a random sample."""

import math

import numpy as np
from numpy.typing import NDArray

from ragtide.metrics.stats.student import critical_t

Floats = NDArray[np.float64]
FEWEST_LABELS = 50


def corrected(
    values: Floats, people: Floats, judged: NDArray[np.bool_], weights: Floats, cluster: NDArray[np.int64]
) -> dict[str, float | None]:
    """Return the corrected mean and its 95% interval, by PPI++ (Angelopoulos et al. 2023).

    The mean is weighted, and its variance is clustered by conversation.
    Each array has an entry for every scored item. `people` is NaN outside the random sample, which is drawn
    from the `judged` items. The others were scored without a judge, and count as they are.
    One pseudo-disagreement in each direction widens the interval, which otherwise fails where the sample
    shows few.
    """
    sample = ~np.isnan(people)
    rest, n = judged & ~sample, int(sample.sum())
    y, f = np.append(people[sample], [1, 0]), np.append(values[sample], [0, 1])
    w = np.append(weights[sample], [np.average(weights[judged], weights=weights[judged])] * 2)
    trust = 0.0
    if rest.any() and (spread := values[judged].var()) > 0:
        trust = float(np.clip(np.cov(y, f)[0, 1] / ((1 + n / rest.sum()) * spread), 0, 1))
    others = float(np.average(values[rest], weights=weights[rest])) if rest.any() else 0.0
    gaps, share = y - trust * f, weights[judged].sum() / weights.sum()
    gap = np.average(gaps, weights=w)

    def whole(mean_gap: float) -> Floats:
        return np.where(judged, trust * others + mean_gap, values)

    centre = float(np.average(whole(gap), weights=weights))
    residuals = share * w * (gaps - gap) / w.sum()
    influence = weights * (whole(gap) - centre) / weights.sum()
    influence[sample] += residuals[:n]
    influence[rest] += share * trust * weights[rest] * (values[rest] - others) / weights[rest].sum()
    mean = float(np.average(whole(np.average(gaps[:n], weights=w[:n])), weights=weights))
    result: dict[str, float | None] = {"mean": min(1.0, max(0.0, mean)), "low": None, "high": None}
    # This is Kish's effective number of conversations.
    totals = np.bincount(cluster[sample], weights[sample])
    if (groups := totals.sum() ** 2 / (totals**2).sum()) > 1.5:
        squares = (np.bincount(cluster, influence) ** 2).sum() + (residuals[n:] ** 2).sum()
        half = critical_t(float(groups - 1)) * math.sqrt(squares * groups / (groups - 1))
        result |= {"low": max(0.0, centre - half), "high": min(1.0, centre + half)}
    return result
