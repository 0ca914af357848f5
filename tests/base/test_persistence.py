"""Saved models: today's, and those of every released format."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from support import (
    PUBLIC,
    assert_same_up_to_sign,
    every_estimator,
    feed,
    go_on,
    output,
    reloaded,
    structured,
)
from write_saved_models import MODELS

from sklearn_rpca import PCAMonitor
from sklearn_rpca._saving import format as saved_format
from sklearn_rpca._saving.records import RECORDS, TAG, each_record

SAVED = Path(__file__).parents[1] / "saved_models"
# What a newer algorithm recomputes or learns stays within this share of the largest
# score, as doc/saving.rst states.
REPLACED = {
    "robust": 0.03,
    "repairer": 0.1,
    "streaming_gaps": 0.01,
    "monitor_lags": 0.01,
    "monitor_normals": 0.05,
    "cellwise": 0.1,
}
# These keep the rows that they have seen, and their rules have been corrected since.
# Once they learn, they are to equal today's model of the same stream.
REFITTED = "kernel", "cellwise", "simca", "detector"
PRESENT = f"format_{saved_format.FORMAT_VERSION}"
# The results that rested on a deleted rule, as doc/changelog.rst lists them.
MOVED = {
    "kernel": {"membership", "score"},
    "monitor_floored": {"decision_function", "predict", "score_samples", "statistics"}
    | {"t2_limit_", "q_limit_"},
    "simca": {"accepts", "decision_function", "predict", "score"},
}
# How far that moves the first result of a reference model, as a share of the largest.
# A ridge of a billionth has gone from the fills too.
MOVED_AT_ONCE = {
    "format_2-cellwise": 2e-3,
    "format_3-simca": 0.5,
    "format_4-detector": 0.5,
}
RIDGE = 1e-8


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def each_file(pattern):
    return pytest.mark.parametrize("path", sorted(SAVED.glob(pattern)), ids=name_of)


def opened(path):
    return pickle.loads(path.read_bytes())


def tolerance(path, expected):
    shares = [share for name, share in REPLACED.items() if path.stem.startswith(name)]
    if not (shares and path.parent.name != PRESENT):
        return 1e-6
    return shares[0] * np.nanmax(np.abs(expected))


@each_file("format_*/*.pickle")
def test_released_models_open_transform_and_continue(path):
    model, expected = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))
    X = expected["X"]
    # A stream that was saved unread holds no result, and is fitted on opening.
    unread = path.parent.name.endswith("unread")
    atol = tolerance(path, expected["now"]) * unread
    share = MOVED_AT_ONCE.get(name_of(path), RIDGE * np.isnan(X).any())
    atol += share * np.nanmax(np.abs(expected["now"]))
    assert_allclose(output(model, X[:5]), expected["now"], rtol=1e-9, atol=atol)
    seen = expected.get("seen", 65)
    go_on(model, X[seen:])
    if path.parent.name != PRESENT and not unread and path.stem.startswith(REFITTED):
        fitted = MODELS[path.stem][2]
        today = clone(model).fit(X[:fitted], np.arange(fitted) % 2)
        go_on(today, X[fitted:seen])
        go_on(today, X[seen:])
        if path.stem == "kernel_waiting":
            # Its eight landmarks depend on where the stream was last fitted.
            assert_allclose(model.explained_variance_, today.explained_variance_, 0.1)
            return
        found, wanted = output(model, X[:5]), output(today, X[:5])
        # Past its first rows, a stream's result depends on where it fitted its screen.
        atol = 1e-8 if len(X) <= 500 else 0.03 * np.abs(wanted).max()
        assert_same_up_to_sign(found, wanted, atol)
    else:
        atol = tolerance(path, expected["later"])
        assert_allclose(output(model, X[:5]), expected["later"], atol=atol)


def result(model, name, X):
    if name.endswith("_"):
        return getattr(model, name)
    labels = [np.arange(len(X)) % 2] * (name == "score")
    return np.asarray(getattr(model, name)(X, *labels), float)


@each_file("held_by_format_3/*.pickle")
def test_an_old_model_keeps_every_result_but_those_of_deleted_rules(path):
    model, expected = opened(path), dict(np.load(path.with_suffix(".npz")))
    X = expected.pop("X")
    moved = MOVED.get(path.stem.removesuffix("_poly").removesuffix("_landmarks"), ())
    for name, values in expected.items():
        found = result(model, name, X)
        if name not in moved:
            assert_allclose(found, values, rtol=1e-7, atol=1e-10, err_msg=name)
        elif name in ("predict", "accepts"):
            assert (found == values).mean() > 0.8
        elif name == "membership":
            # Every fourth row has noise, which is plain in the last three of them.
            assert found[::4][-3:].max() < 0.1 <= found[values >= 0.5].min()


@each_file("resaved_as_format_4/*.pickle")
def test_an_old_model_that_the_next_release_saved_again_opens_alike(path):
    original = opened(SAVED / f"{path.stem.replace('-', '/')}.pickle")
    X = structured(50, deviations=[3] * original.n_features_in_)
    assert_allclose(output(opened(path), X), output(original, X))


@each_file("*/*.pickle")
@pytest.mark.filterwarnings("ignore::sklearn_rpca.exceptions.DataWarning")
def test_every_file_holds_only_todays_records_and_learns_on(path):
    model, tags = opened(path), set()
    each_record(lambda parts: tags.add(parts[TAG]), model.__getstate__())
    assert tags <= RECORDS.keys()
    X = structured(40, deviations=[3] * model.n_features_in_)
    assert_allclose(output(reloaded(model), X), output(model, X), atol=1e-9)
    n_rows = model.n_samples_seen_
    go_on(model, X)
    assert model.n_samples_seen_ == n_rows + 40
    assert np.isfinite(output(model, X)[-1]).all()


def test_an_old_default_screen_goes_on_by_ranks():
    model = opened(SAVED / "format_4" / "screened.pickle")
    X = np.exp(structured(500, deviations=[2, 1, 0.5]))
    assert model.partial_fit(X).trusted_.mean() > 0.9


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_robust_model_gains_correlation_loadings(version):
    path = SAVED / f"format_{version}" / "robust.pickle"
    model, X = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))["X"]
    expected = np.corrcoef(model.transform(X[:65]).T, X[:65].T)[:2, 2:]
    assert_allclose(model.correlation_loadings_, expected, atol=0.05)


def test_every_estimator_has_a_file_in_the_present_format():
    paths = SAVED.glob(f"format_{saved_format.FORMAT_VERSION}/*.pickle")
    saved = {type(pickle.loads(path.read_bytes())) for path in paths}
    # The two containers are scikit-learn's, and are saved by its rules.
    containers = Pipeline, ColumnTransformer
    assert saved == {cls for cls in PUBLIC if not issubclass(cls, containers)}


@every_estimator
def test_a_pickle_names_nothing_private(make, X):
    modules = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add("numpy" if module.startswith("numpy") else module)
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(make(2).fit(X).partial_fit(X)))).load()
    assert modules == {"numpy", "sklearn_rpca"}


@every_estimator
def test_a_newer_format_is_refused(make, X, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved_format, "FORMAT_VERSION", 99)
        saved = pickle.dumps(make(2).fit(X))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        pickle.loads(saved)


@every_estimator
@pytest.mark.parametrize("chunk", [1, 250])
def test_a_read_only_memory_map_continues(make, chunk, X, tmp_path):
    model, path = make(2).fit(X[:49]).partial_fit(X[49:50]), tmp_path / "model.joblib"
    joblib.dump(model, path)
    before = path.read_bytes()
    loaded = feed(joblib.load(path, mmap_mode="r"), X[50:], chunk)
    assert_allclose(
        output(loaded, X), output(feed(model, X[50:], chunk), X), atol=1e-10
    )
    assert path.read_bytes() == before


@each_file("format_1/*.pickle")
def test_an_old_model_has_every_parameter_and_can_be_cloned(path):
    model, X = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))["X"]
    assert model.get_params(deep=False).keys() == type(model)().get_params().keys()
    assert repr(clone(model)) == repr(model)
    assert_allclose(output(clone(model).fit(X), X), output(model.fit(X), X))


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Amsterdam"])
def test_times_from_before_standard_zones_are_saved(zone, X):
    frame = pd.DataFrame(X, pd.date_range("1880-01-01", periods=300, tz=zone))
    monitor = PCAMonitor().fit(frame)
    loaded = reloaded(monitor).calibration_
    assert [block.end for block in loaded] == [one.end for one in monitor.calibration_]
