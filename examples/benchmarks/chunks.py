"""A scaler, a PCA and a learner in one pass over real tables, in their files' order.

The ceiling is the same learner in the same pass, behind steps that knew the whole
table.
"""

import pickle
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from harness import best_times, print_means, report, tables_with_targets
from sklearn import clone
from sklearn.decomposition import IncrementalPCA
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rpca import MRPCA, RFPCA2, RKFPCA2
from sklearn_rpca.pipeline import StreamingPipeline

CHUNK = 100


def streamed(steps, X, y, size=CHUNK):
    pipe = StreamingPipeline(clone(make_pipeline(*steps)).steps)
    classes = {} if y.dtype.kind == "f" else {"classes": np.unique(y)}
    for start in range(0, len(X), size):
        pipe.partial_fit(X[start : start + size], y[start : start + size], **classes)
    return pipe


def by_hand(steps, X, y, size=CHUNK):
    *front, last = steps = clone(steps)
    classes = {} if y.dtype.kind == "f" else {"classes": np.unique(y)}
    for start in range(0, len(X), size):
        rows = X[start : start + size]
        for step in front:
            rows = step.partial_fit(rows).transform(rows)
        last.partial_fit(rows, y[start : start + size], **classes)
    return Pipeline([(str(at), step) for at, step in enumerate(steps)])


def fronts(size):
    """Return each line's way of training, and its steps in front of the learner."""
    k = int(np.clip(size // 2, 3, 10))
    kernel = [RKFPCA2(20, gamma=1 / size), StandardScaler()]
    return {
        "IncrementalPCA by hand": (by_hand, [StandardScaler(), IncrementalPCA(k)]),
        "MRPCA": (streamed, [StandardScaler(), MRPCA(k)]),
        "RFPCA2": (streamed, [StandardScaler(), RFPCA2(k)]),
        "RKFPCA2": (streamed, [StandardScaler(), *kernel]),
    }


def learners(y):
    if y.dtype.kind == "f":
        return {"SGD": SGDRegressor(loss="huber", epsilon=1, random_state=0)}
    sgd = SGDClassifier("log_loss", learning_rate="constant", eta0=0.02, random_state=0)
    return {"SGD": sgd, "Naive Bayes": GaussianNB()}


warnings.simplefilter("ignore")
misses = defaultdict(list)
skills = defaultdict(lambda: defaultdict(list))
for X, y in tables_with_targets("streams"):
    places = np.unique(np.linspace(0, len(y) - 1, 3000).astype(int))
    y = (y - y.mean()) / y.std() if y.dtype.kind == "f" else y
    held = np.random.default_rng(1).random(len(places)) < 0.25
    test, truth = X[places[held]], y[places[held]]
    X, y = X[places[~held]], y[places[~held]]
    for name, (train, front) in fronts(X.shape[1]).items():
        whole = make_pipeline(*clone(front)).fit(X)
        for kind, learner in learners(y).items():
            ceiling = by_hand([learner], whole.transform(X), y)
            model = train([*front, learner], X, y)
            scores = (
                ceiling.score(whole.transform(test), truth),
                model.score(test, truth),
            )
            skills[kind][name].append(np.maximum(scores, 0))
        ratios = model[1].explained_variance_[:3] / whole[1].explained_variance_[:3]
        misses[name].append(np.abs(ratios - 1).max())
for kind, results in skills.items():
    print_means(kind, ["ceiling", "streamed"], results)
for name, own in misses.items():
    report(f"{name}: median percent by which a variance is off", 100 * np.median(own))

random = np.random.default_rng(0)
ours = [StandardScaler(), MRPCA(8), SGDClassifier()]
theirs = [StandardScaler(), IncrementalPCA(8), SGDClassifier()]
for width, size, n_rows in [(16, 10, 3000), (16, 100, 20_000), (64, 1000, 40_000)]:
    X = random.normal(size=(n_rows, width)) @ random.normal(size=(width, width))
    seconds = best_times(
        partial(streamed, ours, X, X[:, 0] > 0, size),
        partial(by_hand, theirs, X, X[:, 0] > 0, size),
        repeat=3,
    )
    label = f"{width} columns in chunks of {size}: time over the hand-written loop"
    report(label, np.divide(*seconds))

X = random.normal(size=(1_000_000, 3)) @ random.normal(size=(3, 10))
X += 0.5 * random.normal(size=X.shape)
for make in (MRPCA, RFPCA2, RKFPCA2):
    steps = [StandardScaler(), make(3), SGDRegressor()]
    for n_rows in (100_000, 1_000_000):
        pipe = streamed(steps, X[:n_rows], X[:n_rows, 0], 10_000)
        label = f"{make.__name__} after {n_rows:,} rows: kilobytes when saved"
        report(label, len(pickle.dumps(pipe)) / 1e3)
