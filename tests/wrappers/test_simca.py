"""A model with limits for each class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from support import clean, reloaded, with_gaps

from sklearn_rpca import RFPCA2, PCAMonitor, SIMCAClassifier, StreamingPCA

NAMES = np.array(["gold", "iron", "zinc"])


def classes(n_rows):
    X = np.stack([clean(n_rows, seed) + 8 * seed for seed in range(3)], axis=1)
    return X.reshape(-1, 10), np.tile(NAMES, n_rows)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_it_rejects_alpha_of_each_class_and_all_of_a_stranger(method):
    (X, y), model = classes(3000), SIMCAClassifier(StreamingPCA(3), alpha=0.05)
    for part in np.split(np.arange(1800), 1 if method == "fit" else 60):
        model = reloaded(getattr(model, method)(X[part], y[part]))
    accepted = model.accepts(X[1800:])
    for at, name in enumerate(NAMES):
        assert_allclose(1 - accepted[y[1800:] == name, at].mean(), 0.05, atol=0.025)
    assert model.score(X[1800:], y[1800:]) > 0.999
    assert not model.accepts(X[:50] - 30).any()


def test_it_is_a_monitor_for_each_class_and_keeps_labels():
    X, y = classes(200)
    frame = pd.DataFrame(X, np.arange(600) * 2).add_prefix("assay ")
    model = SIMCAClassifier().fit(frame, y)
    accepted = model.accepts(frame)
    assert accepted.index.equals(frame.index)
    for name, own in zip(NAMES, model.monitors_):
        monitor = PCAMonitor(StreamingPCA(0.85)).fit(frame[y == name])
        assert_array_equal(accepted[name], monitor.predict(frame) == 1)
        assert_allclose(own.statistics(frame), monitor.statistics(frame))
    assert_array_equal(model.decision_function(frame) >= 0, accepted)


def test_a_robust_model_withstands_wrong_labels(random):
    X, y = classes(600)
    wrong = np.where(random.random(900) < 0.2, np.roll(y[:900], 1), y[:900])
    strangers = y[900:, None] != NAMES
    robust, plain = (
        SIMCAClassifier(make(3)).fit(X[:900], wrong).accepts(X[900:])[strangers].mean()
        for make in (RFPCA2, StreamingPCA)
    )
    assert robust < 0.01 < 0.2 < plain


def test_gaps_and_a_search():
    X, y = load_wine(return_X_y=True)
    model = SIMCAClassifier(StreamingPCA(missing="impute"))
    search = GridSearchCV(model, {"estimator__n_components": [2, 3]}, cv=3)
    assert search.fit(with_gaps(X, "outages"), y).best_score_ > 0.8


def test_a_small_class_is_named():
    X, y = classes(100)
    model = SIMCAClassifier().fit(X, y)
    before, y = pickle.dumps(model), np.where(np.arange(300) < 4, "tin", y)
    with pytest.raises(ValueError, match="Class 'tin' has too few rows"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="'tin', which is not in classes"):
        model.partial_fit(X, y, classes=NAMES)
    assert pickle.dumps(model) == before
    model.partial_fit(X, y)
    with pytest.raises(ValueError, match="Class 'tin' has too few rows"):
        model.accepts(X)
    assert "tin" not in model.predict(X)
