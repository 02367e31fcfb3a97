import math

import numpy as np
import pytest
from scipy import stats

from ragtide.metrics.stats.student import critical_t, two_sided_p

DEGREES = [*map(float, np.geomspace(0.5, 1e6, 200)), *range(1, 40)]


def test_critical_values_agree_with_scipy():
    assert [critical_t(df) for df in DEGREES] == pytest.approx(stats.t.isf(0.025, DEGREES), rel=1e-8)


@pytest.mark.parametrize("t", [0, 1e-200, 1e-6, 0.3, 1, 1.7, 1.74, -1.96, 3, 8, 30, 1e4, math.inf])
def test_p_values_agree_with_scipy_far_into_the_tail(t):
    expected = 2 * stats.t.sf(abs(t), DEGREES)
    assert [two_sided_p(t, df) for df in DEGREES] == pytest.approx(expected, rel=1e-7, abs=1e-300)
