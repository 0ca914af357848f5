"""Short and wide tables, many classes, wide sparse tables and windows with gaps."""

import pickle
import warnings
from functools import partial

import numpy as np
from harness import best_times, report
from scipy import sparse
from sklearn import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.inspection import select_n_components
from sklearn_rpca.pipeline import Screened

warnings.simplefilter("ignore", UserWarning)
random = np.random.default_rng(0)


def compare(label, ours, theirs, repeat=5):
    seconds, yardstick = best_times(ours, theirs, repeat=repeat)
    report(f"{label} ({seconds:.2g} s)", seconds / yardstick)


def fit_and_read(model, X, y=None):
    model = clone(model).fit(X, y)
    (model.transform if hasattr(model, "transform") else model.predict)(X[:1])
    return model


print("Time over that of PCA")
X = random.normal(size=(1000, 8)) @ random.normal(size=(8, 36))
X += 0.5 * random.normal(size=X.shape)
for make in (StreamingPCA, MRPCA, RFPCA2, RobustCellwisePCA):
    # In turn with a longer job, PCA would meet cold caches and take twice as long.
    ours, theirs = (
        best_times(partial(model.fit, X), repeat=20)[0] for model in (make(10), PCA(10))
    )
    report(f"1,000 x 36, {make.__name__}.fit ({ours:.2g} s)", ours / theirs)

X = random.normal(size=(48, 1500))
for model in (StreamingPCA(3), MRPCA(3), PCAMonitor()):
    jobs = (partial(fit_and_read, one, X) for one in (model, PCA(3)))
    compare(f"48 x 1,500, {type(model).__name__}, fitted and read", *jobs, repeat=2)

y = np.arange(48) % 3
compare(
    "48 x 1,500, SIMCA over a PCA for each of three classes",
    partial(fit_and_read, SIMCAClassifier(), X, y),
    lambda: [PCA(3).fit(X[y == label]) for label in range(3)],
    repeat=2,
)
report("  megabytes when saved", len(pickle.dumps(SIMCAClassifier().fit(X, y))) / 1e6)

X = random.normal(size=(6000, 20))
y = np.arange(6000) % 300
simca = SIMCAClassifier().fit(X, y)
each = [PCA(3).fit(X[y == label]) for label in range(300)]
compare(
    "One row among 300 classes, SIMCA over a PCA for each",
    partial(simca.predict, X[:1]),
    lambda: [pca.transform(X[:1]) for pca in each],
)

X = sparse.random(5000, 20_000, density=0.002, format="csr", random_state=random)
y = random.normal(size=5000)
reducing = make_pipeline(TruncatedSVD(20), RFPCA2(0.8))
compare(
    "Sparse 5,000 x 20,000, Screened(Ridge()) with TruncatedSVD in its screen",
    partial(Screened(Ridge(), screen=reducing).fit, X, y),
    partial(PCA(10).fit, X),
    repeat=1,
)

X = random.normal(size=(2000, 1000))
compare(
    "2,000 x 1,000, select_n_components",
    partial(select_n_components, StreamingPCA(), X),
    partial(PCA().fit, X),
    repeat=2,
)

X = random.normal(size=(5000, 3)) @ random.normal(size=(3, 8))
X += 0.5 * random.normal(size=X.shape)
rolling = RollingPCA(StreamingPCA(3, missing="impute"), window=500, min_periods=500)
for share in (0.005, 0.015, 0.05):
    gappy = np.where(random.random(X.shape) < share, np.nan, X)
    compare(
        f"A window of 500 x 8 with {share:.1%} gaps, over one without",
        lambda gappy=gappy: clone(rolling).partial_fit_transform(gappy),
        lambda: clone(rolling).partial_fit_transform(X),
        repeat=2,
    )
