"""scikit-learn's own checks, those that check_estimator leaves out included."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, estimator_html_repr
from support import LINEAR, TRANSFORMERS, each, every_estimator

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    IncrementalPCA,
    OutlierDetector,
    PCAMonitor,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.pipeline import (
    CellRepairer,
    Screened,
    StreamingColumnTransformer,
    StreamingPipeline,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WRAPPERS = [RollingPCA, RotatedPCA, SIMCAClassifier]
ESTIMATORS = [
    *(cls() for cls in [*TRANSFORMERS, PCAMonitor]),
    StreamingPCA(2, solver="svd", standardize=True, whiten=True),
    StreamingPCA(2, solver="power"),
    MRPCA(2, tol=None),
    IncrementalPCA(),
    *(cls(missing="impute") for cls in LINEAR),
    RFPCA2(2),
    RKFPCA2(2, n_landmarks=20),
    *(cls() for cls in WRAPPERS),
    RollingPCA(RFPCA2(2)),
    OutlierDetector(),
    OutlierDetector(RFPCA2(0.9), contamination=0.1),
    CellRepairer(),
    Screened(LogisticRegression()),
    Screened(Ridge()),
    Screened(StreamingPCA()),
    RotatedPCA(StreamingPCA(2, missing="impute")),
]


# scikit-learn 1.6 puts a generator in this mark, which pytest refuses.
CHECKS = estimator_checks.parametrize_with_checks(ESTIMATORS)


@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
def test_check_estimator(estimator, check):
    check(estimator)


@each([*TRANSFORMERS, PCAMonitor, *WRAPPERS])
@pytest.mark.parametrize(
    "name", ["check_dataframe_column_names_consistency", "check_param_validation"]
)
def test_further_checks(make, name):
    getattr(estimator_checks, name)(make.__name__, make())


@pytest.mark.parametrize(
    "name",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
@each([*TRANSFORMERS, RollingPCA, RotatedPCA])
def test_further_transformer_checks(make, name):
    getattr(estimator_checks, name)(make.__name__, make())


@every_estimator
def test_introspection_works_fitted_or_not(make, X):
    model = make(2)
    for _ in range(2):
        assert "partial_fit" in dir(model)
        assert type(model).__name__ in estimator_html_repr(model)
        model.partial_fit(X[:1])


def test_weights_are_routed(transformer, X, random):
    weights = random.integers(0, 3, len(X))
    with config_context(enable_metadata_routing=True):
        step = transformer(2).set_fit_request(sample_weight=True)
        scores = make_pipeline(step).fit_transform(X, sample_weight=weights)
    expected = transformer(2).fit(np.repeat(X, weights, axis=0)).transform(X)
    assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("cls", "parts"),
    [
        (StreamingPipeline, [("scale", StandardScaler()), ("pca", MRPCA(1))]),
        (StreamingPipeline, [("pca", MRPCA()), ("sgd", SGDRegressor(random_state=0))]),
        (StreamingColumnTransformer, [("scale", StandardScaler(), [0])]),
    ],
)
def test_a_streaming_container_passes_what_its_parent_passes(cls, parts):
    def failures(make):
        results = estimator_checks.check_estimator(make(deepcopy(parts)), on_fail=None)
        return {one["check_name"] for one in results if one["status"] == "failed"}

    assert failures(cls) <= failures(cls.__base__)
