import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import assert_same_up_to_sign

from sklearn_rpca.linalg import low_rank_approximation, power_iteration


@pytest.fixture
def matrix(random):
    axes = np.linalg.qr(random.normal(size=(40, 40)))[0]
    return axes * (0.8 ** np.arange(40) * ([1, -1] * 20)) @ axes.T


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("count", [1, 4, 40])
def test_power_iteration_equals_lapack(container, count, matrix):
    values, vectors = np.linalg.eigh(matrix)
    order = np.argsort(-np.abs(values))[:count]
    found = power_iteration(container(matrix), count, random_state=0)
    assert_allclose(found[0], values[order])
    assert_same_up_to_sign(found[1], vectors[:, order])


def test_a_warm_start_saves_iterations(matrix):
    values, vectors = power_iteration(matrix, 2, random_state=0)
    settings = {"tol": 1e-5, "max_iter": 4, "random_state": 0}
    assert_allclose(power_iteration(matrix, 2, start=vectors, **settings)[0], values)
    with pytest.warns(ConvergenceWarning):
        power_iteration(matrix, 2, **settings)


@pytest.mark.parametrize("rank", [1, 3, 6])
def test_low_rank_approximation_meets_eckart_young(rank, X):
    singular = np.append(np.linalg.svd(X, compute_uv=False), 0)
    nearest = low_rank_approximation(X, rank)
    assert np.linalg.matrix_rank(nearest) == rank
    assert_allclose(np.linalg.norm(X - nearest, 2), singular[rank], atol=1e-10)
    assert_allclose(
        ((X - nearest) ** 2).sum(), (singular[rank:] ** 2).sum(), atol=1e-10
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: power_iteration([[1, 2], [3, 4]]), "symmetric"),
        (lambda: power_iteration(np.ones((2, 3))), "square"),
        (lambda: power_iteration(np.eye(2), 3), "at most 2"),
        (lambda: power_iteration(np.eye(2), start=[1, 2, 3]), "2 rows"),
        (lambda: low_rank_approximation(np.eye(2), 3), "at most 2"),
        (lambda: low_rank_approximation(np.eye(2), 0), "rank"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
