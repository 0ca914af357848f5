"""Speed on real tables, at the sizes that a search and a loop over chunks bring."""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from harness import best_times, tables_with_targets
from sklearn import clone
from sklearn.decomposition import PCA, FactorAnalysis, IncrementalPCA, KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale

from sklearn_rpca import RFPCA2, RKFPCA2, RobustCellwisePCA

KERNEL_PEER = KernelPCA(20, kernel="rbf", eigen_solver="arpack")


def search(step, X):
    pipe = Pipeline([("step", step), ("ridge", Ridge())])
    grid = {"step__gamma": np.array([0.1, 0.3, 1, 3]) / X.shape[1]}
    GridSearchCV(pipe, grid, cv=3).fit(X, X[:, 0])


def loop(model, X, front=None):
    """Learn and transform each chunk of 100 rows."""
    model = clone(model)
    front = clone(front or FunctionTransformer()).fit(X)
    for chunk in np.split(X, len(X) // 100):
        chunk = front.transform(chunk)
        model.partial_fit(chunk).transform(chunk)


def work(X):
    """Yield a label, our job and the peer's."""
    for n_rows in (300, 800, 2000, 4500):
        jobs = (
            partial(one.fit_transform, X[:n_rows]) for one in (RKFPCA2(20), KERNEL_PEER)
        )
        yield f"RKFPCA2.fit_transform, {n_rows:,} rows", *jobs
    yield (
        "A search of gamma, 2,000 rows",
        *(partial(search, one, X[:2000]) for one in (RKFPCA2(20), KERNEL_PEER)),
    )
    long = np.resize(X, (25_000, X.shape[1]))
    long += 1e-3 * np.random.default_rng(0).normal(size=long.shape)
    models = (
        RKFPCA2(20, n_landmarks=512),
        make_pipeline(Nystroem(n_components=512), PCA(20)),
    )
    yield (
        "512 landmarks, 25,000 rows",
        *(partial(one.fit_transform, long) for one in models),
    )
    models = RobustCellwisePCA(5), FactorAnalysis(5)
    yield (
        "RobustCellwisePCA.fit, 800 rows",
        *(partial(one.fit, X[:800]) for one in models),
    )
    X = np.ascontiguousarray(X[:6000, :16])
    peer = partial(loop, IncrementalPCA(8), X)
    for make in (RFPCA2, RobustCellwisePCA):
        yield f"A loop of {make.__name__}", partial(loop, make(8), X), peer
    yield (
        "A loop of RKFPCA2",
        partial(loop, RKFPCA2(8), X),
        partial(peer, Nystroem(n_components=256)),
    )


warnings.simplefilter("ignore")
ratios = defaultdict(list)
for X, _ in tables_with_targets("streams"):
    if len(X) >= 6000 and X.shape[1] >= 16:
        for label, *jobs in work(scale(X)):
            ratios[label].append(np.divide(*best_times(*jobs, repeat=2)))
print(f"{'Time over the peer':<40}", "tables  least median   most")
for label, own in ratios.items():
    print(
        f"{label:<40}{len(own):7}",
        *(f"{one:6.2f}" for one in np.percentile(own, [0, 50, 100])),
    )
