"""The compiled passes over a block."""

import numpy as np
from numpy.testing import assert_allclose

from sklearn_rpca._numerics import loops


def test_the_compiled_exponential(random):
    edges = [0, -0.0, 1e-9, -1e-300, -200, -1e300, -np.inf]
    values = np.append(-210 * random.random(10_000) ** 4, edges)[None]
    expected = np.exp(np.clip(values, -200, 0))
    loops.exponentiate(values)
    assert_allclose(values, expected, rtol=1e-15)
