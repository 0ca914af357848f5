"""Groups near the majority, standardising, and diagnostics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from support import clean, expects_refusals, feed

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle


def gaussian(n_rows, variances, seed):
    rows = np.random.default_rng(seed).normal(size=(n_rows, len(variances)))
    return rows * np.sqrt(variances)


@pytest.mark.filterwarnings("ignore:The screen kept")
@pytest.mark.parametrize(
    ("n_rows", "variances", "k", "n_bad", "shift"),
    [
        (100, [8, 4, 2, 1], 3, 10, 6),
        (250, [9, 2.5, 1, 1, 1], 2, 50, 5),
        (500, [9, 6, 4, 1, 1, 1, 1, 1, 1], 3, 100, 5),
    ],
)
def test_a_group_five_deviations_away(n_rows, variances, k, n_bad, shift):
    angles, axes = [], np.eye(len(variances))
    for seed in range(20):
        X = gaussian(n_rows, variances, seed)
        X[:n_bad] += shift * axes[k]
        models = RFPCA2(k).fit(X), PCA(k).fit(X[n_bad:])
        angles.append([subspace_angle(one.components_, axes[:k]) for one in models])
    ours, best = np.mean(angles, axis=0)
    assert ours < 1.1 * best + 1.5


@expects_refusals
def test_new_rows_and_streams_meet_the_same_wall():
    X, new = (gaussian(5000, [9, 2.5, 1, 1, 1], seed) for seed in (0, 1))
    X[:800, 2] += 5
    for model in (RFPCA2(2).fit(X), feed(RFPCA2(2), X, 100)):
        assert (model.membership(new) < 0.1).mean() < 0.015
        assert (model.membership(new + 5 * np.eye(5)[2]) < 0.1).mean() > 0.98


@pytest.mark.filterwarnings("ignore:The screen kept")
def test_a_group_is_found_as_well_as_by_scikit_learns_mcd():
    found = []
    for seed in range(10):
        X = gaussian(400, [1, 1, 1], seed)
        X[:70] += 3
        theirs = ~MinCovDet(support_fraction=0.75, random_state=0).fit(X).support_
        flags = np.array([RFPCA2(1).fit(X).memberships_ < 0.1, theirs])
        found.append((flags == (np.arange(400) < 70)).mean(axis=1))
    ours, best = np.mean(found, axis=0)
    assert ours >= best


@pytest.mark.parametrize("standardize", [False, True])
@expects_refusals
def test_the_deviating_parts_of_philips(standardize, philips):
    model = RFPCA2(3, standardize=standardize).fit(philips)
    assert (model.memberships_[490:565] < 0.1).sum() >= 68
    assert "regular" not in model.diagnostics(philips).kind[model.memberships_ < 0.1]


@pytest.mark.parametrize("k", [None, 9])
def test_a_strong_axis_left_out_flags_few_rows(k):
    X = gaussian(6000, np.r_[np.linspace(10, 5, 10), [0.3] * 290] ** 2, 0)
    assert (RFPCA2(k).fit(X).memberships_ < 0.1).mean() < 0.015


@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"),
    [(100, 5, 2), (100, 4, 3), (1000, 10, None), (4000, 30, 5), (60, 300, 3)],
)
def test_clean_rows_are_regular(n_rows, n_features, k):
    variances, shares = np.r_[25, 16, 9, np.ones(n_features - 3)], []
    for seed in range(5):
        model = RFPCA2(k).fit(gaussian(n_rows, variances, seed))
        kinds = model.diagnostics(gaussian(2000, variances, 99)).kind
        shares.append([(model.memberships_ < 0.1).mean(), (kinds != "regular").mean()])
    flagged, irregular = np.mean(shares, axis=0)
    assert flagged < 0.015
    assert 0 < irregular < 0.075


def test_diagnostics_follow_the_textbook():
    model = RFPCA2(2).fit(gaussian(20_000, [9, 4, 1, 1, 1], 0))
    X = np.array([[1, 1, 1, 0, 0], [20, 0, 0, 0, 0], [0, 0, 9, 0, 0], [20, 0, 9, 0, 0]])
    found = model.diagnostics(X, alpha=0.05)
    assert_array_equal(
        found.kind, ["regular", "good leverage", "orthogonal", "bad leverage"]
    )
    assert_allclose(
        found.score_distance**2,
        model.transform(X) ** 2 @ (1 / model.explained_variance_),
    )
    assert_allclose(found.orthogonal_distance**2, model.reconstruction_error(X))
    cutoffs = np.array([found.score_cutoff, found.orthogonal_cutoff])
    assert_allclose(cutoffs**2, stats.chi2.isf(0.05, [2, 3]), rtol=0.06)
    with pytest.raises(ValueError, match="alpha"):
        model.diagnostics(X, alpha=2)


def test_skewed_columns_are_named():
    frame = pd.DataFrame(np.exp(2 * scale(clean(2000)))).add_prefix("assay ")
    with pytest.warns(UserWarning, match=r"skewed.*'assay 0'.*PowerTransformer"):
        RFPCA2(3).fit(frame)


@pytest.mark.parametrize("n_rows", [300, 7000])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@expects_refusals
def test_standardize_makes_the_units_irrelevant(n_rows, method):
    X, units = make_contaminated(n_rows, random_state=0)[0], np.logspace(-6, 6, 10)
    X[:, 0] = np.arange(n_rows) % 20 == 0
    first, second = (
        getattr(RFPCA2(3, standardize=True), method)(x) for x in (X, X * units)
    )
    assert_allclose(first.membership(X), second.membership(X * units), atol=1e-6)
    assert_allclose(first.scale_ * units, second.scale_)
    assert_allclose(first.mean_ * units, second.mean_)
    plain = getattr(RFPCA2(3), method)(X / first.scale_)
    assert subspace_angle(first.components_, plain.components_) < 1


@expects_refusals
def test_standardize_on_columns_that_are_mostly_one_value(data_folder):
    for path in data_folder.glob("odds/*.npz"):
        X = np.load(path)["X"]
        model = RFPCA2(3, standardize=True).fit(X)
        assert np.isfinite(model.transform(X)).all()
        assert (model.memberships_ > 0.1).mean() > 0.74


@pytest.mark.parametrize("shape", [(100, 200), (150, 500)])
def test_clean_wide_rows_form_no_group(shape):
    flagged = [
        RFPCA2(6)
        .fit(make_contaminated(*shape, 6, contamination=0, random_state=seed)[0])
        .memberships_
        < 0.1
        for seed in range(15)
    ]
    assert np.mean(flagged) < 0.01
