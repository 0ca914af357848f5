"""
Grid search, with and without labels
====================================

With labels, the classifier's accuracy chooses the kernel. Without them, ``score``
chooses ``gamma`` or the number of components, and ``prequential_score`` the half-life.

An rbf kernel depends only on ``gamma / kernel_width**2``, so search one of the two.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline

from sklearn_rpca import RFPCA2, RKFPCA2, StreamingPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import prequential_score

X, y = make_circles(300, factor=0.4, noise=0.08, random_state=0)
gammas = np.geomspace(0.03, 100, 8)
pipe = Pipeline([("pca", RKFPCA2(4)), ("classify", LogisticRegression())])

# Here a third column says nothing of the class, and is the widest by far.
noisy = np.column_stack([X, 3 * np.random.default_rng(0).normal(size=len(X))])
fig, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for label, rows, width in [
    ("two columns", X, None),
    ("with the third", noisy, None),
    ("with the third, kernel_width=[1, 1, 30]", noisy, [1, 1, 30]),
]:
    search = GridSearchCV(
        pipe.set_params(pca__kernel_width=width), {"pca__gamma": gammas}, cv=3
    )
    ax.semilogx(
        gammas, search.fit(rows, y).cv_results_["mean_test_score"], "o-", label=label
    )
ax.set(xlabel="gamma", ylabel="Accuracy", ylim=(0.2, 1.03))
ax.legend(loc="lower center")

# %%
# No gamma makes up for a column that swamps the distances, but a width for each feature
# does. Such widths can be searched too:

widths = {"pca__kernel_width": [[1, 1, 1], [30, 1, 1], [1, 30, 1], [1, 1, 30]]}
print(GridSearchCV(pipe.set_params(pca__gamma=3), widths).fit(noisy, y).best_params_)

# %%
# Now without labels: the dirty table has four true components.

dirty = make_contaminated(600, 15, 4, random_state=0)[0]
drifting = make_contaminated(3000, contamination=0, random_state=0)[0]
drifting[:, 0] += 5 * np.sin(np.arange(3000) / 400)
ordered = {"scoring": prequential_score, "cv": TimeSeriesSplit(3)}
searches = [
    (RKFPCA2(), X, "gamma", np.logspace(-2, 3, 11), {}),
    (RFPCA2(), dirty, "n_components", np.arange(1, 10), {}),
    (StreamingPCA(3), drifting, "half_life", np.geomspace(10, 3000, 8), ordered),
]
fig, panels = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
for ax, (model, rows, name, values, options) in zip(panels, searches):
    search = GridSearchCV(model, {name: values}, **options).fit(rows)
    ax.plot(values, search.cv_results_["mean_test_score"], "o-")
    ax.axvline(search.best_params_[name], color="gray", linestyle="--")
    ax.set_title(getattr(options.get("scoring"), "__name__", "score"))
    ax.set(xlabel=name, xscale="linear" if rows is dirty else "log")
plt.show()
