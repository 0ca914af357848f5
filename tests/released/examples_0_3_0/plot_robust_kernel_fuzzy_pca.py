"""
RKF-PCA2 on three clusters
==========================

The experiment of Heo, Seo and Lee (2011): three clusters of 30 rows, 10 rows of uniform
noise, an rbf kernel with ``gamma=10``, at most 20 iterations, and 100 repeats.

Three settings are assumed, because our copy of the paper does not give them: 8
components, an error scale of 0.6, and noise in [-1.2, 1.2]². RKF-PCA is a
reconstruction (``membership_power=2``), and the angles are between the scores of the
clean rows, where the paper takes the eigenvectors' entries for those rows.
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
        angle = np.mean([subspace_angle(*pair) for pair in zip(scores.T, truth.T)])
        results[name].append([angle, getattr(model, "n_iter_", 1)])

print(f"{'':<20}{'angle':>8}{'published':>11}{'iterations':>12}{'published':>11}")
for (name, rows), (their_angle, their_count) in zip(results.items(), published):
    angle, count = np.mean(rows, axis=0)
    print(f"{name:<20}{angle:>8.1f}{their_angle:>11}{count:>12.2f}{their_count:>11}")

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
