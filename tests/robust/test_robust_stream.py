"""RF-PCA2 chunk by chunk."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from support import assert_same_up_to_sign, clean, expects_refusals, feed, low_rank

from sklearn_rpca import RFPCA2, RobustCellwisePCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle


def assert_as_fit(X, degrees=1, chunk=100, weights=None, **params):
    batch = RFPCA2(3, **params).fit(X, sample_weight=weights)
    model = feed(RFPCA2(3, **params), X, chunk, weights)
    assert subspace_angle(model.components_, batch.components_) < degrees
    assert_allclose(model.explained_variance_, batch.explained_variance_, rtol=0.06)
    assert ((model.membership(X) < 0.1) == (batch.memberships_ < 0.1)).mean() > 0.98


ORDERS = {
    "first": lambda bad, X: np.argsort(~bad, kind="stable"),
    "last": lambda bad, X: np.argsort(bad, kind="stable"),
    "bursts": lambda bad, X: np.lexsort([bad, np.arange(len(X)) // 1500]),
    "periodic": lambda bad, X: np.lexsort([bad, np.arange(len(X)) // 50]),
    "sorted": lambda bad, X: np.argsort(X[:, 0]),
    "shuffled": lambda bad, X: np.arange(len(X)),
}


@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**31),
    kind=st.sampled_from(
        ["scatter", "cluster", "point_mass", "bad_leverage", "inside"]
    ),
    order=st.sampled_from(sorted(ORDERS)),
    chunk=st.integers(20, 3000),
)
@expects_refusals
def test_any_order_and_chunking_ends_near_the_batch_fit(seed, kind, order, chunk):
    X, _, bad = make_contaminated(
        7000, kind=kind, contamination=0.18, random_state=seed
    )
    assert_as_fit(X[ORDERS[order](bad, X)], 1.5, chunk)


def test_a_logger_that_fails_at_the_end():
    X = clean(4000)
    X[-200:] = -999
    assert_as_fit(X)


def test_rows_that_wander_slowly():
    assert_as_fit(lfilter([1], [1, -0.99], clean(20_000), axis=0))


def test_rows_sorted_by_their_first_score():
    X = clean(8000)
    assert_as_fit(X[np.argsort(RFPCA2(3).fit_transform(X)[:, 0])])


@expects_refusals
def test_real_logs_in_file_order(data_folder, philips):
    for X in (np.load(data_folder / "skab_normal.npz")["X"], philips):
        assert_as_fit(scale(X), 3)


@expects_refusals
def test_a_few_weighted_rows_among_many_without_weight():
    X = make_contaminated(6000, contamination=0.15, random_state=0)[0]
    assert_as_fit(X, 1e-6, weights=1.0 * (np.arange(6000) % 40 == 0))


@pytest.mark.parametrize(
    "params", [{}, {"half_life": 2000}, {"half_life": 100}, {"standardize": True}]
)
@expects_refusals
def test_uneven_weights(params, random):
    X = make_contaminated(9000, random_state=0)[0]
    X[4000:] *= 1.2
    assert_as_fit(X, weights=random.lognormal(0, 1, 9000), **params)


@pytest.mark.parametrize("half_life", [None, 40, 700])
def test_the_size_of_the_chunks_changes_nothing(half_life):
    X = make_contaminated(5000, shuffle=False, random_state=0)[0]
    first, second = (feed(RFPCA2(3, half_life=half_life), X, n) for n in (3, 5000))
    assert_same_up_to_sign(first.transform(X), second.transform(X))


@pytest.mark.parametrize("half_life", [None, 100, 600])
@expects_refusals
def test_a_change_of_regime_takes_over_only_under_half_life(half_life):
    old, old_axes, _ = make_contaminated(9000, random_state=0)
    new, new_axes, _ = make_contaminated(6 * (half_life or 150), random_state=1)
    model = feed(RFPCA2(3, half_life=half_life).fit(old), new, 50)
    assert subspace_angle(model.components_, new_axes if half_life else old_axes) < 2


@expects_refusals
def test_a_young_stream_is_the_batch_fit():
    X = make_contaminated(500, random_state=0)[0]
    batch = RFPCA2(3).fit(X)
    for model in (feed(RFPCA2(3), X, 7), RFPCA2(3).fit(X[:200]).partial_fit(X[200:])):
        assert_same_up_to_sign(model.components_.T, batch.components_.T)
        assert_allclose(model.objective_history_, batch.objective_history_)


def test_every_row_counts_and_the_state_stays_bounded():
    X, axes, _ = make_contaminated(200_000, random_state=0)
    short, long = (feed(RFPCA2(3), rows, 5000) for rows in (X[:10_000], X))
    # The 2,000 sampled rows alone would be five times as far off.
    assert (
        subspace_angle(long.components_, axes)
        < 0.2
        < subspace_angle(short.components_, axes)
    )
    assert len(pickle.dumps(long)) < 1.05 * len(pickle.dumps(short))


def test_a_short_descent_is_warned_of_when_the_model_is_read():
    model = feed(RFPCA2(3, max_iter=1, screen=False, error_scale=1.0), clean(150), 100)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        model.transform(clean(1))


@pytest.mark.parametrize("make", [RFPCA2, RobustCellwisePCA])
@pytest.mark.parametrize("wakes", [1000, 6000, 8000])
def test_a_code_in_a_column_that_wakes_late_is_not_taken_for_a_flag(
    make, wakes, random
):
    X = np.column_stack([low_rank(10_000, 5, random), random.normal(size=10_000)])
    X[:wakes, 5] = 0
    X[20::150, 5] = 9999
    assert_allclose(make(2).partial_fit(X).explained_variance_, [25, 14], rtol=0.15)


def test_a_column_that_is_empty_at_first_is_learnt_later(random):
    X = low_rank(3000, 6, random)
    X[:700, 2] = np.nan
    streamed = feed(RFPCA2(3, missing="impute"), X, 100)
    assert_allclose(streamed.explained_variance_, [25, 14, 6.3], rtol=0.15)
