"""
A class that the model has never seen
=====================================

SIMCA is trained on two cultivars of wine. An ordinary classifier must give every wine
of the third cultivar one of those two labels. SIMCA accepts most for neither.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from sklearn_rpca import SIMCAClassifier, StreamingPCA
from sklearn_rpca.metrics import acceptance_score
from sklearn_rpca.plot import AcceptanceDisplay

X, y = load_wine(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
simca = SIMCAClassifier(StreamingPCA(3))
names = np.array(["first", "second (never seen)", "third"])
simca.fit(X_train[y_train != 1], names[y_train[y_train != 1]])
AcceptanceDisplay.from_estimator(simca, X_test, names[y_test])
print(f"Acceptance score: {acceptance_score(simca, X_test, names[y_test]):.2f}")
plt.show()
