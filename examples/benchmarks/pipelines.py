"""What the verdicts do for a classifier that is trained on dirty rows, and the cost."""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from harness import best_times, class_splits, peak_megabytes, print_means, report
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from sklearn_rpca import RFPCA2
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.pipeline import CellRepairer, Screened


def spoilt(X, y, random):
    """Return a clean training set, then one with noisy rows, stuck rows or spikes."""
    deviations = X.std(axis=0)
    noise = deviations * random.normal(size=X.shape)
    rows = random.random(len(X)) < 0.1
    noisy = X.copy()
    noisy[rows] += 5 * noise[rows]
    stuck = X.copy()
    stuck[rows] = X.mean(axis=0) + 6 * noise[0] + 0.05 * noise[rows]
    guessed = y.copy()
    guessed[rows] = random.choice(y, rows.sum())
    signs = random.choice([-1, 0, 1], X.shape, p=[0.025, 0.95, 0.025])
    spiked = X + signs * random.uniform(8, 16, X.shape) * deviations
    return [(X, y), (noisy, guessed), (stuck, guessed), (spiked, y)]


def candidates(k):
    classifier = LogisticRegression(max_iter=300)
    steps = [StandardScaler(), PCA(k), classifier]
    plain = make_pipeline(*steps)
    repaired = make_pipeline(CellRepairer(), *steps)
    return {
        "PCA": plain,
        "quantiles": make_pipeline(QuantileTransformer(n_quantiles=100), *steps),
        "IsolationForest": Screened(plain, screen=IsolationForest(random_state=0)),
        "RFPCA2 as a step": make_pipeline(RFPCA2(k, standardize=True), classifier),
        "Screened": Screened(plain),
        "CellRepairer": repaired,
        "both": Screened(repaired),
    }


warnings.simplefilter("ignore")
accuracies, seconds = defaultdict(list), defaultdict(list)
for seed, X, test, y, truth in class_splits():
    k = np.clip(X.shape[1] // 2, 3, 10)
    sets = spoilt(X, y, np.random.default_rng(seed))
    for name, model in candidates(k).items():
        accuracies[name].append([model.fit(*own).score(test, truth) for own in sets])
        seconds[name].append(best_times(partial(model.fit, X, y), repeat=1)[0])
print_means("Accuracy", ["clean", "noisy", "stuck", "spikes"], accuracies)
for name, own in seconds.items():
    ratio = np.median(np.divide(own, seconds["PCA"]))
    report(f"{name}: median time over that of the PCA pipeline", ratio)

X = make_contaminated(1_000_000, 10, 3, random_state=0)[0]
y = X[:, 0] > 0
model = Screened(LogisticRegression(), screen=RFPCA2(3, standardize=True))
whole, *parts = best_times(
    *(partial(part.fit, X[:5000], y[:5000]) for part in (model, model.screen)),
    partial(model.estimator.fit, X[:5000], y[:5000]),
)
report("Screened, 5,000 x 10: time over its two fits", whole / sum(parts), at_most=1.5)


def stream(model, n_rows, **params):
    model = clone(model)
    for start in range(0, n_rows, 5000):
        rows = slice(start, start + 5000)
        model.partial_fit(X[rows], y[rows], **params)
    (model.predict if params else model.transform)(X[:1])


for model, params in [
    (Screened(SGDClassifier()), {"classes": [False, True]}),
    (CellRepairer(), {}),
]:
    for n_rows in (100_000, 1_000_000):
        peak = peak_megabytes(partial(stream, model, n_rows, **params))
        report(f"{model}, a stream of {n_rows:,} rows: megabytes", peak, at_most=100)
