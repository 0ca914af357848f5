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
from sklearn_rpca.metrics import acceptance_score
from sklearn_rpca.plot import AcceptanceDisplay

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


def test_it_has_a_monitor_for_each_class_and_keeps_labels():
    X, y = classes(200)
    frame = pd.DataFrame(X, np.arange(600) * 2).add_prefix("assay ")
    model = SIMCAClassifier().fit(frame, y)
    accepted = model.accepts(frame)
    assert accepted.index.equals(frame.index)
    for name, own in zip(NAMES, model.monitors_):
        monitor = PCAMonitor(StreamingPCA(0.85)).fit(frame[y == name])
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


@pytest.mark.parametrize("repeats", [1, 6])
def test_the_order_of_the_rows_does_not_matter(repeats, random):
    X, y = load_wine(return_X_y=True)
    X, y = (
        X.repeat(repeats, 0) * random.normal(1, 0.05, (178 * repeats, 13)),
        y.repeat(repeats),
    )
    expected = SIMCAClassifier().fit(X, y).decision_function(X)
    for _ in range(3):
        order = random.permutation(len(X))
        assert_allclose(
            SIMCAClassifier().fit(X[order], y[order]).decision_function(X), expected
        )


@pytest.mark.parametrize("sizes", [(25, 20, 9), (8, 8, 8), (59, 71, 6)])
def test_a_small_class_is_predicted_by_its_distance(sizes):
    X, y = load_wine(return_X_y=True)
    train = np.concatenate(
        [np.flatnonzero(y == at)[::-1][:size] for at, size in enumerate(sizes)]
    )
    model = SIMCAClassifier(StreamingPCA(1)).fit(X[train], y[train])
    assert np.mean(model.predict(X[y == 2]) == 2) > 0.3
    assert (model.predict(X[train]) == y[train]).mean() > 0.9


def spectra(n_rows, random, extra=0.0):
    peaks = np.exp(-(((np.arange(120) - np.c_[20, 55, 90, 70].T) / 9) ** 2))
    amounts = np.column_stack(
        [random.normal(1, 0.15, (n_rows, 3)), np.full(n_rows, extra)]
    )
    return amounts @ peaks + 0.01 * random.normal(size=(n_rows, 120))


def test_one_odd_row_does_not_open_a_class():
    rates = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        X = spectra(50, random)
        X[seed] += np.linspace(0, 0.5, 120) + 0.1 * random.normal(size=120)
        model = SIMCAClassifier(StreamingPCA(4), scale=False).fit(X, np.zeros(50))
        rates.append(
            [model.accepts(spectra(200, random, extra)).mean() for extra in (0, 0.1)]
        )
    own, foreign = np.transpose(rates)
    assert own.mean() > 0.96 and foreign.max() < 0.02


def test_a_model_for_each_class_and_an_empty_row():
    X, y = classes(100)
    models = {
        name: StreamingPCA(at + 1, missing="impute") for at, name in enumerate(NAMES)
    }
    model = reloaded(SIMCAClassifier(models).fit(X, y)).partial_fit(X, y)
    assert [one.estimator_.n_components_ for one in model.monitors_] == [1, 2, 3]
    assert not model.accepts(X[:1] * np.nan).any()
    with pytest.raises(ValueError, match="no model for the class 'tin'"):
        model.fit(X, np.where(y == "zinc", "tin", y))


def test_the_acceptance_score_and_its_chart():
    X, y = load_wine(return_X_y=True)
    model = SIMCAClassifier().fit(X[y < 2][::2], y[y < 2][::2])
    accepted, own = model.accepts(X), y[:, None] == [0, 1]
    expected = np.sqrt(accepted[own].mean() * np.mean(~accepted[~own]))
    assert_allclose(acceptance_score(model, X, y), expected)
    assert_array_equal(
        AcceptanceDisplay.from_estimator(model, X, y).distances <= 1, accepted
    )
    search = GridSearchCV(model, {"alpha": [1e-9, 0.02]}, scoring=acceptance_score)
    assert search.fit(X, y).best_params_ == {"alpha": 0.02}


@pytest.mark.parametrize("seed", range(4))
def test_one_odd_row_does_not_open_a_small_class(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(63, 300))
    X[0] *= 2.2
    X[13:] += 2
    model = SIMCAClassifier(scale=False).fit(X[:13], np.zeros(13))
    assert not model.accepts(X[13:]).any()
