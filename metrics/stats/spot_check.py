"""Whether a generator still answers as it did, judged by a few conversations asked again."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from ragtide.metrics.stats.comparison import ALPHA, sign_flip

SHARE, FEWEST = 0.03, 20
"""The first look takes this share of the unchanged conversations, and at least this many."""
_DOUBTFUL = 0.1

Outcome = Literal["as_good", "doubtful", "worse", "better"]
Gains = Mapping[str, Iterable[tuple[str, float]]]
"""This maps each measure to its items' conversations and gains. A loss is negative."""


def first_look(conversations: int) -> int:
    return min(conversations, max(FEWEST, math.ceil(SHARE * conversations)))


def outcome(gains: Gains, max_drop: float, seed: int) -> Outcome:
    """Return `worse` or `better` for a change of over `max_drop` with a one-sided p under 0.05.

    The p-values are not adjusted, since a false alarm costs only a full run. A drop of 0.1 that chance could
    explain is `doubtful`, and calls for a larger sample.
    """
    found: Outcome = "as_good"
    for own in map(list, gains.values()):
        sums: dict[str, float] = defaultdict(float)
        for conversation, gain in own:
            sums[conversation] += gain
        drop = round(-sum(sums.values()) / max(1, len(own)), 9)
        if abs(drop) > max_drop and sign_flip(list(sums.values()), seed) / 2 < ALPHA:
            return "worse" if drop > 0 else "better"
        if drop >= _DOUBTFUL:
            found = "doubtful"
    return found
