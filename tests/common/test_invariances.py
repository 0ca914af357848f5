"""What must not matter, on seeded random tables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import TRANSFORMERS, assert_same_up_to_sign, each

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA
from sklearn_rpca.datasets import make_contaminated

# On a few of these small tables the screen suspects a skewed column.
pytestmark = pytest.mark.filterwarnings("ignore:The screen kept")
seeds = st.integers(0, 2**31)
quick = settings(max_examples=8)


def table(seed, n_rows=120):
    X = make_contaminated(n_rows, 6, 2, kind="scatter", random_state=seed)[0]
    return X, np.random.default_rng(seed)


@each(TRANSFORMERS)
@quick
@given(seed=seeds, exponent=st.integers(-100, 100))
def test_order_rotation_shift_and_scale(make, seed, exponent):
    X, random = table(seed)
    rotation, scale = np.linalg.qr(random.normal(size=(6, 6)))[0], 10.0**exponent
    if make is RobustCellwisePCA:
        # A rotation would mix the cells.
        rotation = np.eye(6)
    moved = (X @ rotation + random.normal(0, 50, 6)) * scale
    scores = make(2).fit(random.permutation(moved)).transform(moved)
    unit = 1 if make is RKFPCA2 else scale
    assert_same_up_to_sign(scores / unit, make(2).fit_transform(X), atol=1e-6)


@each(TRANSFORMERS)
@quick
@given(seed=seeds)
def test_weights_equal_repeated_rows(make, seed):
    X, random = table(seed)
    weights = random.integers(0, 4, len(X))
    weighted = make(2).fit(X, sample_weight=weights)
    repeated = make(2).fit(np.repeat(X, weights, axis=0))
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-6)
    assert_allclose(weighted.explained_variance_, repeated.explained_variance_)


@quick
@given(seed=seeds)
def test_the_screens_sample_keeps_them_on_a_long_table(seed):
    X, random = table(seed, 3000)
    weights, rotation = (
        random.integers(0, 4, 3000),
        np.linalg.qr(random.normal(size=(6, 6)))[0],
    )
    moved = 7 * X @ rotation + 100
    repeated = RFPCA2(2).fit(random.permutation(np.repeat(moved, weights, axis=0)))
    weighted = RFPCA2(2).fit(X, sample_weight=weights)
    assert_allclose(repeated.membership(moved), weighted.memberships_, atol=1e-8)
