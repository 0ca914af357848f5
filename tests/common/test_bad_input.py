"""Bad input gets an error that names the cause, and leaves the model as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import (
    LINEAR,
    each,
    every_estimator,
    monitor,
    output,
    refusing_gaps,
    structured,
)

from sklearn_rpca import (
    RFPCA2,
    RKFPCA2,
    RobustCellwisePCA,
    StreamingPCA,
)

NAMES = list("abcdef")


def assert_refused(model, call, match):
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=match):
        call()
    assert pickle.dumps(model) == before


@every_estimator
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")]
)
@pytest.mark.parametrize("n_rows", [4, 40])
def test_bad_values_are_located(make, value, cause, n_rows, X):
    if make is RobustCellwisePCA and cause == "NaN":
        pytest.skip("It always takes gaps")
    model, bad = make(2).fit(X), X[:n_rows].copy()
    bad[3, 1] = value
    for method in (model.fit, model.partial_fit, lambda rows: output(model, rows)):
        assert_refused(
            model, lambda call=method: call(bad), f"{cause}.*row 3, column 1"
        )


@every_estimator
def test_bad_shapes(make, X):
    model = make(2).fit(X)
    assert_refused(model, lambda: model.partial_fit(X[:0]), "0 sample")
    assert_refused(model, lambda: model.partial_fit(X[:, :4]), "has 4 features")
    assert_refused(model, lambda: model.partial_fit(X[0]), "2D array")


@refusing_gaps
def test_a_failed_first_call_leaves_no_trace(make, X):
    model = make(2)
    assert_refused(model, lambda: model.partial_fit(X * np.nan), "NaN")
    with pytest.raises(NotFittedError):
        output(model, X)


@refusing_gaps
def test_masked_values_are_missing(make, X):
    with pytest.raises(ValueError, match="NaN"):
        make(2).fit(np.ma.masked_greater(X, 9))


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, -1, 1], "negative at row 1"), ([1, 1, np.nan], "NaN"), ([1, 1], "3 rows")],
)
def test_bad_weights(transformer, weights, cause, X):
    model = transformer(2).fit(X)
    for method in (model.fit, model.partial_fit):
        assert_refused(model, lambda call=method: call(X[:3], None, weights), cause)


@each(LINEAR)
@pytest.mark.parametrize("n_rows", [3, 50])
def test_weighted_squares_that_overflow(make, n_rows, X):
    model = make(2).fit(X)
    huge, weights = 1e130 * X[:n_rows], np.full(n_rows, 1e130)
    assert_refused(model, lambda: model.partial_fit(huge, None, weights), "overflow")


@each(LINEAR)
def test_too_many_components(make, X):
    with pytest.raises(ValueError, match="n_components=7 must be at most n_features=6"):
        make(7).fit(X)


def test_scores_of_the_wrong_width(transformer, X):
    with pytest.raises(ValueError, match=r"6 columns.*2 components"):
        transformer(2).fit(X).inverse_transform(X)


@every_estimator
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("half_life", -1, "half_life"), ("n_components", 3, "changed from 2 to 3")],
)
def test_bad_parameters_in_mid_stream(make, name, value, cause, X):
    model = make(2).fit(X)
    name = f"estimator__{name}" if make is monitor else name
    old, expected = model.get_params()[name], output(model, X)
    model.set_params(**{name: value})
    assert_refused(model, lambda: model.partial_fit(X), cause)
    assert_allclose(output(model, X), expected)
    assert model.set_params(**{name: old}).partial_fit(X).n_samples_seen_ == 600


@every_estimator
def test_half_life_may_change_in_mid_stream(make, X):
    name = "estimator__half_life" if make is monitor else "half_life"
    fixed, changed = make(2).fit(X), make(2).fit(X).set_params(**{name: 50})
    first, second = (
        output(model.partial_fit(X + 0.3), X) for model in (fixed, changed)
    )
    assert not np.allclose(first, second, atol=1e-2)


@every_estimator
@pytest.mark.parametrize(
    "build",
    [
        lambda X: pd.DataFrame(X, columns=NAMES),
        lambda X: pd.DataFrame(X, np.arange(len(X)) + 1000, NAMES),
        lambda X: pd.DataFrame(X, columns=list(range(6))),
        lambda X: pl.DataFrame(X, schema=NAMES),
    ],
    ids=["names", "indexed", "numbers", "polars"],
)
def test_columns_in_another_order(make, build, X):
    frame = build(X)
    model, reordered = make(2).fit(frame), frame[list(frame.columns)[::-1]]
    assert_refused(model, lambda: model.partial_fit(reordered), "same order")


@every_estimator
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("text", ["high", "1.5"])
def test_a_text_column_is_named(make, library, text, X):
    frame = library.DataFrame({"a": X[:, 0], "grade": [text] * len(X), "b": X[:, 1]})
    with pytest.raises(ValueError, match="Column 'grade' is not numeric"):
        make(2).fit(frame)


@refusing_gaps
@pytest.mark.parametrize("dtype", ["Float64", object])
def test_a_missing_value_is_named(make, dtype, X):
    frame = pd.DataFrame(X, columns=NAMES).astype({"c": dtype})
    frame.loc[5, "c"] = pd.NA
    with pytest.raises(ValueError, match=r"NaN at row 5, column 2 \('c'\)"):
        make(2).fit(frame)


@refusing_gaps
def test_a_masked_cell_is_located(make):
    X = np.ma.array(structured(30_000))
    X[25_000, 2] = np.ma.masked
    with pytest.raises(ValueError, match="NaN at row 25000, column 2"):
        make(2).fit(X)


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (StreamingPCA(2, max_rank=None), "Set max_rank"),
        (StreamingPCA(), "Give n_components a count"),
        (RFPCA2(900_000), "Lower n_components"),
        (RKFPCA2(n_landmarks=900_000), "Lower n_landmarks"),
    ],
)
def test_a_setting_beyond_the_memory_is_refused_at_once(model, remedy):
    with pytest.raises(MemoryError, match=f"this machine has.*{remedy}"):
        model.fit(sparse.eye(1_000_000, format="csr"))
