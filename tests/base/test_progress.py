from inspect import signature

import numpy as np
import pytest
from support import each, every_estimator, output, structured

from sklearn_rpca import (
    RFPCA2,
    PCAMonitor,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.pipeline import Screened


@every_estimator
def test_verbose(make, X, capsys):
    model = make(2).fit(X)
    assert capsys.readouterr().out == ""
    model.set_params(verbose=1).fit(X).partial_fit(X)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) >= 3
    assert lines[-1] == f"[{type(model).__name__}] 600 rows seen"


@pytest.fixture
def recorder():
    base = pytest.importorskip("sklearn.callback").FitCallback

    class Recorder(base):
        def __init__(self):
            self.events, self.stop = [], False

        def setup(self, estimator, context):
            self.events.append("setup")

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            self.events.append(context.task_name)
            self.fitted = fitted_estimator
            return self.stop

        def teardown(self, estimator, context):
            self.events.append("teardown")

    return Recorder()


@every_estimator
def test_callbacks(make, X, recorder):
    model = make(2).set_callbacks(recorder).fit(X)
    assert recorder.events[:2] == ["setup", "step"]
    assert recorder.events[-2:] == ["fit", "teardown"]
    assert recorder.fitted.n_features_in_ == model.n_features_in_
    assert not [name for name in vars(model) if "ctx" in name]


def test_a_long_fit_reports_each_block(recorder):
    StreamingPCA(2).set_callbacks(recorder).fit(structured(100_000))
    assert recorder.events.count("step") == 5


def test_a_callback_can_stop_the_descent(X, recorder):
    recorder.stop = True
    assert RFPCA2(2).set_callbacks(recorder).fit(X).n_iter_ == 1


def test_the_scoring_monitor_scores_a_fit_that_has_targets(transformer, X):
    monitor = pytest.importorskip("sklearn.callback").ScoringMonitor
    # The first parameter is the training rows' scorer; scikit-learn 1.10 renamed it.
    name = next(iter(signature(monitor).parameters))
    callback = monitor(**{name: lambda model, rows, y: {"score": model.score(rows)}})
    model = transformer(2).set_callbacks(callback).fit(X, np.zeros(len(X)))
    log = callback.get_logs()
    entries = log.train_scores if name == "scoring_train" else log.data
    assert [entry["score"] for entry in entries] == [model.score(X)]


def screened():
    return Screened(StreamingPCA())


def test_the_callbacks_of_a_screened_estimator_are_called(X, recorder):
    Screened(StreamingPCA(2).set_callbacks(recorder)).fit(X)
    assert recorder.events[-2:] == ["fit", "teardown"]


@each([SIMCAClassifier, RollingPCA, RotatedPCA, PCAMonitor, screened])
def test_callbacks_are_called(make, X):
    monitor = pytest.importorskip("sklearn.callback").ScoringMonitor
    seen = []
    # The first parameter is the training rows' scorer; scikit-learn 1.10 renamed it.
    name = next(iter(signature(monitor).parameters))
    scores = monitor(**{name: lambda model, *_: seen.append(model) or {}})
    make().set_callbacks(scores).fit(X, np.arange(300) % 2)
    assert seen[-1].n_features_in_ == 6
    assert np.isfinite(output(seen[-1], X)).all()
