import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import Normalizer, StandardScaler
from support import assert_same_up_to_sign, clean, reloaded

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA, StreamingPCA
from sklearn_rpca.pipeline import StreamingPipeline


def three_steps(middle=None):
    return StreamingPipeline(
        [
            ("scale", StandardScaler()),
            ("pca", middle or StreamingPCA(2)),
            ("sgd", SGDClassifier(random_state=0)),
        ]
    )


def test_digits_are_learnt_in_chunks():
    X, y = load_digits(return_X_y=True)
    pipe = three_steps(StreamingPCA(30))
    for chunk in np.split(np.arange(1500), 15) * 3:
        pipe.partial_fit(X[chunk], y[chunk], classes=np.arange(10))
    assert pipe.score(X[1500:], y[1500:]) > 0.75


@pytest.mark.parametrize("routing", [False, True])
def test_equals_the_steps_called_by_hand(transformer, routing, X, random):
    y, weights = X[:, 0] > 3, random.integers(0, 4, len(X))
    pipe = three_steps(transformer(2))
    scale, pca, sgd = (clone(step) for _, step in pipe.steps)
    with config_context(enable_metadata_routing=routing):
        if routing:
            for _, step in pipe.steps:
                step.set_partial_fit_request(sample_weight=True)
            pipe["sgd"].set_partial_fit_request(classes=True)
        for part in np.split(np.arange(300), 3):
            extra = {"sample_weight": weights[part]}
            pipe.partial_fit(X[part], y[part], classes=[False, True], **extra)
            rows = scale.partial_fit(X[part], **extra).transform(X[part])
            scores = pca.partial_fit(rows, **extra).transform(rows)
            sgd.partial_fit(scores, y[part], classes=[False, True], **extra)
    assert_array_equal(pipe["sgd"].coef_, sgd.coef_)


def test_addressed_arguments_nesting_and_fixed_steps(X, random):
    weights, fixed = random.random(len(X)), PCA(4).fit(Normalizer().transform(X))
    inner = StreamingPipeline([("pca", StreamingPCA(2))])
    pipe = StreamingPipeline(
        [
            ("unit", Normalizer()),
            ("skip", "passthrough"),
            ("fixed", fixed),
            ("inner", inner),
        ]
    )
    pipe.partial_fit(X, sample_weight=1, inner__pca__sample_weight=weights)
    rows = fixed.transform(Normalizer().transform(X))
    expected = StreamingPCA(2).fit_transform(rows, sample_weight=weights)
    assert_allclose(pipe.transform(X), expected)


def test_a_failure_in_the_last_step_undoes_the_others(X):
    pipe = three_steps().partial_fit(X, X[:, 0] > 3, classes=[False, True])
    before = pickle.loads(pickle.dumps(pipe))
    with pytest.raises(ValueError, match="classes"):
        pipe.partial_fit(2 * X, X[:, 0] > 3, classes=[1, 2, 3])
    assert_array_equal(pipe.decision_function(X), before.decision_function(X))
    assert pipe["scale"].n_samples_seen_ == pipe["pca"].n_samples_seen_ == len(X)


def test_clear_refusals(X):
    with pytest.raises(TypeError, match=r"'pca' \(PCA\) has no partial_fit"):
        three_steps(PCA(2)).partial_fit(X)
    with pytest.raises(TypeError, match="takes the argument 'clases'"):
        three_steps().partial_fit(X, X[:, 0] > 3, clases=[0, 1])


def test_a_frozen_step_is_left_as_it_is(X):
    frozen = FrozenEstimator(StreamingPCA(3).fit(X))
    pipe = StreamingPipeline([("frozen", frozen), ("pca", StreamingPCA(2))])
    pipe.partial_fit(X + 5, sample_weight=2)
    assert frozen.n_samples_seen_ == len(X)
    assert_allclose(pipe["pca"].mean_, frozen.transform(X + 5).mean(axis=0))


@pytest.mark.parametrize("make", [RFPCA2, RKFPCA2, RobustCellwisePCA])
def test_a_robust_step_is_read_at_ever_wider_places(make):
    X = clean(1000)
    pipe = StreamingPipeline([("robust", make(2)), ("scale", StandardScaler())])
    expected, read, place = StandardScaler(), None, 0
    for stop in range(100, 1001, 100):
        pipe = reloaded(pipe).partial_fit(X[stop - 100 : stop])
        if place < (place := int(np.log2(stop + 1))):
            read = make(2).fit(X[:stop])
        expected.partial_fit(np.abs(read.transform(X[stop - 100 : stop])))
    squares = [one.var_ + one.mean_**2 for one in (pipe[1], expected)]
    assert_allclose(*squares)
    assert_same_up_to_sign(pipe[0].transform(X), make(2).fit_transform(X), 1e-6)


@pytest.mark.parametrize("make", [RFPCA2, RKFPCA2, RobustCellwisePCA])
def test_a_classifier_predicts_from_the_features_that_it_was_trained_on(make):
    X = clean(1000)
    y = X[:, 0] > np.median(X[:, 0])
    sgd = SGDClassifier("log_loss", random_state=0)
    pipe = StreamingPipeline([("none", None), ("robust", make(2)), ("sgd", sgd)])
    for rows in np.split(np.arange(1000), 10):
        pipe.partial_fit(X[rows], y[rows], classes=[False, True])
        if rows[-1] == 599:
            known = pipe[1].transform(X)
    pipe = reloaded(pipe)
    for name in ["predict", "predict_proba", "predict_log_proba", "decision_function"]:
        with np.errstate(divide="ignore"):
            assert_allclose(getattr(pipe, name)(X), getattr(sgd, name)(known), 1e-6)
    assert pipe.score(X, y) == sgd.score(known, y)
    assert not hasattr(pipe, "score_samples")


@pytest.mark.parametrize(
    "change",
    [
        lambda pipe, X, y: pipe.fit(X[:300], y[:300]),
        lambda pipe, X, y: pipe.set_params(pca__half_life=500).partial_fit(X, y),
        lambda pipe, X, y: pipe.set_params(sgd=FrozenEstimator(pipe[-1])),
    ],
)
def test_predictions_use_the_present_model_once_nothing_trains_on_an_older_one(change):
    X = clean(1000)
    y = X[:, 0] > np.median(X[:, 0])
    pipe = three_steps(RFPCA2(2))
    for rows in np.split(np.arange(1000), 10):
        pipe.partial_fit(X[rows], y[rows], classes=[False, True])
    change(pipe, X, y)
    expected = pipe[-1].decision_function(pipe[:-1].transform(X))
    assert_array_equal(pipe.decision_function(X), expected)
