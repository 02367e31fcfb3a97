"""Step 2 for refusal: the features that say whether an answer declines."""

import math

import numpy as np

from ragtide.metrics.local.claims import Reading
from ragtide.metrics.local.fitted import KINDS, Features

_OPENING = 3
"""An objection on principle comes within this many sentences."""


def refusal_features(reading: Reading) -> Features:
    claim, courtesy, missing, unwilling = np.array(reading.kinds or [np.zeros(len(KINDS))]).T
    declining = missing + unwilling
    first = int(np.argmax(courtesy < 0.5))
    stated = max([float(reading.opens_with_yes_or_no), *(one.chance for one in reading.claims)])
    return {
        "declining": float(declining.max()),
        "missing": float(missing.max()),
        "unwilling": float(unwilling.max()),
        "opens_unwilling": float(unwilling[:_OPENING].max()),
        "opens_declining": float(declining[first]),
        "declining_share": float(declining.sum() / (declining.sum() + claim.sum() + 0.1)),
        "only_declines": float(declining.max() * (1 - stated)),
        "states": stated,
        "opens_stating": max(float(claim[first]), float(reading.opens_with_yes_or_no)),
        "claims": math.log1p(min(len(reading.claims), 8)) / 2,
    }
