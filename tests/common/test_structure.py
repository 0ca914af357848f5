"""Attributes, subclasses, threads and introspection."""

import inspect
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from support import (
    EXACT,
    TRANSFORMERS,
    assert_same_up_to_sign,
    each,
    every_estimator,
    output,
    reloaded,
    structured,
)

import sklearn_rpca
from sklearn_rpca import PCAMonitor, StreamingPCA


def fitted_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    return [getattr(model, name) for name in names]


@every_estimator
def test_no_attribute_writes_into_the_state(make, X):
    model, untouched = make(2).fit(X), make(2).fit(X)
    for value in fitted_attributes(model):
        if isinstance(value, np.ndarray):
            value -= 100
    for _ in range(2):
        assert_array_equal(output(model, X), output(untouched, X))
        model.partial_fit(X), untouched.partial_fit(X)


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


@every_estimator
def test_threads_take_turns(make):
    X, model = structured(1200), make(2)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(model.partial_fit, np.split(X, 120)))
    finally:
        sys.setswitchinterval(interval)
    assert reloaded(model).n_samples_seen_ == len(X)
    assert clone(model).fit(X[:50]).n_samples_seen_ == 50
    if make in EXACT:
        assert_allclose(model.mean_, X.mean(axis=0))


@every_estimator
def test_looking_at_a_model_changes_signs_at_most(make):
    X, watched, unwatched = structured(2600), make(2), make(2)
    for chunk in np.split(X, 10):
        repr(watched.partial_fit(chunk)), fitted_attributes(watched)
        unwatched.partial_fit(chunk)
    assert_same_up_to_sign(output(watched, X), output(unwatched, X))


def test_routing_requests_are_saved(transformer, X):
    with config_context(enable_metadata_routing=True):
        model = reloaded(transformer(2).set_fit_request(sample_weight=True).fit(X))
        assert model.get_metadata_routing().consumes("fit", ["sample_weight"])


@each(EXACT)
def test_a_weighted_row_ages_the_others_once(make):
    model = make(1, half_life=1).fit([[0.0], [1.0]], sample_weight=[1, 2])
    assert_allclose(model.mean_, 2 / (0.5 + 2))


@pytest.mark.parametrize("name", [n for n in sklearn_rpca.__all__ if n[0].isupper()])
def test_the_source_of_each_class_is_found(name):
    cls = getattr(sklearn_rpca, name)
    assert inspect.getsource(cls).startswith(f"class {cls.__name__}(")
