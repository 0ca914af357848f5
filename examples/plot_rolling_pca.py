"""
PCA of a moving window
======================

Two assets move against each other. A PCA that is refitted to each window
flips its sign whenever its largest loading changes. ``RollingPCA`` keeps the sign.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA

from sklearn_rpca import RollingPCA, StreamingPCA

random = np.random.default_rng(0)
market = random.normal(size=(1500, 1)) * np.repeat([2, 1], 750)[:, None]
returns = market * [1, -1] + 0.7 * random.normal(size=(1500, 2))

rolling = RollingPCA(StreamingPCA(1), window=100, min_periods=100)
days = np.arange(100, 1500, 10)
ours = rolling.backtest(returns).components[days, 0, 0]
refitted = [PCA(1).fit(returns[day - 100 : day]).components_[0, 0] for day in days]

_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(days, refitted, color="0.7", label="PCA of each window")
ax.plot(days, ours, label="RollingPCA")
ax.set(xlabel="Day", ylabel="Loading of the first asset")
ax.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
plt.show()
