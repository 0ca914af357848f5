"""
Bad cells, gaps and bad rows at once
====================================

Thirty simulated sensors have spikes in 4% of their readings, so most rows hold one. One
sensor reads low for a while, another has an outage, and thirty rows are wrong all over.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rpca import RobustCellwisePCA, RobustFuzzyPCA, StreamingPCA
from sklearn_rpca.metrics import subspace_angle
from sklearn_rpca.plot import CellMapDisplay

random = np.random.default_rng(0)
axes = random.normal(size=(3, 30))
clean = random.normal(size=(2000, 3)) @ axes + random.normal(0, 0.3, (2000, 30))
X = pd.DataFrame(clean + 30 * (random.random(clean.shape) < 0.04)).add_prefix("tag ")
X.loc[400:700, "tag 8"] -= 4
X.loc[1200:1600, "tag 20"] = np.nan
X.loc[900:929] += random.normal(0, 3, (30, 30))

pca = RobustCellwisePCA(3).fit(X)
print("Degrees from the true axes")
others = [make(3, missing="impute") for make in (StreamingPCA, RobustFuzzyPCA)]
for model in [*(other.fit(X) for other in others), pca]:
    print(f"  {type(model).__name__:<20}{subspace_angle(model.components_, axes):5.1f}")

# %%
# Forty rows, cell by cell; then all of them, with several to a tile.

fig, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
CellMapDisplay.from_estimator(pca, X[870:910], ax=left)
CellMapDisplay.from_estimator(pca, X, ax=right)

# %%
# ``repair`` replaces the bad cells, and leaves the others as they are.

fig, ax = plt.subplots(figsize=(8, 3), layout="constrained")
ax.plot(X.loc[350:450, "tag 8"], color="tab:red", linewidth=1, label="as read")
ax.plot(pca.repair(X).loc[350:450, "tag 8"], label="repaired")
ax.set(xlabel="Row", ylabel="tag 8")
ax.legend()
plt.show()
