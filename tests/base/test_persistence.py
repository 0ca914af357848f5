"""Saved models: today's, and those of every released format."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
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
)
from write_held_results import FOLDER, results
from write_saved_models import MODELS

from sklearn_rpca._base import persistence

SAVED = Path(__file__).parents[1] / "saved_models"
# What a newer algorithm recomputes or learns stays within this share of the largest
# score, as doc/saving.rst states.
REPLACED = {
    "robust": 0.02,
    "streaming_gaps": 0.01,
    "monitor_lags": 0.01,
    "monitor_normals": 0.05,
    "cellwise": 0.1,
}
# These keep the rows that they have seen, and their rules have been corrected since.
# Once they learn, they are to equal today's model of the same stream.
REFITTED = "kernel", "cellwise", "simca"


def is_old(path):
    return path.parent.name != f"format_{persistence.FORMAT_VERSION}"


def tolerance(path, expected):
    shares = [share for name, share in REPLACED.items() if path.stem.startswith(name)]
    if not (shares and is_old(path)):
        return 1e-6
    return shares[0] * np.nanmax(np.abs(expected))


@pytest.mark.parametrize(
    "path",
    sorted(SAVED.glob("format_*/*.pickle")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_released_models_open_transform_and_continue(path):
    model, expected = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))
    X = expected["X"]
    # A stream that was saved unread holds no result, and is fitted on opening.
    unread = path.parent.name.endswith("unread")
    atol = tolerance(path, expected["now"]) * unread
    assert_allclose(output(model, X[:5]), expected["now"], rtol=1e-9, atol=atol)
    seen = expected.get("seen", 65)
    go_on(model, X[seen:])
    if is_old(path) and not unread and path.stem.startswith(REFITTED):
        fitted = MODELS[path.stem][2]
        today = clone(model).fit(X[:fitted], np.arange(fitted) % 2)
        go_on(today, X[fitted:seen])
        go_on(today, X[seen:])
        assert_same_up_to_sign(output(model, X[:5]), output(today, X[:5]))
    else:
        atol = tolerance(path, expected["later"])
        assert_allclose(output(model, X[:5]), expected["later"], atol=atol)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem
)
def test_a_model_of_the_last_release_keeps_every_result(path):
    expected = dict(np.load(path.with_suffix(".npz")))
    found = results(pickle.loads(path.read_bytes()), expected.pop("X"))
    assert len(expected) >= 4
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-7, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_robust_model_gains_correlation_loadings(version):
    path = SAVED / f"format_{version}" / "robust.pickle"
    model, X = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))["X"]
    expected = np.corrcoef(model.transform(X[:65]).T, X[:65].T)[:2, 2:]
    assert_allclose(model.correlation_loadings_, expected, atol=0.05)


def test_every_estimator_has_a_file_in_the_present_format():
    paths = SAVED.glob(f"format_{persistence.FORMAT_VERSION}/*.pickle")
    saved = {type(pickle.loads(path.read_bytes())) for path in paths}
    # The two containers are scikit-learn's, and are saved by its rules.
    containers = Pipeline, ColumnTransformer
    assert saved == {cls for cls in PUBLIC if not issubclass(cls, containers)}


def test_the_present_format_has_its_files():
    assert len(list(SAVED.glob(f"format_{persistence.FORMAT_VERSION}/*.pickle"))) >= 6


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
        patch.setattr(persistence, "FORMAT_VERSION", 99)
        saved = pickle.dumps(make(2).fit(X))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        pickle.loads(saved)


@every_estimator
@pytest.mark.parametrize("chunk", [1, 250])
def test_a_read_only_memory_map_continues(make, chunk, X, tmp_path):
    model, path = make(2).fit(X[:50]), tmp_path / "model.joblib"
    joblib.dump(model, path)
    before = path.read_bytes()
    loaded = feed(joblib.load(path, mmap_mode="r"), X[50:], chunk)
    assert_allclose(
        output(loaded, X), output(feed(model, X[50:], chunk), X), atol=1e-10
    )
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format_1/*.pickle")), ids=lambda path: path.stem
)
def test_an_old_model_has_every_parameter_and_can_be_cloned(path):
    model, X = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npz"))["X"]
    assert model.get_params(deep=False).keys() == type(model)().get_params().keys()
    assert repr(clone(model)) == repr(model)
    assert_allclose(output(clone(model).fit(X), X), output(model.fit(X), X))
