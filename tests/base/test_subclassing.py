"""A user's subclass is cloned, saved and merged as itself."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from support import TRANSFORMERS, each, output, reloaded

from sklearn_rpca import PCAMonitor, StreamingPCA


@each([*TRANSFORMERS, PCAMonitor])
@pytest.mark.parametrize("calls_parent", [True, False])
def test_a_subclass_with_fewer_parameters(make, calls_parent, X):
    class Narrow(make):
        def __init__(self, verbose=0):
            if calls_parent:
                super().__init__()
            self.verbose = verbose

    model = clone(Narrow()).fit(X).partial_fit(X)
    assert_array_equal(output(model, X), output(make().fit(X).partial_fit(X), X))


class Whitened(StreamingPCA):
    def __init__(self, n_components=2):
        super().__init__(n_components, whiten=True)


def test_a_subclass_is_saved_and_merged_as_itself(X):
    model = reloaded(Whitened().fit(X[:100])).merge(Whitened().fit(X[100:]))
    assert type(model) is Whitened
    assert_allclose(model.transform(X).std(axis=0, ddof=1), 1)
