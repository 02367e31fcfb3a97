"""The kinds of question, and how many of each a set gets."""

import math
from collections import Counter
from collections.abc import Mapping

from ragtide.errors import BadInput, nearest

DEFAULT_MIX = {
    "fact": 45.0,
    "reasoning": 20.0,
    "two_documents": 10.0,
    "follow_up": 15.0,
    "unanswerable": 10.0,
}
"""The keys are the values of the column `category`."""


def rows_of(kind: str) -> int:
    """Return how many rows one draft gives. Each turn of a conversation is a row."""
    return 2 if kind == "follow_up" else 1


def parse_mix(text: str) -> dict[str, float]:
    """Read `fact=3,unanswerable=1`. A kind without a weight has 1, and one that is not named has none."""
    mix = {}
    for entry in text.split(","):
        kind, equals, weight = (part.strip() for part in entry.partition("="))
        if kind not in DEFAULT_MIX:
            raise BadInput(f'--mix: unknown kind "{kind}". {nearest(kind, DEFAULT_MIX)}')
        try:
            mix[kind] = float(weight) if equals else 1.0
        except ValueError:
            mix[kind] = math.nan
    if not all(0 <= weight < 1e9 for weight in mix.values()) or not any(mix.values()):
        raise BadInput("--mix: expected weights from 0 up, and one above 0, as in fact=3,unanswerable=1.")
    return mix


def quotas(count: int, mix: Mapping[str, float]) -> Counter[str]:
    """Share out the rows by Sainte-Laguë's method, in whole conversations."""
    shares: Counter[str] = Counter()
    left = count
    while fitting := [kind for kind in DEFAULT_MIX if mix.get(kind) and rows_of(kind) <= left]:
        kind = max(fitting, key=lambda kind: mix[kind] / (shares[kind] + rows_of(kind) / 2))
        shares[kind] += rows_of(kind)
        left -= rows_of(kind)
    return shares
