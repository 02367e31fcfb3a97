"""The strength of the evidence for a claim, and its place on the scale from 0 to 1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MAX_MARGIN, MIN_MARGIN = 1.0, -2.0


class Finding(NamedTuple):
    """The evidence for one claim.

    `margin` is in log odds, and 0 is the threshold between pass and fail. `text` is what a reason quotes.
    """

    margin: float
    text: str
    conflict: bool = False

    def value(self, threshold: float) -> float:
        """Map the margin to 0..1: MIN_MARGIN or less gives 0, 0 the threshold, and MAX_MARGIN or more 1."""
        if self.margin >= 0:
            return min(1.0, threshold + (1 - threshold) * self.margin / MAX_MARGIN)
        return threshold * max(0.0, 1 - self.margin / MIN_MARGIN) ** 2


def log_odds(probability: float) -> float:
    bounded = min(max(probability, 1e-4), 1 - 1e-4)
    return math.log(bounded / (1 - bounded))


def scaled_odds(probability: float) -> float:
    """Return the log odds on the scale of the other features, from about -2 to 2."""
    return log_odds(probability) / 4


def all_of(findings: Sequence[Finding], threshold: float) -> float:
    """Return a value that passes only if every finding does, and falls with the share that fails."""
    values = [finding.value(threshold) for finding in findings]
    if min(values) >= threshold:
        return min(values)
    return (min(values) + sum(min(value, threshold) for value in values) / len(values)) / 2


def most_of(findings: Sequence[Finding], threshold: float) -> float:
    """Return the share that passes. A near miss counts for little, and one conflict fails the whole."""
    if len(findings) == 1 or any(finding.conflict for finding in findings):
        return all_of(findings, threshold)
    values = [finding.value(threshold) for finding in findings]
    return sum(value if value >= threshold else value / 4 for value in values) / len(values)
