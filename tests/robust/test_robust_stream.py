"""RF-PCA2 chunk by chunk."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import feed

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle


@pytest.mark.parametrize("kind", ["scatter", "cluster", "point_mass", "bad_leverage"])
@pytest.mark.parametrize("burst", [slice(0), slice(300), slice(-330, None)])
def test_ends_near_the_batch_fit(kind, burst):
    X, _, bad = make_contaminated(4100, kind=kind, contamination=0.2, random_state=0)
    batch, stream = RFPCA2(3).fit(X), X.copy()
    stream[burst] = X[bad][burst]
    model = feed(RFPCA2(3), stream, 37)
    assert subspace_angle(model.components_, batch.components_) < 1
    assert_allclose(model.explained_variance_, batch.explained_variance_, rtol=0.05)
    assert ((model.membership(X) < 0.1) == bad).mean() > 0.99


@pytest.mark.parametrize("half_life", [None, 300])
def test_a_change_of_regime_takes_over_only_under_half_life(half_life):
    old, old_axes, _ = make_contaminated(3000, random_state=0)
    new, new_axes, _ = make_contaminated(1000, random_state=1)
    model = feed(RFPCA2(3, half_life=half_life).fit(old), new, 50)
    assert subspace_angle(model.components_, new_axes if half_life else old_axes) < 3


def test_waiting_rows_count(X):
    model = RFPCA2(2).partial_fit(X[:200])
    before = model.mean_
    model.partial_fit(X[200:])
    assert np.abs(model.mean_ - before).max() > 0.05
    assert_allclose(model.mean_, RFPCA2(2).fit(X).mean_, atol=0.05)


def test_before_the_first_block_it_is_the_batch_fit():
    X = make_contaminated(150, random_state=0)[0]
    model, batch = feed(RFPCA2(3), X, 1), RFPCA2(3).fit(X)
    assert_allclose(model.components_, batch.components_)
    assert_allclose(model.objective_history_, batch.objective_history_)
