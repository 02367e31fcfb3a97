"""Student's t distribution. SciPy has it too, but takes a fifth of a small run to import."""

import math
from functools import lru_cache
from itertools import count
from statistics import NormalDist

_NORMAL_CRITICAL = NormalDist().inv_cdf(0.975)


def two_sided_p(t: float, df: float) -> float:
    """Return the chance of a value at least as far from 0 as `t`. `df` is positive, and need not be whole.

    This is the regularised incomplete beta function at df / (df + t²) (Abramowitz and Stegun 26.7.1).
    """
    if t * t == 0 or math.isinf(t * t):
        return float(t * t == 0)
    a, x, rest = df / 2, df / (df + t * t), t * t / (df + t * t)
    scale = math.exp(_log_scale(df) - a * math.log1p(t * t / df)) * math.sqrt(rest)
    # The fraction converges quickly only on one side of the beta distribution's mean.
    if x < (a + 1) / (a + 2.5):
        return scale / a / _continued_fraction(a, 0.5, x)
    return 1 - 2 * scale / _continued_fraction(0.5, a, rest)


@lru_cache(1024)
def critical_t(df: float) -> float:
    """Return how many standard errors a 95% interval reaches to each side.

    Newton's method starts from the normal value, which is too low. The tail is convex, so no step
    overshoots.
    """
    t, step = _NORMAL_CRITICAL, math.inf
    while step > 1e-9 * t:
        density = math.exp(_log_scale(df) - (df + 1) / 2 * math.log1p(t * t / df)) / math.sqrt(df)
        step = (two_sided_p(t, df) - 0.05) / (2 * density)
        t += step
    return t


def _log_scale(df: float) -> float:
    """Return the logarithm of 1 / B(df / 2, 1 / 2)."""
    return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.lgamma(0.5)


def _continued_fraction(a: float, b: float, x: float) -> float:
    """Return the denominator of Abramowitz and Stegun 26.5.8, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for number in count(1):
        m = number // 2
        factor = -(a + m) * (a + b + m) if number % 2 else m * (b - m)
        term = factor * x / ((a + number - 1) * (a + number))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        # Odd terms are the larger ones. The test is worded so that NaN ends the loop too.
        if number % 2 and not abs(upper * lower - 1) > 1e-15:
            break
    return value
