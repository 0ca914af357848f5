"""
The three stages of the screen
==============================

A table holds clean rows, a few gross rows and a tight faulty group. Plain PCA runs its
axis through the group. ``diagnostics`` tells for each refused row why it was refused.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA

from sklearn_rpca import RobustFuzzyPCA

random = np.random.default_rng(0)
clean = random.normal(size=(500, 2)) * [3, 0.6]
group = random.normal([2, 14], 0.5, (50, 2))
gross = random.uniform(-18, 18, (25, 2))
X = np.vstack([clean, group, gross])

model = RobustFuzzyPCA(1).fit(X)
reasons = model.diagnostics(X).reason

_, ax = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
for reason, label in [
    ("", "Trusted"),
    ("group", "Refused as a group"),
    ("distance", "Refused for its distance"),
]:
    ax.scatter(*X[reasons == reason].T, s=10, label=label)
for fit, style, label in [(model, "-", "RF-PCA2"), (PCA(1).fit(X), ":", "PCA")]:
    ends = fit.mean_ + np.outer([-16, 16], fit.components_[0])
    ax.plot(*ends.T, style, color="black", label=f"Axis of {label}")
ax.set(xlabel="First column", ylabel="Second column", aspect="equal")
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()
