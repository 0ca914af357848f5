"""
Grid search, with and without labels
====================================

With labels, the classifier's accuracy chooses the kernel. Without them, ``score``
chooses a kernel for finding outliers, or the number of components;
``neighborhood_score`` a kernel for features; and ``prequential_score`` the half-life.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline

from sklearn_rpca import RFPCA2, RKFPCA2, StreamingPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import neighborhood_score, prequential_score

X, y = make_circles(300, factor=0.4, noise=0.08, random_state=0)
gammas, widths = [0.1, 0.3, 1, 3, 10, 30], [0.25, 0.5, 1, 2]
grid = {
    "pca__fuzziness": [1, 3],
    "pca__gamma": gammas,
    "pca__kernel_width": widths,
    "pca__n_components": [2, 3],
}
pipe = Pipeline([("pca", RKFPCA2()), ("classify", LogisticRegression())])
search = GridSearchCV(pipe, grid, cv=3, n_jobs=2).fit(X, y)
print(search.best_params_)

accuracy = search.cv_results_["mean_test_score"].reshape(2, 6, 4, 2).max(axis=(0, 3))
fig, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
fig.colorbar(ax.imshow(accuracy.T, origin="lower"), label="Best accuracy")
ax.set_xticks(range(6), gammas)
ax.set_yticks(range(4), widths)
ax.set(xlabel="gamma", ylabel="kernel_width")

# %%
# With one width for all features only ``gamma / kernel_width**2`` matters, hence the
# diagonal band. Now without labels: the dirty table has four true components.

dirty = make_contaminated(600, 15, 4, random_state=0)[0]
drifting = make_contaminated(3000, contamination=0, random_state=0)[0]
drifting[:, 0] += 5 * np.sin(np.arange(3000) / 400)
ordered = {"scoring": prequential_score, "cv": TimeSeriesSplit(3)}
searches = [
    (RKFPCA2(), X, "gamma", np.logspace(-2, 3, 11), {}),
    (RKFPCA2(), X, "gamma", np.logspace(-2, 3, 11), {"scoring": neighborhood_score}),
    (RFPCA2(), dirty, "n_components", np.arange(1, 10), {}),
    (StreamingPCA(3), drifting, "half_life", np.geomspace(10, 3000, 8), ordered),
]
fig, panels = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
for ax, (model, rows, name, values, options) in zip(panels, searches):
    search = GridSearchCV(model, {name: values}, **options).fit(rows)
    ax.plot(values, search.cv_results_["mean_test_score"], "o-")
    ax.axvline(search.best_params_[name], color="gray", linestyle="--")
    ax.set_title(getattr(options.get("scoring"), "__name__", "score"))
    ax.set(xlabel=name, xscale="linear" if rows is dirty else "log")
plt.show()
