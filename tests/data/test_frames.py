"""pandas and polars, in and out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import every_estimator, monitor, output

from sklearn_rpca import MRPCA

NAMES = list("abcdef")


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param


@pytest.fixture
def frame(library, X):
    if library is pd:
        return pd.DataFrame(X, columns=NAMES, index=np.arange(len(X)) + 1000)
    return pl.DataFrame(X, schema=NAMES)


def assert_labelled(result, frame, columns, values):
    assert type(result) is type(frame)
    assert list(result.columns) == list(columns)
    assert_allclose(result.to_numpy(), values, atol=1e-7)
    if isinstance(frame, pd.DataFrame):
        assert result.index.equals(frame.index)


def test_scores_and_reconstructions(transformer, library, frame, X):
    model = transformer(2).set_output(transform=library.__name__).fit(frame)
    plain = transformer(2).fit(X)
    scores = model.transform(frame)
    assert_labelled(scores, frame, model.get_feature_names_out(), plain.transform(X))
    restored = plain.inverse_transform(plain.transform(X))
    assert_labelled(model.inverse_transform(scores), frame, NAMES, restored)
    assert_allclose(model.reconstruction_error(frame), plain.reconstruction_error(X))


def test_partial_fit_transform(library, frame, X):
    model = MRPCA(2).set_output(transform=library.__name__)
    scores = model.partial_fit_transform(frame)
    expected = MRPCA(2).partial_fit_transform(X)
    assert_labelled(scores, frame, model.get_feature_names_out(), expected)


def test_contributions(frame, X):
    expected = monitor().fit(X).contributions(X)
    for part, values in zip(monitor().fit(frame).contributions(frame), expected):
        assert_labelled(part, frame, NAMES, values)


@every_estimator
def test_nullable_and_boolean_columns_are_floats(make, library, X):
    X[:, 0], X[:, 1] = X[:, 0].round(), X[:, 1] > 3
    columns = {"count": X[:, 0].astype(int), "flag": X[:, 1] > 0}
    frame = library.DataFrame({**columns, **dict(zip("wxyz", X[:, 2:].T))})
    if library is pd:
        frame = frame.convert_dtypes()
    expected = output(make(2).fit(X), X)
    assert_allclose(output(make(2).fit(frame), frame), expected, atol=1e-7)


@every_estimator
def test_reordered_columns_are_refused(make, frame):
    with pytest.raises(ValueError, match="same order"):
        make(2).fit(frame).partial_fit(frame[NAMES[::-1]])
