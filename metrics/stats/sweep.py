"""Racing settings on the same questions, and testing the winner on questions that did not choose it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ragtide.metrics.stats.comparison import ALPHA
from ragtide.records import Row

HELD_OUT = 0.3
_FEWEST = 30
"""No setting leaves on fewer conversations than this."""
LEVEL = 0.02
_GOLDEN = (math.sqrt(5) - 1) / 2
Floats = NDArray[np.float64]


class Expense(NamedTuple):
    """What the system takes for a question. A figure is None where it is unknown."""

    cost: float | None = None
    characters: float | None = None
    """This is the length of the passages, which a generator is paid to read."""
    latency: float | None = None

    def is_lower(self, other: "Expense") -> bool:
        """Go by the first figure that clearly differs. Latency is noisy, so it has to differ by more."""
        for own, others, ratio, least in zip(self, other, (1.02, 1.1, 1.5), (0, 0, 0.05), strict=True):
            if own is not None and others is not None and max(own, others) > ratio * min(own, others) + least:
                return own < others
        return False


@dataclass(frozen=True)
class Standing:
    """A setting's results so far. The arrays have an entry for each conversation, in the race's order."""

    setting: int
    sums: Floats
    """These are the weighted sums of the scores, with the sign turned where lower is better."""
    weights: Floats
    expense: Expense = Expense()  # noqa: RUF009
    meets_limits: bool = True

    @property
    def mean(self) -> float:
        return round(float(self.sums.sum() / self.weights.sum()), 12)

    def error_against(self, other: "Standing") -> float:
        """Return the standard error of the difference of the two means, clustered by conversation."""
        own, others = ((one.sums - one.mean * one.weights) / one.weights.sum() for one in (self, other))
        return float(np.linalg.norm(own - others))


def split(conversations: pl.DataFrame, seed: int) -> tuple[list[str], list[str]]:
    """Return the conversations to race on, in order, and the held-out ones, from their ids and `stratum`.

    Multiples of the golden ratio spread evenly, so the held-out part and every start of the race are
    stratified, however small the strata are.
    """

    def drawn(row: tuple[str, str]) -> tuple[str, bytes]:
        return row[1], hashlib.sha256(f"sweep:{seed}:{row[0]}".encode()).digest()

    ids = [
        row[0] for row in sorted(conversations.select("conversation_id", "stratum").iter_rows(), key=drawn)
    ]
    order = [ids[at] for at in np.argsort(np.arange(len(ids)) * _GOLDEN % 1)]
    racing = len(order) - round(HELD_OUT * len(order))
    return order[:racing], order[racing:]


def round_sizes(settings: int, conversations: int) -> list[int]:
    """Return how many conversations have been asked by the end of each round, as in 100, 300 and 700."""
    shares = [share for share, fewest in ((1 / 21, 41), (1 / 7, 5), (3 / 7, 3)) if settings >= fewest]
    early = {max(_FEWEST, round(share * conversations)) for share in shares}
    return [*sorted(size for size in early if size < conversations), conversations]


def pick(standings: Sequence[Standing]) -> Standing:
    """Return the best setting or, of those that are level with it, the cheapest.

    Two are level within one standard error and 0.02. Of exact equals the first is taken.
    """
    best, *others = _ranked(standings)
    chosen = best
    for other in others:
        is_level = best.mean - other.mean <= min(LEVEL, best.error_against(other)) + 1e-12
        if is_level and other.meets_limits == best.meets_limits and other.expense.is_lower(chosen.expense):
            chosen = other
    return chosen


def _ranked(standings: Sequence[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda one: (not one.meets_limits, -one.mean, one.setting))


def race(
    settings: int, conversations: int, play: Callable[[list[int], int], list[Standing]]
) -> list[Standing]:
    """Return the last round's standings, the winner first, or none if every setting was ruled out.

    This is successive halving (Jamieson and Talwalkar 2016), by thirds. `play` takes settings and a number of
    conversations, and returns the standings of those that are not ruled out.
    """
    racing, standings = list(range(settings)), list[Standing]()
    for size in round_sizes(settings, conversations):
        if not (standings := play(racing, size)):
            break
        chosen = pick(standings)
        standings = [chosen, *(one for one in _ranked(standings) if one is not chosen)]
        racing = sorted(one.setting for one in standings[: max(2, round(len(racing) / 3))])
    return standings


def gain_of(difference: Row, higher_is_better: bool) -> Row:
    """Turn a comparison's row so that a gain is positive, and say whether chance is ruled out."""
    sign, (low, high) = 1 if higher_is_better else -1, (difference["low"], difference["high"])
    if low is not None:
        low, high = sorted((sign * low, sign * high))
    is_shown = low is not None and low > 0 and difference["p"] < ALPHA
    return {"mean": sign * difference["difference"] + 0.0, "low": low, "high": high} | {
        "p": difference["p"],
        "detectable": difference["detectable"],
        "is_shown": is_shown,
    }
