"""The export of a linear model as a plain scikit-learn pipeline."""

import pickle
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
from support import (
    rolling,
    rotated,
)

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    IncrementalPCA,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)
from sklearn_rpca.pipeline import StreamingColumnTransformer, StreamingPipeline


@pytest.mark.parametrize(
    "model",
    [
        StreamingPCA(3, standardize=True, whiten=True),
        StreamingPCA(3, center=False, standardize=True),
        StreamingPCA(whiten=True),
        MRPCA(2, center=False, whiten=True),
        IncrementalPCA(2),
        RFPCA2(3, standardize=True),
        RobustCellwisePCA(3, cutoff=30, whiten=True),
        rolling(3, standardize=True),
        rotated(3, standardize=True),
        rotated(7, whiten=True),
    ],
    ids=repr,
)
def test_to_sklearn_has_the_same_transform(model, X):
    frame = pd.DataFrame(X + 1e4).assign(flat=2.0).add_prefix("tag ")
    pipeline = model.fit(frame).to_sklearn()
    scores = model.transform(frame)
    assert_allclose(pipeline.transform(frame), scores, atol=1e-9, rtol=1e-9)
    assert_allclose(pipeline.inverse_transform(scores), model.inverse_transform(scores))
    assert list(pipeline.feature_names_in_) == list(frame)
    assert b"sklearn_rpca" not in pickle.dumps(pipeline)


@pytest.mark.slow
def test_the_exported_pickle_loads_without_the_package(X):
    script = (
        "import pickle, sys; sys.modules['sklearn_rpca'] = None;"
        "print(pickle.load(sys.stdin.buffer).transform([[1] * 6])[0, 0])"
    )
    model = RFPCA2(2).fit(X)
    saved = pickle.dumps(model.to_sklearn())
    printed = subprocess.check_output([sys.executable, "-c", script], input=saved)
    assert_allclose(float(printed), model.transform([[1] * 6])[0, 0])


@pytest.mark.parametrize(
    "model",
    [
        RotatedPCA(),
        StreamingPCA(whiten=True),
        RFPCA2(whiten=True, standardize=True),
        RollingPCA(),
    ],
    ids=repr,
)
def test_the_export_runs_in_onnx_and_on_sparse_rows(model, X):
    X[:, 2] = 1.5
    pipeline = model.fit(X).to_sklearn()
    expected = model.transform(X)
    assert_allclose(pipeline.transform(sparse.csr_array(X)), expected, atol=1e-9)
    graph = pytest.importorskip("skl2onnx").to_onnx(pipeline, X[:1].astype("f"))
    session = pytest.importorskip("onnxruntime").InferenceSession(
        graph.SerializeToString()
    )
    assert_allclose(session.run(None, {"X": X.astype("f")})[0], expected, atol=1e-4)


def test_the_export_of_a_far_table_keeps_its_digits(X):
    model = StreamingPCA(2).fit(X + 1e12)
    assert_allclose(model.to_sklearn().transform(X + 1e12), model.transform(X + 1e12))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_export_keeps_the_names_within_a_column_transformer(library, random):
    frame = pd.DataFrame(random.normal(size=(600, 5)), columns=[*"abcde"])
    branch = StreamingPipeline([("scale", StandardScaler()), ("pca", MRPCA(2))])
    columns = StreamingColumnTransformer(
        [("own", branch, [*"abc"])], remainder=StandardScaler()
    )
    pipe = StreamingPipeline([("columns", columns), ("sgd", SGDRegressor())])
    pipe.set_output(transform=library)
    for start in 0, 200:
        pipe.partial_fit(frame[start : start + 200], frame.a[start : start + 200])
    assert_allclose(pipe.to_sklearn().predict(frame[400:]), pipe.predict(frame[400:]))
