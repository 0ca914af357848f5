"""The compiled passes over a block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_rpca._numerics import loops


def test_the_compiled_exponential(random):
    edges = [0, -0.0, 1e-9, -1e-300, -200, -1e300, -np.inf]
    values = np.append(-210 * random.random(10_000) ** 4, edges)[None]
    expected = np.exp(np.clip(values, -200, 0))
    loops.exponentiate(values)
    assert_allclose(values, expected, rtol=1e-15)


def test_the_compiled_expectation_step(random):
    root = random.normal(size=(9, 30))
    covariance, rows = root @ root.T / 30, random.normal(size=(60, 9))
    gaps = np.repeat(random.random((30, 9)) < np.linspace(0, 1, 30)[:, None], 2, axis=0)
    weights, filled = random.random(60), np.where(gaps, np.nan, rows)
    extra = loops.expect(filled, weights, np.linalg.inv(covariance))
    for row, result, lacks, weight in zip(rows, filled, gaps, weights):
        slopes = covariance[:, ~lacks] @ np.linalg.inv(covariance[~lacks][:, ~lacks])
        assert_allclose(result, slopes @ row[~lacks], atol=1e-12)
        extra -= weight * (covariance - slopes @ covariance[~lacks])
    assert_allclose(extra, 0, atol=1e-11)


def test_arrays_of_the_wrong_shape_are_refused():
    square, short = np.eye(3), np.ones(2)
    for call in (
        lambda: loops.add_square(square, short),
        lambda: loops.centre(square, short, np.ones(3), np.eye(3)),
        lambda: loops.expect(square, np.ones(3), np.eye(2)),
        lambda: loops.interpolate(square, np.eye(2), np.eye(2)),
    ):
        with pytest.raises(ValueError, match="do not agree"):
            call()


@pytest.mark.parametrize("n_knots", [2, 3, 8, 57])
def test_interpolation_is_numpys(n_knots, random):
    # Rounding ties some knots, and puts cells on them.
    knots = np.sort(random.normal(size=(4, n_knots)).round(1))
    knots[0] = 0.5
    rows = 2 * random.normal(size=(400, 4))
    rows[::2] = rows[::2].round(1)
    rows[:3] = [[np.nan], [1e140], [-1e140]]
    expected = np.column_stack(list(map(np.interp, rows.T, knots, knots**3)))
    assert_allclose(loops.interpolate(rows, knots, knots**3), expected, atol=1e-14)


def test_loading_the_loops_keeps_the_smallest_numbers():
    assert np.finfo(float).tiny / 4 > 0


@pytest.mark.parametrize("size", [0, 1, 5, 22])
@pytest.mark.parametrize("count", [0, 1, 8, 13])
def test_a_stack_is_inverted_as_by_lapack(count, size):
    roots = np.random.default_rng(size).normal(size=(count, size, size // 2 + 1))
    matrices = roots @ roots.transpose(0, 2, 1)
    expected = np.linalg.inv(matrices + np.eye(size))
    lower = slice(None), *np.tril_indices(size)
    packed, vectors = np.ascontiguousarray(matrices[lower]), roots[:, :, 0].copy()
    loops.solve_with_prior(packed, vectors)
    np.testing.assert_allclose(packed, expected[lower], atol=1e-13)
    np.testing.assert_allclose(vectors, (expected @ roots)[:, :, 0], atol=1e-12)
