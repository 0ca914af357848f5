"""A linear robust model that has only been fitted is saved without its rows."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from support import each, feed, low_rank, reloaded

from sklearn_rpca import RFPCA2, PCAMonitor, RobustCellwisePCA
from sklearn_rpca.metrics import subspace_angle
from sklearn_rpca.pipeline import CellRepairer, Screened

LINEAR = each([RFPCA2, RobustCellwisePCA])


def table(n_rows, size=12):
    """Return rows with a flag, of which every twentieth is wild."""
    random = np.random.default_rng(0)
    X = low_rank(n_rows, size, random)
    X[::20] += 20 * random.normal(size=X[::20].shape)
    X[:, -1] = random.random(n_rows) < 0.1
    return X


def leaked(model, X):
    """Return the share of the rows whose first two cells a file holds side by side."""
    saved = pickle.dumps(model)
    numbers = [np.frombuffer(saved, "d", (len(saved) - at) // 8, at) for at in range(8)]
    numbers = np.concatenate(numbers)
    numbers = np.where(np.isfinite(numbers), numbers, 0).clip(-1e9, 1e9)
    steps = np.round(np.diff(numbers), 9)
    shifts = [0, getattr(model, "mean_", X.mean(axis=0))]
    return max(
        np.isin(np.round(np.diff((X - by)[:, :2]), 9), steps).mean() for by in shifts
    )


@pytest.mark.parametrize(
    "model",
    [
        RFPCA2(3),
        RFPCA2(3, missing="impute"),
        RobustCellwisePCA(3),
        CellRepairer(),
        Screened(make_pipeline(CellRepairer(), Ridge())),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(3000, 12), (60, 200)])
@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_a_file_holds_no_rows_and_gives_the_same_results(model, shape):
    X = table(*shape)
    model.fit(X, X[:, 0])
    assert leaked(model, X) < 0.1
    assert shape[0] < shape[1] or len(pickle.dumps(model)) < X.nbytes / 3
    method = "predict" if hasattr(model, "predict") else "transform"
    expected = getattr(model, method)(X)
    assert_allclose(getattr(reloaded(reloaded(model)), method)(X), expected, atol=1e-9)


@LINEAR
def test_verdicts_and_cutoffs_are_kept_and_so_are_the_rows_of_a_stream(make):
    X = table(500)
    model = make(3).fit(X)
    for name, values in reloaded(model).diagnostics(X, alpha=0.01).items():
        assert_array_equal(values, model.diagnostics(X, alpha=0.01)[name])
    assert_array_equal(
        reloaded(model).correlation_loadings_, model.correlation_loadings_
    )
    assert leaked(model.partial_fit(X[:1]), X) == 1


@LINEAR
def test_a_copy_and_a_monitor_keep_their_rows(make):
    X = table(500)
    model = make(3).fit(X[:300])
    expected = make(3).fit(X).transform(X)
    assert_allclose(deepcopy(model).partial_fit(X[300:]).transform(X), expected)
    monitor = PCAMonitor(make(3)).fit(X[1::2])
    first, second = reloaded(monitor).partial_fit(X[1::4]), monitor.partial_fit(X[1::4])
    assert_allclose(first.statistics(X), second.statistics(X))


@LINEAR
@pytest.mark.parametrize("n_fitted", [300, 3000])
@pytest.mark.parametrize("half_life", [None, 2000])
def test_it_keeps_its_limits_until_real_rows_outweigh_them(make, n_fitted, half_life):
    X = table(4 * n_fitted)
    model = make(3, half_life=half_life).fit(X[:n_fitted])
    loaded = reloaded(model)
    cutoff = model.diagnostics(X).orthogonal_cutoff
    feed(loaded, X[n_fitted : n_fitted + 100], 30)
    assert loaded.diagnostics(X).orthogonal_cutoff == cutoff
    loaded = feed(reloaded(loaded), X[n_fitted + 100 :], 500)
    assert loaded.diagnostics(X).orthogonal_cutoff != cutoff
    model.partial_fit(X[n_fitted:])
    assert subspace_angle(loaded.components_, model.components_) < 0.3
    assert_allclose(loaded.explained_variance_, model.explained_variance_, rtol=0.03)
    assert np.mean((loaded.membership(X) < 0.1) != (model.membership(X) < 0.1)) < 0.01


def test_a_loaded_repairer_keeps_its_fences_until_its_sample_is_as_long():
    X = table(900)
    step = reloaded(CellRepairer().fit(X[:300], X[:300, 0]))
    fences = step.fences_
    assert_array_equal(step.partial_fit(X[300:310], X[300:310, 0]).fences_, fences)
    expected = CellRepairer().fit(X[300:]).fences_
    assert_allclose(step.partial_fit(X[310:]).fences_, expected)
