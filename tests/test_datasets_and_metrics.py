import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_rpca import datasets
from sklearn_rpca.metrics import subspace_angle


@pytest.mark.parametrize("marginals", ["normal", "mixed"])
def test_eigenvalue_spread(marginals):
    X = datasets.make_eigenvalue_spread(
        50_000, 8, spread=1e6, marginals=marginals, random_state=0
    )
    assert_allclose(
        np.linalg.eigvalsh(X.T @ X / len(X)), np.geomspace(1, 1e6, 8), rtol=0.04
    )
    skewness = np.sqrt(8 / 5) if marginals == "mixed" else 0
    assert_allclose(stats.skew(X[:, 0]), skewness, atol=0.06)


@pytest.mark.parametrize(
    ("kind", "distance"),
    [("cluster", 10), ("point_mass", 10), ("bad_leverage", 10), ("inside", 0)],
)
def test_contamination_lies_where_it_says(kind, distance):
    X, axes, bad = datasets.make_contaminated(2000, kind=kind, random_state=0)
    residuals = X - X @ axes.T @ axes
    assert bad.sum() == 200
    assert_allclose(residuals[~bad].var(axis=0).sum(), 7 * 0.25, rtol=0.05)
    assert_allclose(np.linalg.norm(residuals[bad].mean(axis=0)), distance, atol=0.2)


def test_three_clusters():
    X, noise = datasets.make_three_clusters(random_state=0)
    centres = X[~noise].reshape(3, 30, 2).mean(axis=1)
    assert_allclose(centres, [[-0.5, -0.2], [0, 0.6], [0.5, 0]], atol=0.06)
    assert noise.sum() == 10


@pytest.mark.parametrize("degrees", [0, 1e-7, 30, 90])
def test_subspace_angle(degrees):
    turned = [np.cos(np.radians(degrees)), 0, np.sin(np.radians(degrees))]
    angle = subspace_angle([[2, 0, 0], [1, 1, 0]], [turned, [0, 3, 0]])
    assert_allclose(angle, degrees, rtol=1e-6, atol=1e-12)


def test_subspace_angle_wants_rows_of_one_length():
    with pytest.raises(ValueError, match="as rows"):
        subspace_angle(np.eye(3), np.eye(4))
