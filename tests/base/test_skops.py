"""Saving with skops, under the names that the manual promises."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import (
    PUBLIC,
    each,
    example_of,
    output,
    reloaded,
    structured,
)

from sklearn_rpca import (
    PCAMonitor,
    SIMCAClassifier,
    StreamingPCA,
)

skops = pytest.importorskip("skops.io")
MANUAL = Path(__file__).parents[2] / "doc" / "saving.rst"
PATHS = {f"{cls.__module__}.{cls.__name__}" for cls in PUBLIC}


def through_skops(model):
    return skops.loads(skops.dumps(model), trusted=sorted(PATHS))


@pytest.mark.skipif(not MANUAL.exists(), reason="The manual is not beside the tests")
def test_the_manual_lists_every_class_under_its_path():
    listed = re.findall(r"^    (sklearn_rpca\S+)$", MANUAL.read_text("utf-8"), re.M)
    assert set(listed) == PATHS
    for module, _, name in (path.rpartition(".") for path in listed):
        assert getattr(import_module(module), name) in PUBLIC


@each(PUBLIC)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_every_estimator_loads_and_goes_on_as_its_pickle_does(make, method):
    minutes = pd.date_range("2026-03-01", periods=400, freq="min", tz="Asia/Seoul")
    frame = pd.DataFrame(structured(400), minutes, list("abcdef"))
    y = np.arange(400) % 2
    model = example_of(make)
    classes = {"classes": [0, 1]} if hasattr(model, "predict_proba") else {}
    getattr(model, method)(frame[:300], y[:300], **({} if method == "fit" else classes))
    twins = through_skops(model), reloaded(model)
    assert_array_equal(output(twins[0], frame), output(model, frame))
    for twin in twins:
        twin.partial_fit(frame[300:], y[300:])
    assert_array_equal(*(output(twin, frame) for twin in twins))


def test_an_open_episode_keeps_its_dates():
    minutes = pd.date_range("2026-03-01", periods=400, freq="min", tz="Asia/Seoul")
    days = pd.date_range("2020-01-01", periods=6)
    frame = pd.DataFrame(structured(400), minutes, days)
    monitor = PCAMonitor().fit(frame[:300])
    monitor.partial_fit_predict(frame[300:] + 50)
    assert through_skops(monitor).episode_ == monitor.episode_
    assert monitor.episode_.start == minutes[300]


def test_a_dict_keyed_false_and_true_goes_on(X):
    y = X[:, 0] > 3
    model = SIMCAClassifier({False: StreamingPCA(1), True: StreamingPCA(2)}).fit(X, y)
    loaded = through_skops(model).partial_fit(X, y)
    assert [one.estimator_.n_components_ for one in loaded.monitors_] == [1, 2]
    assert_array_equal(loaded.accepts(X), model.partial_fit(X, y).accepts(X))


@pytest.mark.parametrize(
    "labels", [list("abcdef"), pd.date_range("2026-01-01", periods=6)]
)
def test_an_index_as_inputs_survives_skops(labels, X):
    frame = pd.DataFrame(X, columns=labels)
    model = PCAMonitor(inputs=frame.columns[:2]).fit(frame)
    saved = skops.dumps(model)
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert_array_equal(loaded.inputs, frame.columns[:2])
    for one in (model, loaded):
        one.partial_fit(frame)
    assert_array_equal(output(loaded, frame), output(model, frame))
