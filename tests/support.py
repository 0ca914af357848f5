"""Data, comparisons and estimator lists that the tests share."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.naive_bayes import BernoulliNB

import sklearn_rpca
from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RPCA,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    StreamingPCA,
)
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

try:
    from sklearn.impute import IterativeImputer as IterativeImputer
except ImportError:  # It is experimental before scikit-learn 1.10.
    from sklearn.experimental.enable_iterative_imputer import (
        IterativeImputer as IterativeImputer,
    )

EXACT = [StreamingPCA, RPCA, MRPCA]
LINEAR = [*EXACT, RFPCA2]
TRANSFORMERS = [*LINEAR, RKFPCA2, RobustCellwisePCA]
PUBLIC = sorted(
    {
        getattr(module, name)
        for module in (sklearn_rpca, sklearn_rpca.pipeline)
        for name in module.__all__
        if name[0].isupper()
    },
    key=lambda cls: cls.__name__,
)


def example_of(cls):
    """Return an estimator of a public class, with the arguments that it requires."""
    if cls is sklearn_rpca.pipeline.StreamingPipeline:
        return cls([("pca", StreamingPCA(2))])
    if cls is sklearn_rpca.pipeline.StreamingColumnTransformer:
        return cls([("pca", StreamingPCA(2), [0, 1, 2])], remainder=MRPCA(1))
    if cls is sklearn_rpca.pipeline.Screened:
        return cls(BernoulliNB(binarize=0))
    return cls(2) if "n_components" in cls().get_params() else cls()


def monitor(n_components=2, **params):
    return PCAMonitor(MRPCA(n_components, **params))


def rolling(count, **params):
    return RollingPCA(StreamingPCA(count, **params), window=2000)


def rotated(count, **params):
    return RotatedPCA(StreamingPCA(count, **params))


# For the tests that plant so many bad rows or cells that a fit rightly says so.
expects_refusals = pytest.mark.filterwarnings(
    "ignore:(The screen kept|A far group|Far more cells)"
)


def each(makers):
    return pytest.mark.parametrize("make", makers, ids=lambda make: make.__name__)


def sweep(name, values, quick=-1):
    """Parametrise a test, leaving all values but one to the long sweeps."""
    cases = [pytest.param(value, marks=pytest.mark.slow) for value in values]
    cases[quick] = values[quick]
    return pytest.mark.parametrize(name, cases)


every_estimator = each([*TRANSFORMERS, monitor])
refusing_gaps = each([*LINEAR, RKFPCA2, monitor])


def structured(n_rows, seed=0, deviations=(6, 4, 2, 1, 0.7, 0.5)):
    size = len(deviations)
    rotation = np.linalg.qr(np.random.default_rng(99).normal(size=(size, size)))[0]
    rows = np.random.default_rng(seed).normal(size=(n_rows, size)) * deviations
    return rows @ rotation + 3


def feed(model, X, chunk, weights=None):
    for start in range(0, X.shape[0], chunk):
        span = slice(start, start + chunk)
        extra = {} if weights is None else {"sample_weight": weights[span]}
        model.partial_fit(X[span], **extra)
    return model


def output(model, X):
    if isinstance(model, PCAMonitor):
        return np.stack([np.asarray(part) for part in model.statistics(X)], axis=1)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return (
        model.transform(X)
        if hasattr(model, "transform")
        else model.decision_function(X)
    )


def go_on(model, X):
    """Give a model more rows as its user would; a classifier's classes take turns."""
    if isinstance(model, PCAMonitor):
        model.partial_fit_predict(X, learn=True)
    else:
        model.partial_fit(X, np.arange(len(X)) % 2)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def assert_same_up_to_sign(actual, expected, atol=1e-8):
    signs = np.where((actual * expected).sum(axis=0) < 0, -1, 1)
    assert_allclose(actual * signs, expected, atol=atol, rtol=0)


def score_angle(first, second):
    return subspace_angle((first - first.mean(0)).T, (second - second.mean(0)).T)


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def low_rank(n_rows, size, random):
    """Return three factors of deviation 5 to 2.5 on random axes, plus noise of 0.3."""
    axes = np.linalg.qr(random.normal(size=(size, 3)))[0].T
    factors = random.normal(size=(n_rows, 3)) * [5, 3.75, 2.5]
    return factors @ axes + 0.3 * random.normal(size=(n_rows, size))


def equidistant_clusters(count, size, random):
    """Return tight clusters at the corners of a simplex, their rows taking turns."""
    corners = np.tile(np.eye(count), (size, 1))
    return corners + 1e-5 * random.normal(size=corners.shape)


def messages(job):
    """Return the text of all the warnings that a job gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        job()
    return " ".join(str(one.message) for one in caught)


def clean(n_rows, seed=0):
    return make_contaminated(n_rows, contamination=0, random_state=seed)[0]


def with_gaps(X, kind="random", seed=0):
    random, (n_rows, size) = np.random.default_rng(seed), X.shape
    gaps = np.zeros(X.shape, dtype=bool)
    if kind == "random":
        gaps = random.random(X.shape) < 0.3
    elif kind == "outages":
        for column in np.repeat(np.arange(size), 3):
            start = random.integers(n_rows)
            gaps[start : start + n_rows // 10, column] = True
    elif kind == "fitted late":
        gaps[: 3 * n_rows // 4, size // 2 :] = True
    elif kind == "when high":
        gaps[X[:, 0] > np.median(X[:, 0]), 1 : size // 2] = True
    else:
        assert kind == "laboratory"
        gaps[np.arange(n_rows) % 10 > 0, -size // 3 :] = True
    return np.where(gaps, np.nan, X)


def filtered(X, memory):
    return lfilter([1], [1, -memory], X - X.mean(axis=0), axis=0)


def rate(labels):
    return (labels == -1).mean()


def real_tables(folder):
    """Yield the name and the autoscaled normal rows of each public table."""
    for path in sorted(folder.glob("tables/*.npz")):
        normal = np.load(path)["normal"].astype(float)
        yield path.stem, (normal - normal.mean(axis=0)) / normal.std(axis=0)
