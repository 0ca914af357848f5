"""What users of PCA and IncrementalPCA call."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale
from support import (
    EXACT,
    each,
    feed,
    structured,
)

from sklearn_rpca import (
    RFPCA2,
    IncrementalPCA,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated


@each(EXACT)
@pytest.mark.parametrize("n_components", [2, None, "mle"])
def test_covariance_precision_and_mle(make, n_components):
    X = scale(load_wine().data)
    theirs = decomposition.PCA(n_components, svd_solver="full").fit(X)
    for model in (make(n_components).fit(X), feed(make(n_components), X, 30)):
        assert (model.n_components_, model.n_samples_) == (theirs.n_components_, 178)
        assert_allclose(model.get_covariance(), theirs.get_covariance(), atol=1e-7)
        assert_allclose(model.get_precision(), theirs.get_precision(), atol=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_mle_on_weak_components(seed):
    X = structured(40 + 9 * seed, seed, [3, 2, 1.5, 1.3, 1.2, 1, 1, 1, 1, 1])
    expected = decomposition.PCA("mle").fit(X).n_components_
    assert StreamingPCA("mle").fit(X).n_components_ == expected


def test_mle_of_the_trusted_rows():
    assert RFPCA2("mle").fit(make_contaminated(random_state=0)[0]).n_components_ == 3


def test_mle_needs_the_whole_spectrum(X):
    for model, rows in [
        (StreamingPCA("mle", max_rank=3), X),
        (StreamingPCA("mle"), X[:4]),
        (RFPCA2("mle"), np.ones((5, 3000))),
    ]:
        with pytest.raises(ValueError, match="whole spectrum"):
            model.fit(rows)


def test_the_covariance_is_in_the_units_of_the_rows(X):
    X *= np.logspace(-3, 3, 6)
    model = StreamingPCA(standardize=True, whiten=True).fit(X)
    assert_allclose(model.get_covariance(), np.cov(X.T))
    assert_allclose(model.get_precision(), np.linalg.inv(np.cov(X.T)))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        model.fit(X[:3]).get_precision()


def test_incremental_pca_has_scikit_learns_interface():
    X = load_digits().data
    ours, theirs = (
        cls(5, batch_size=len(X)).fit(X)
        for cls in (IncrementalPCA, decomposition.IncrementalPCA)
    )
    assert ours.get_params() == theirs.get_params()
    assert [*inspect.signature(ours.partial_fit).parameters][:3] == [
        "X",
        "y",
        "check_input",
    ]
    for name in vars(theirs):
        assert_allclose(1.0 * getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    assert_allclose(
        feed(IncrementalPCA(5), X, 7).components_, theirs.components_, atol=1e-8
    )


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_incremental_pca_takes_its_width_from_the_first_batch(method, X):
    model = getattr(IncrementalPCA(), method)(X[:4])
    assert model.partial_fit(X).transform(X).shape == (300, 4)


def test_the_drop_in_has_no_diagnostics(X):
    assert not hasattr(IncrementalPCA().fit(X), "diagnostics")
