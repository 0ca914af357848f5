"""RKF-PCA2 on real tables: planted rows, ranking outliers, and the search for gamma."""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from harness import (
    best_times,
    class_splits,
    planted_rows,
    print_means,
    real_tables,
    report,
)
from scipy.spatial.distance import pdist
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from sklearn_rpca import RFPCA2, RKFPCA2, OutlierDetector


def short_tables(random):
    """Yield at most 600 normal rows of each table, and outliers in their old share."""
    for _, normal, outliers in real_tables():
        rows = random.permutation(normal)[:600]
        count = round(len(outliers) * len(rows) / len(normal))
        yield rows, random.permutation(outliers)[: max(count, 5)]


def widths(k, X):
    """Return a model at the default gamma, and at the best of nine."""
    grid = {"gamma": np.geomspace(0.01, 100, 9) / X.shape[1]}
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(RKFPCA2(k), grid, cv=folds).fit(X)
    at_edge = search.best_index_ in (0, 8)
    return [RKFPCA2(k), search.best_estimator_], at_edge


warnings.simplefilter("ignore")
random = np.random.default_rng(1)
planted, ranked, searched = (defaultdict(list) for _ in range(3))
for normal, outliers in short_tables(random):
    gamma = 4 / np.median(pdist(normal, "sqeuclidean"))
    peer = KernelPCA(5, kernel="rbf", gamma=gamma, eigen_solver="arpack")
    best = peer.fit_transform(normal).var(axis=0).sum()
    k = min(3, normal.shape[1] // 2)
    for kind, rows in planted_rows(normal, outliers, k, random).items():
        X = np.vstack([normal, rows])
        models = RKFPCA2(5, gamma=gamma).fit(X), peer.fit(X)
        held = [model.transform(normal).var(axis=0).sum() for model in models]
        refused, found = np.split(models[0].memberships_ < 0.1, [len(normal)])
        planted[kind].append([*(1 - held / best), refused.mean(), found.mean()])

    X = scale(np.vstack([normal, outliers]))
    bad = np.arange(len(X)) >= len(normal)
    for name, model in [
        ("OutlierDetector", OutlierDetector()),
        ("around RFPCA2(0.9)", OutlierDetector(RFPCA2(0.9))),
        ("around RKFPCA2()", OutlierDetector(RKFPCA2())),
        ("IsolationForest", IsolationForest(random_state=0)),
    ]:
        flagged = model.fit_predict(X) == -1
        area = roc_auc_score(bad, -model.score_samples(X))
        ranked[name].append([area, flagged[~bad].mean(), flagged[bad].mean()])

    models, at_edge = widths(8, X)
    errors = [model.fit(X).reconstruction_error(X) for model in models]
    searched["ROC AUC"].append([*(roc_auc_score(bad, own) for own in errors), at_edge])

for _, X, test, y, truth in class_splits(seeds=[1]):
    scaler = StandardScaler().fit(X)
    X, test = scaler.transform(X), scaler.transform(test)
    models, at_edge = widths(20, X)
    after = StandardScaler(), LogisticRegression(max_iter=300)
    right = [make_pipeline(own, *after).fit(X, y).score(test, truth) for own in models]
    searched["accuracy"].append([*right, at_edge])

print_means("Added rows", ["loss", "KernelPCA", "refused", "found"], planted)
print_means("Own outliers", ["ROC AUC", "flagged", "found"], ranked)
print_means("Choice of gamma", ["default", "searched", "at an edge"], searched)

for shape in [(200, 10), (1000, 36), (6000, 36), (60_000, 36)]:
    X = random.normal(size=(shape[0], 5)) @ random.normal(size=(5, shape[1]))
    X += random.normal(size=shape)
    jobs = (
        partial(one.fit_predict, X) for one in (OutlierDetector(), IsolationForest())
    )
    report(
        f"fit_predict of {shape}: time over IsolationForest",
        np.divide(*best_times(*jobs)),
    )
