"""
A class that the model has never seen
=====================================

SIMCA is trained on two cultivars of wine. An ordinary classifier must give every wine
of the third cultivar one of those two labels. SIMCA accepts most for neither.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from sklearn_rpca import SIMCAClassifier, StreamingPCA

X, y = load_wine(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
simca = SIMCAClassifier(StreamingPCA(3)).fit(
    X_train[y_train != 1], y_train[y_train != 1]
)

_, ax = plt.subplots(layout="constrained")
for cultivar, label in enumerate(["First", "Second (never seen)", "Third"]):
    wines = X_test[y_test == cultivar]
    ax.scatter(
        *(-monitor.score_samples(wines) for monitor in simca.monitors_), label=label
    )
    print(
        label,
        "cultivar, share accepted by each class:",
        simca.accepts(wines).mean(axis=0),
    )
ax.axvline(1, color="black", linestyle="--")
ax.axhline(1, color="black", linestyle="--")
ax.set(
    xlabel="Distance from the first, in limits",
    ylabel="Distance from the third, in limits",
)
ax.legend(title="Cultivar")
plt.show()
