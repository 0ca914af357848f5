"""
What outliers do to PCA
=======================

A cluster of outliers that is heavy enough pulls a component through itself. It then has
no reconstruction error, so the paper's method trusts it. The screen removes it first.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA

from sklearn_rpca import RobustFuzzyPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.metrics import subspace_angle

# Past its breakdown point the default warns; the chart shows the same thing.
warnings.filterwarnings("ignore", "The screen kept")
models = {
    "PCA": PCA(3),
    "the paper's method": RobustFuzzyPCA(3, screen=False, error_scale=5, max_iter=500),
    "default": RobustFuzzyPCA(3),
    "support_fraction=0.5": RobustFuzzyPCA(3, support_fraction=0.5),
}
shares = np.linspace(0, 0.4, 11)
fig, panels = plt.subplots(1, 3, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, kind in zip(panels, ["scatter", "cluster", "bad_leverage"]):
    tables = [
        make_contaminated(kind=kind, contamination=s, random_state=0) for s in shares
    ]
    for (name, model), style in zip(models.items(), ["-", "--", "o-", ".:"]):
        angles = [
            subspace_angle(model.fit(X).components_, axes) for X, axes, _ in tables
        ]
        ax.plot(shares, angles, style, label=name)
    ax.set(title=kind, xlabel="Share of outliers")
panels[0].set_ylabel("Angle to the true subspace (degrees)")
fig.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
plt.show()
