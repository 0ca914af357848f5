"""
A dirty training table
======================

What goes into the pipeline when the training table is dirty? Six pipelines learn the
wines' cultivars from a clean table, from one with a tenth of noisy rows, and from one
with 5% spikes. All are tested on clean rows.

Each peer is good against one kind of dirt. ``Screened`` with a ``CellRepairer`` holds
up against both.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from sklearn_rpca import RFPCA2, RobustCellwisePCA
from sklearn_rpca.exceptions import DataWarning
from sklearn_rpca.pipeline import CellRepairer, Screened

# The screens rightly warn that they refuse many rows of the table with spikes.
warnings.simplefilter("ignore", DataWarning)


def after(*steps):
    return make_pipeline(*steps, StandardScaler(), PCA(3), LogisticRegression())


models = {
    "PCA": after(),
    "RFPCA2 as a step": make_pipeline(
        RFPCA2(3, standardize=True), LogisticRegression()
    ),
    "QuantileTransformer": after(QuantileTransformer(n_quantiles=100)),
    "IsolationForest's rows": Screened(after(), screen=IsolationForest(random_state=0)),
    "Screened": Screened(after()),
    "Screened and CellRepairer": Screened(
        after(CellRepairer()), screen=RobustCellwisePCA(standardize=True)
    ),
}
results = []
for seed in range(5):
    X, test, y, truth = train_test_split(*load_wine(return_X_y=True), random_state=seed)
    random = np.random.default_rng(seed)
    noise = 12 * X.std(axis=0) * random.normal(size=X.shape)
    tables = {
        "clean": X,
        "noisy rows": X + noise * (random.random((len(X), 1)) < 0.1),
        "spikes": X + noise * (random.random(X.shape) < 0.05),
    }
    for dirt, table in tables.items():
        for name, model in models.items():
            results.append((dirt, name, 100 * model.fit(table, y).score(test, truth)))

accuracy = pd.DataFrame(results, columns=["dirt", "model", "accuracy"])
accuracy = accuracy.pivot_table("accuracy", "dirt", "model", sort=False)
print(accuracy.T.round(1))
ax = accuracy.plot.bar(
    rot=0, xlabel="", ylabel="Accuracy on clean rows (%)", figsize=(9, 4)
)
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
ax.figure.set_layout_engine("constrained")
plt.show()
