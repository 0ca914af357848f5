"""
RKF-PCA2 on three clusters
==========================

The experiment of Heo, Seo and Lee (2011): three clusters of 30 rows, 10 rows of uniform
noise, at most 20 iterations, and 100 repeats.

Our copy of the paper has lost its symbols, so these settings are assumed: an rbf kernel
with ``gamma=10`` and the clusters' centres and deviation, all as in the first paper on
kernel PCA; 8 components; an error scale of 0.6; noise in [-1.2, 1.2]²; a tolerance of
0.001; and a mean over all components. RKF-PCA is a reconstruction
(``membership_power=2``). It needs about 8 iterations where the paper's needs 18, so it
does not show the paper's gain in speed.

The *weights' angle* is that of the paper's equation 23. Each axis is a weighted sum of
the rows, and the angle lies between the clean rows' weights in it and their weights in
the axis of the clean table. The *scores' angle* compares their scores instead, which is
what a later step sees.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import ConvergenceWarning

from sklearn_rpca import RKFPCA2
from sklearn_rpca.datasets import make_three_clusters
from sklearn_rpca.metrics import subspace_angle
from sklearn_rpca.plot import ConvergenceDisplay

warnings.simplefilter("ignore", ConvergenceWarning)
paper = {"gamma": 10, "screen": False, "error_scale": 0.6, "max_iter": 20}
models = {
    "Kernel PCA": KernelPCA(8, kernel="rbf", gamma=10),
    "RKF-PCA": RKFPCA2(8, membership_power=2, **paper),
    "RKF-PCA2": RKFPCA2(8, **paper),
    "RKF-PCA2, screened": RKFPCA2(8, gamma=10),
}
published = [("37.2", "-"), ("22.1", "17.82"), ("21.9", "7.31"), ("-", "-")]
reference = KernelPCA(8, kernel="rbf", gamma=10)

results = {name: [] for name in models}
for seed in range(100):
    X, noise = make_three_clusters(random_state=seed)
    truth = reference.fit_transform(X[~noise])
    for name, model in models.items():
        scores = model.fit(X).transform(X[~noise])
        trust = getattr(model, "memberships_", np.ones(len(X)))[~noise, None]
        weights = scores * trust ** getattr(model, "membership_power", 1)
        angles = [
            np.mean([subspace_angle(*pair) for pair in zip(values.T, truth.T)])
            for values in (scores, weights)
        ]
        results[name].append([*angles, getattr(model, "n_iter_", 1)])

titles = "scores' angle", "weights' angle", "published", "iterations", "published"
print(" " * 20, *(f"{title:>14}" for title in titles))
for (name, rows), (their_angle, their_count) in zip(results.items(), published):
    of_scores, of_weights, count = np.mean(rows, axis=0).round(1)
    line = of_scores, of_weights, their_angle, count, their_count
    print(f"{name:<20}", *(f"{entry:>14}" for entry in line))

# %%
# The objective on the last draw.

fig, ax = plt.subplots(layout="constrained")
for name in ("RKF-PCA", "RKF-PCA2"):
    ConvergenceDisplay.from_estimator(models[name], label=name, ax=ax)

# %%
# Contours of three components. The noise, in red, takes over kernel PCA's later ones.

grid = np.linspace(-1.25, 1.25, 80)
points = np.dstack(np.meshgrid(grid, grid)).reshape(-1, 2)
shown = {"Clean rows only": reference, **models}
fig, panels = plt.subplots(3, 5, figsize=(11, 7), layout="constrained")
for column, (name, model) in zip(panels.T, shown.items()):
    signs = np.sign((model.transform(X[~noise]) * truth).sum(axis=0))
    surfaces = (model.transform(points) * signs).T.reshape(8, 80, 80)
    column[0].set_title(name)
    for ax, index in zip(column, [0, 1, 7]):
        top = np.abs(surfaces[index]).max()
        ax.contourf(
            grid, grid, surfaces[index], np.linspace(-top, top, 14), cmap="PuOr"
        )
        ax.scatter(*X.T, s=6, c=np.where(noise, "red", "black"))
        ax.set(
            xticks=[],
            yticks=[],
            ylabel=f"Component {index + 1}" if model is reference else "",
        )
plt.show()
