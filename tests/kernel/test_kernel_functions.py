"""Kernels from elsewhere, in single precision, or undefined on a row."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process.kernels import Matern
from support import assert_same_up_to_sign

from sklearn_rpca import RKFPCA2


def test_a_single_precision_gram_matrix_has_its_true_rank(random):
    X = random.normal(size=(40, 3)).astype(np.float32)
    assert RKFPCA2(None, kernel="precomputed").fit(X @ X.T).n_components_ == 3


def test_a_gaussian_process_kernel(X):
    model = RKFPCA2(3, kernel=Matern(5), screen=False, error_scale=1e30).fit(X)
    expected = KernelPCA(3, kernel=Matern(5), eigen_solver="dense").fit_transform(X)
    assert_same_up_to_sign(model.transform(X), expected, atol=1e-6)
    assert_allclose(model.membership(X), 1)
    assert_same_up_to_sign(
        model.set_params(kernel__length_scale=1).transform(X), expected, 1e-6
    )


def test_a_row_on_which_the_kernel_is_undefined_is_refused(random):
    X = 1 + random.random((50, 3))
    model = RKFPCA2(2, kernel="poly", degree=2.5).fit(X)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="fractional degree"):
        model.partial_fit(-5 * X[:1])
    assert pickle.dumps(model) == before
