"""Each public estimator, through each method, on each shape and kind of table.

Every time is divided by that of the fastest peer, or else of PCA. The worst come first.
"""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import best_times
from scipy import sparse
from sklearn import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.decomposition import IncrementalPCA as TheirIncrementalPCA
from sklearn.ensemble import IsolationForest
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rpca import (
    MRPCA,
    RFPCA2,
    RKFPCA2,
    RPCA,
    IncrementalPCA,
    OutlierDetector,
    PCAMonitor,
    RobustCellwisePCA,
    RollingPCA,
    RotatedPCA,
    SIMCAClassifier,
    StreamingPCA,
)
from sklearn_rpca.pipeline import (
    CellRepairer,
    Screened,
    StreamingColumnTransformer,
    StreamingPipeline,
)

K = 5
N_CHUNKS = 4
# Saving is timed against a peer that keeps a few numbers, so it has a least time.
LEAST_SECONDS = 1e-4


def table(n_rows, size, seed=0):
    """Return rows with variances that fall as one over their rank, and long tails."""
    random = np.random.default_rng(seed)
    rank = min(size, 40)
    factors = random.standard_t(8, (n_rows, rank)) / np.sqrt(np.arange(1, rank + 1))
    noise = 0.2 * random.normal(size=(n_rows, size))
    return factors @ random.normal(size=(rank, size)) + noise


TABLES = {
    "small": table(1000, 36),
    "long": table(50_000, 20),
    "wide": table(48, 1500),
    "frame": pd.DataFrame(table(1000, 36)).add_prefix("x"),
    "sparse": sparse.random(2000, 300, density=0.03, format="csr", random_state=0),
}


def pairs(n_rows):
    """Return each estimator with its peer."""
    pca = PCA(K)
    kernel = KernelPCA(K, kernel="rbf", eigen_solver="arpack")
    if n_rows > 5000:
        kernel = make_pipeline(Nystroem(n_components=512), PCA(K))
    scale = "scale", StandardScaler(with_mean=False)
    some = slice(0, 15)
    return [
        *((make(K), pca) for make in (StreamingPCA, IncrementalPCA, RPCA, MRPCA)),
        *((make(K), pca) for make in (RFPCA2, RobustCellwisePCA)),
        *((make(StreamingPCA(K)), pca) for make in (RollingPCA, RotatedPCA, Screened)),
        *((make(), pca) for make in (PCAMonitor, SIMCAClassifier, CellRepairer)),
        (RKFPCA2(K), kernel),
        (OutlierDetector(), IsolationForest()),
        (
            StreamingPipeline([scale, ("pca", MRPCA(K))]),
            make_pipeline(scale[1], PCA(K)),
        ),
        (
            StreamingColumnTransformer([("pca", MRPCA(K), some)]),
            ColumnTransformer([("pca", PCA(K), some)]),
        ),
    ]


def use(model, X):
    return (model.transform if hasattr(model, "transform") else model.predict)(X)


def fit_and_read(model, X, y):
    """Count the work that a model puts off until it is first read."""
    return use(clone(model).fit(X, y), X[:1])


def stream(model, X, y):
    model = clone(model)
    size = len(y) // N_CHUNKS
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return use(model, X[:1])


def jobs(model, peer, X, y):
    """Yield each method's name, our job and the peer's."""
    fitted, theirs = clone(model).fit(X, y), clone(peer).fit(X, y)
    yield "fit", *(partial(fit_and_read, one, X, y) for one in (model, peer))
    rows = X.toarray() if sparse.issparse(X) else X
    their_stream = partial(stream, TheirIncrementalPCA(K), rows, y)
    yield "partial_fit", partial(stream, model, X, y), their_stream
    yield "all rows", *(partial(use, one, X) for one in (fitted, theirs))
    yield "one row", *(partial(use, one, X[:1]) for one in (fitted, theirs))
    if hasattr(fitted, "score"):
        yield "score", partial(fitted.score, X, y), partial(use, theirs, X)
    if hasattr(fitted, "diagnostics"):
        yield "diagnostics", partial(fitted.diagnostics, X), partial(use, theirs, X)
    yield "saving", *(partial(pickle.dumps, one) for one in (fitted, theirs))


warnings.simplefilter("ignore")
lines = []
for shape, X in TABLES.items():
    y = np.arange(X.shape[0]) % 3
    for model, peer in pairs(len(y)):
        for method, ours, theirs in jobs(model, peer, X, y):
            seconds, yardstick = best_times(ours, theirs, repeat=2)
            ratio = seconds / max(yardstick, LEAST_SECONDS)
            lines.append((ratio, type(model).__name__, method, shape, 1e3 * seconds))

results = pd.DataFrame(lines, columns=["ratio", "estimator", "method", "table", "ms"])
print(results.nlargest(40, "ratio").round(1).to_string(index=False))
for method, own in results.groupby("method", sort=False):
    ratios = own.pivot(index="estimator", columns="table", values="ratio")
    print(f"\n{method}: time over the peer's\n{ratios[[*TABLES]].round(1)}")
