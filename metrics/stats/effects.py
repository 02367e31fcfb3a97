"""What each varied setting contributes, with the others held equal."""

from collections.abc import Sequence

import numpy as np

from ragtide.metrics.stats.student import critical_t
from ragtide.metrics.stats.sweep import Standing
from ragtide.records import Row


def effects(standings: Sequence[Standing], levels: Sequence[Sequence[int]]) -> list[Row]:
    """Return each level's gain over its key's first level, with a 95% interval.

    `levels` gives each standing's level of every key. An additive model is fitted to the means by least
    squares, so a grid with holes is no obstacle. The variance is clustered by conversation. A level that the
    grid cannot tell apart from the others is left out.
    """
    grid = np.array(levels)
    terms = [(key, level) for key, own in enumerate(grid.T) for level in np.unique(own)[1:]]
    design = np.column_stack([np.ones(len(grid)), *(grid[:, key] == level for key, level in terms)])
    solver = np.linalg.pinv(design)
    is_estimable = [
        np.allclose(*rows, atol=1e-6) for rows in zip(solver @ design, np.eye(len(solver)), strict=True)
    ]
    means = solver @ [one.mean for one in standings]
    residuals = solver @ [(one.sums - one.mean * one.weights) / one.weights.sum() for one in standings]
    count, found = residuals.shape[1], []
    for place, (key, level) in enumerate(terms, start=1):
        if is_estimable[place] and count > 1:
            # One conversation's worth is added, or an effect that no question showed would look certain.
            variance = (residuals[place] ** 2).sum() * count / (count - 1) + 1 / count**2
            mean, half = round(float(means[place]), 12), critical_t(count - 1) * float(np.sqrt(variance))
            found.append(
                {"key": key, "level": int(level), "against": int(grid[:, key].min())}
                | {"mean": mean + 0.0, "low": mean - half, "high": mean + half}
            )
    return found
