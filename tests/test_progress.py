import pytest
from support import every_estimator, structured

from sklearn_rpca import RFPCA2, StreamingPCA


@every_estimator
def test_verbose(make, X, capsys):
    model = make(2).fit(X)
    assert capsys.readouterr().out == ""
    model.set_params(verbose=1).fit(X).partial_fit(X)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) >= 3
    assert lines[-1] == f"[{type(model).__name__}] 600 rows seen"


class Recorder:
    def __init__(self, stop=False):
        self.events, self.stop = [], stop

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


@pytest.fixture
def callbacks():
    return pytest.importorskip("sklearn.callback")


@every_estimator
def test_callbacks(make, X, callbacks):
    recorder = Recorder()
    model = make(2).set_callbacks(recorder).fit(X)
    assert recorder.events[:2] == ["setup", "step"]
    assert recorder.events[-2:] == ["fit", "teardown"]
    assert recorder.fitted.n_features_in_ == model.n_features_in_
    assert not [name for name in vars(model) if "ctx" in name]


def test_a_long_fit_reports_each_block(callbacks):
    recorder = Recorder()
    StreamingPCA(2).set_callbacks(recorder).fit(structured(100_000))
    assert recorder.events.count("step") == 5


def test_a_callback_can_stop_the_descent(X, callbacks):
    assert RFPCA2(2).set_callbacks(Recorder(stop=True)).fit(X).n_iter_ == 1
