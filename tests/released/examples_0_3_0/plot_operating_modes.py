"""
A plant that returns to an old operating point
==============================================

An adaptive monitor follows a slow drift, and forgets where the plant began. When the
plant goes back there, it alarms for good. With ``keep_history`` it does not, and it
still finds the fault at row 5,600.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rpca import MRPCA, PCAMonitor
from sklearn_rpca.datasets import make_contaminated

X = make_contaminated(7000, contamination=0, random_state=0)[0]
X[1000:5500] += np.outer(np.linspace(0, 10, 4500), np.cos(np.arange(10) ** 2))
X[6600:6700, 4] += 8
history, live = X[:1000], X[1000:]

_, axes = plt.subplots(2, sharex=True, sharey=True, layout="constrained")
for ax, keep in zip(axes, (False, True)):
    monitor = PCAMonitor(MRPCA(3, half_life=100), keep_history=keep).fit(history)
    _, found = monitor.partial_fit_predict(live, return_statistics=True)
    ax.semilogy(found.q / found.q_limit, linewidth=0.5)
    ax.axhline(1, color="black", linestyle="--")
    ax.set(title=f"keep_history={keep}", ylabel="Q over its limit")
axes[1].set_xlabel("Live row")
plt.show()
