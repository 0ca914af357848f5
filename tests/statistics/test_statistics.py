"""The named statistics, against naive references and their values for normal data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_rpca._cellwise.factor_fit import fit_cells
from sklearn_rpca._numerics.rows import LocalRows
from sklearn_rpca._statistics import limits, quantiles, sampling, scales

SEEDS = pytest.mark.parametrize("seed", range(4))


def weighted(seed, size=61):
    """Return values, whole-number weights, and the repeated values that they mean."""
    random = np.random.default_rng(seed)
    values, weights = random.lognormal(size=size), random.integers(1, 4, size)
    return values, 1.0 * weights, np.sort(np.repeat(values, weights))


def normal(n_rows, n_columns=1):
    """Return the exact quantiles of the standard normal law, shuffled."""
    column = stats.norm.ppf((np.arange(n_rows) + 0.5) / n_rows)
    return np.random.default_rng(0).permuted(np.tile(column, (n_columns, 1)), axis=1).T


@SEEDS
@pytest.mark.parametrize("share", [0.1, 0.5, 0.75, 1.0])
def test_a_weighted_quantile_is_that_of_the_repeated_values(seed, share):
    values, weights, repeated = weighted(seed)
    expected = np.quantile(repeated, share, method="inverted_cdf")
    assert quantiles.quantile(values, weights, share) == expected
    assert quantiles.Ranked(values, weights).at(share) == expected


@SEEDS
def test_the_shortest_half_is_found_by_trying_every_one(seed):
    values, weights, repeated = weighted(seed)
    half = len(repeated) // 2 + 1
    width, low = min((b - a, a) for a, b in zip(repeated, repeated[half - 1 :]))
    for lines, counts in (values, weights), (repeated, np.ones(len(repeated))):
        found = quantiles.shortest_intervals(lines[None], counts, 0.5)
        assert_allclose(np.ravel(found), [low + width / 2, width])


@SEEDS
def test_the_weights_of_a_scale_and_of_a_limit_are_repeated_values(seed):
    values, weights, repeated = weighted(seed, 200)
    ones = np.ones(len(repeated))
    assert_allclose(
        scales.shorth_scaling(values[:, None], weights),
        scales.shorth_scaling(repeated[:, None], ones),
    )
    assert_allclose(
        limits.tail_limit(values, weights, 0.5, 3),
        limits.tail_limit(repeated, ones, 0.5, 3),
    )


@pytest.mark.parametrize("shift", [6, 10, 1e6])
def test_the_shorth_scale_withstands_a_third_that_errs_upwards(shift):
    rows = 7 + 3 * np.vstack([normal(4000), shift + normal(2000)])
    assert_allclose(scales.shorth_scaling(rows, np.ones(6000)), [[7], [3]], rtol=0.02)


def test_each_scale_is_the_deviation_of_normal_values():
    rows, weights = 7 + 3 * normal(4001), np.ones(4001)
    for centre, scale in (
        scales.shorth_scaling(rows, weights),
        scales.robust_scaling(LocalRows(rows), weights),
        scales.plain_scaling(LocalRows(rows), weights),
    ):
        assert_allclose([centre, scale], [[7], [3]], rtol=0.004)


def test_the_noise_of_the_cells_is_that_of_normal_columns():
    rows = normal(6000, 9)
    rows = rows[:, :1] + 0.5 * rows[:, 1:]
    model = fit_cells(rows, np.ones(6000), 1, 2.0)
    assert_allclose(model.examine(rows).residuals.std(), 1, rtol=0.07)
    model = fit_cells(rows, np.ones(6000), 1, 3.0)
    assert_allclose(model.examine(rows).residuals.std(), 1, rtol=0.015)


@pytest.mark.parametrize("degrees", [1, 4, 30])
def test_each_limit_is_the_quantile_of_a_chi_square(degrees):
    values = 2 * stats.chi2.ppf((np.arange(50_000) + 0.5) / 50_000, degrees)
    ratios, ones = values / values.mean(), np.ones(len(values))
    pearson = limits.pearson_limit(np.mean(ratios**2), np.mean(ratios**3), 5e4, 0.01)
    found = (
        limits.BoxLaw.of(values, ones, 0.0).limit(0.01),
        pearson * values.mean(),
        limits.robust_limit(values, 0.01),
    )
    assert_allclose(found, 2 * stats.chi2.isf(0.01, degrees), rtol=0.015)
    assert_allclose(
        limits.scaled_chi_square(values, 0.25, 0.75), [degrees, 2], rtol=0.04
    )


def test_hotellings_limit_and_the_censoring_of_the_gate():
    expected = 3 * (50**2 - 1) / (50 * 47) * stats.f.isf(0.01, 3, 47)
    assert_allclose(limits.hotelling_limit(3, 50, 0.01), expected)
    law = stats.chi2(3)
    kept = law.expect(ub=law.isf(0.01), conditional=True)
    assert_allclose(limits.censoring(3, 0.01), kept / 3)


@pytest.mark.parametrize("degrees", [4, 10, 30])
@pytest.mark.parametrize("n_wild", [0, 10_000])
def test_the_tail_limit_is_a_chi_square_quantile_despite_outliers(degrees, n_wild):
    law = stats.chi2(degrees, scale=2)
    values = np.r_[law.ppf((np.arange(50_000) + 0.5) / 50_000), np.full(n_wild, 1e4)]
    middle, limit = limits.tail_limit(values, np.ones(len(values)), 0.5, 3)
    assert_allclose(middle, law.median(), rtol=0.003)
    # Cube roots are only nearly normal, least so for few degrees.
    assert_allclose(limit, law.isf(stats.norm.sf(3)), rtol=0.02)


def test_folds_do_not_depend_on_the_order_of_the_rows(X, random):
    order = random.permutation(len(X))
    folds = sampling.folds_by_value(X)
    assert_array_equal(sampling.folds_by_value(X[order]), folds[order])
    assert_array_equal(np.bincount(folds), [30] * 10)
