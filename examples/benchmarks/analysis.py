"""Choosing k, moving windows and SIMCA, against what a user would write by hand."""

import warnings
from collections import defaultdict

import numpy as np
from harness import best_times, class_splits, peak_megabytes, print_means, report
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV

from sklearn_rpca import RFPCA2, RollingPCA, SIMCAClassifier, StreamingPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.inspection import select_n_components

warnings.simplefilter("ignore", UserWarning)
X = make_contaminated(5000, 100, 6, contamination=0, random_state=0)[0]
for model in (StreamingPCA(), RFPCA2()):
    search = GridSearchCV(model, {"n_components": range(1, 21)}, refit=False)
    ours, theirs = best_times(
        lambda model=model: select_n_components(model, X, max_components=20),
        lambda search=search: search.fit(X),
        repeat=2,
    )
    label = f"Choosing among 20 for {model}: time over a grid search ({theirs:.2g} s)"
    report(label, ours / theirs)

X = make_contaminated(2250, 20, 5, contamination=0, random_state=0)[0]
ours, in_full, theirs = best_times(
    lambda: RollingPCA(StreamingPCA(5)).fit(X[:250]).partial_fit_transform(X[250:]),
    lambda: RollingPCA(StreamingPCA(5)).fit(X[:250]).backtest(X[250:]),
    lambda: [
        PCA(5).fit(X[at - 250 : at]).transform(X[[at]]) for at in range(250, 2250)
    ],
    repeat=3,
)
report("A window of 250 x 20: times faster than refitting PCA", theirs / ours, 5)
report("  the same for backtest", theirs / in_full, 5)

X = make_contaminated(30_000, 6, 2, contamination=0, random_state=0)[0]
rolling = RollingPCA(StreamingPCA(2), window=2500)
gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.002, np.nan, X)
filling = RollingPCA(StreamingPCA(2, missing="impute"), window=2500)
complete, with_gaps = best_times(
    lambda: clone(rolling).partial_fit_transform(X),
    lambda: clone(filling).partial_fit_transform(gappy),
    repeat=2,
)
report("A window of 2,500 x 6: time with 0.2% gaps over none", with_gaps / complete)
result = sum(part.nbytes for part in clone(rolling).backtest(X).values()) / 1e6
peak = peak_megabytes(lambda: clone(rolling).backtest(X))
report(f"  backtest: megabytes, for a result of {result:.1f}", peak)

figures = defaultdict(list)
for seed, X, test, y, truth in class_splits():
    # Smaller classes would leave too few rows once some of their labels are wrong.
    classes = np.flatnonzero(np.bincount(y) >= 12)
    X, y = X[np.isin(y, classes)], y[np.isin(y, classes)]
    test, truth = test[np.isin(truth, classes)], truth[np.isin(truth, classes)]
    own = truth[:, None] == classes
    random = np.random.default_rng(seed)
    mixed = np.where(random.random(len(y)) < 0.2, random.permutation(y), y)
    for name, labels, make in [
        ("right labels", y, StreamingPCA),
        ("a fifth redrawn", mixed, StreamingPCA),
        ("the same, RFPCA2", mixed, RFPCA2),
    ]:
        model = SIMCAClassifier(make(min(3, X.shape[1] // 2))).fit(X, labels)
        accepted = model.accepts(test)
        right = model.score(test, truth)
        figures[name].append([accepted[own].mean(), 1 - accepted[~own].mean(), right])
print_means("SIMCA", ["accepted", "rejected", "right"], figures)
