"""Choosing k, moving windows and SIMCA, against what a user would write by hand."""

import warnings

import numpy as np
from harness import best_times, report
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit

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
    report(label, ours / theirs, at_most=0.2)

X = make_contaminated(2250, 20, 5, contamination=0, random_state=0)[0]
ours, theirs = best_times(
    lambda: RollingPCA(StreamingPCA(5)).fit(X[:250]).partial_fit_transform(X[250:]),
    lambda: [
        PCA(5).fit(X[at - 250 : at]).transform(X[[at]]) for at in range(250, 2250)
    ],
    repeat=3,
)
report("A window of 250 x 20: times faster than refitting PCA", theirs / ours, 5)

print("SIMCA, in %:                   accuracy  own rejected  others accepted")
for load, count, scale in [
    (load_wine, 3, True),
    (load_breast_cancer, 5, True),
    (load_digits, 10, False),
]:
    X, y = load(return_X_y=True)
    for share, make in [(0, StreamingPCA), (0.2, StreamingPCA), (0.2, RFPCA2)]:
        figures, random = [], np.random.default_rng(0)
        for train, test in StratifiedShuffleSplit(
            5, test_size=0.3, random_state=0
        ).split(X, y):
            shifts = random.integers(1, y.max() + 1, len(train))
            labels = (y[train] + shifts * (random.random(len(train)) < share)) % (
                y.max() + 1
            )
            model = SIMCAClassifier(make(count), scale=scale).fit(X[train], labels)
            accepted, own = model.accepts(X[test]), y[test, None] == model.classes_
            figures.append(
                [
                    model.score(X[test], y[test]),
                    1 - accepted[own].mean(),
                    accepted[~own].mean(),
                ]
            )
        label = f"{load.__name__[5:]}, {share:.0%} wrong, {make.__name__}"
        print(
            f"{label:<42}",
            *(f"{100 * value:6.1f}" for value in np.mean(figures, axis=0)),
        )
