"""
RPCA against MRPCA
==================

The experiment of Kim, Kim and Kim (2011): start from 10,000 rows, add 500 one at a
time with the printed recursions, and compare each step with a full decomposition.
Errors are averaged over components, steps and 10 draws (the paper has 2,500).
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rpca import MRPCA, RPCA
from sklearn_rpca.datasets import make_eigenvalue_spread
from sklearn_rpca.metrics import subspace_angle

N_FIRST = 10_000
N_ADDED = 500


def errors(X, make):
    """Return the sums of squared errors and of angles, for each component."""
    model = make(tol=None, center=False).fit(X[:N_FIRST])
    scatter, results = X[:N_FIRST].T @ X[:N_FIRST], []
    for count, row in enumerate(X[N_FIRST:, None], N_FIRST + 1):
        scatter += row.T @ row
        values, vectors = np.linalg.eigh(scatter / count)
        axes, exact = model.partial_fit(row).components_, vectors.T[::-1]
        off_axis = axes - (axes * exact).sum(axis=1, keepdims=True) * exact
        angles = np.degrees(np.arcsin(np.linalg.norm(off_axis, axis=1)))
        results.append([(model.explained_variance_ - values[::-1]) ** 2, angles])
    return np.sum(results, axis=0)


settings = list(product([2, 4, 8], [1e2, 1e6]))
fig, panels = plt.subplots(
    2, 2, figsize=(9, 6), sharex=True, sharey="row", layout="constrained"
)
for column, marginals in zip(panels.T, ["normal", "mixed"]):
    for make, marker in [(RPCA, "o"), (MRPCA, "x")]:
        means = [
            np.mean(
                [
                    errors(
                        make_eigenvalue_spread(
                            n_features=p,
                            spread=spread,
                            marginals=marginals,
                            random_state=seed,
                        ),
                        make,
                    )
                    for seed in range(10)
                ],
                axis=0,
            ).mean(axis=1)
            for p, spread in settings
        ]
        for ax, values in zip(column, np.transpose(means) / N_ADDED):
            ax.semilogy(values, marker, label=make.__name__)
    column[0].set_title(f"{marginals} marginals")
    column[1].set_xticks(
        range(6), [f"{p}\n1e{np.log10(spread):.0f}" for p, spread in settings]
    )
    column[1].set_xlabel("Features and eigenvalue spread")
panels[0, 0].set_ylabel("Squared error of eigenvalues")
panels[1, 0].set_ylabel("Angle of eigenvectors (degrees)")
panels[1, 1].legend(loc="lower right")

# %%
# As the paper found, the modification improves the eigenvalues by orders of magnitude
# and leaves the eigenvectors much as they were.
#
# Each component, over a sweep of scales
# --------------------------------------
# The paper's box plots: with 8 features, the covariance is multiplied by 1, 2, and so
# on, and each run gives a difference between the two methods for each component. Above
# zero MRPCA is the better. Here the sweep has 13 of the paper's 50 factors.

fig, panels = plt.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
for column, spread in zip(panels.T, [1e2, 1e6]):
    differences = []
    for factor in range(1, 51, 4):
        X = factor**0.5 * make_eigenvalue_spread(
            n_features=8, spread=spread, random_state=factor
        )
        differences.append(errors(X, RPCA) - errors(X, MRPCA))
    for ax, values in zip(column, np.swapaxes(differences, 0, 1)):
        ax.boxplot(values)
        ax.axhline(0, color="gray", linewidth=0.6)
    column[0].set_yscale("symlog", linthresh=1e-4)
    column[0].set_title(f"Eigenvalue spread {spread:g}")
    column[1].set_xticks(range(1, 9), range(1, 9))
    column[1].set_xlabel("Component")
panels[0, 0].set_ylabel("Summed squared error,\nRPCA less MRPCA")
panels[1, 0].set_ylabel("Summed angle (degrees),\nRPCA less MRPCA")

# %%
# A stream that changes
# ---------------------
# The paper leaves this case open. Here the axes change after 3,000 rows, and
# ``half_life`` sets how soon the model follows, and how noisy it is.

before, after = (make_eigenvalue_spread(3000, 8, random_state=seed) for seed in (0, 1))
truths = [MRPCA(2).fit(part).components_ for part in (before, after)]
chunks = np.split(np.vstack([before, after]), 120)
fig, ax = plt.subplots(layout="constrained")
for half_life in (None, 500, 100):
    model = MRPCA(2, half_life=half_life)
    angles = [
        subspace_angle(model.partial_fit(chunk).components_, truths[index >= 60])
        for index, chunk in enumerate(chunks)
    ]
    ax.plot(50 * np.arange(1, 121), angles, label=f"half_life={half_life}")
ax.set(xlabel="Rows seen", ylabel="Angle to the present axes (degrees)")
ax.legend()
plt.show()
