"""
A dirty training table
======================

A ridge regression learns the price of simulated houses. Their columns are of the kinds
that real tables have: measurements, a long tail, a count, two flags, and a pool area
that is mostly zero. It is trained on the table as it is, on one with a tenth of noisy
rows, and on one with 3% spikes, and it is always tested on new, clean rows.

Cleaning should cost nothing on the left. Clipping and skrub's ``SquashingScaler`` only
limit the dirt, where ``Screened`` with a ``CellRepairer`` removes it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from skrub import SquashingScaler

from sklearn_rpca.pipeline import CellRepairer, Screened

MEASURED = ["area", "ground floor", "garden", "age", "distance", "tax"]


def houses(n_rows, random):
    size, place = random.normal(size=(2, n_rows))
    noise = random.normal(size=(6, n_rows))
    table = pd.DataFrame(
        {
            "area": 140 + 30 * size + 8 * noise[0],
            "ground floor": 80 + 15 * size + 6 * noise[1],
            "garden": 300 * np.exp(0.4 * size + 0.4 * place + 0.3 * noise[2]),
            "age": 50 - 12 * place + 8 * noise[3],
            "distance": 12 + 3 * place + noise[4],
            "tax": 900 + 150 * size - 100 * place + 60 * noise[5],
            "bathrooms": 1 + random.poisson(0.5 * np.exp(0.4 * size)),
            "waterfront": 1 * (random.random(n_rows) < 0.03),
            "heating": random.choice([1, 2], n_rows, p=[0.9, 0.1]),
            "pool": (random.random(n_rows) < 0.1) * random.gamma(9, 4, n_rows),
        }
    )
    price = table @ [1.5, 0.5, 0.1, -1, -6, 0, 15, 150, 30, 1.5]
    return table, price + 25 * random.normal(size=n_rows)


def models(table):
    """Return the pipelines; the clipping one takes its bounds from ``table``."""

    def after(*steps):
        return make_pipeline(*steps, StandardScaler(), Ridge())

    low, high = table.quantile([0.01, 0.99]).to_numpy()
    return {
        "Nothing": after(),
        "Clipping at 1% and 99%": after(
            FunctionTransformer(lambda X: X.clip(low, high))
        ),
        "SquashingScaler": after(SquashingScaler()),
        "Screened": Screened(after()),
        "CellRepairer": after(CellRepairer()),
        "Both": Screened(after(CellRepairer())),
    }


results = []
for seed in range(3):
    random = np.random.default_rng(seed)
    X, y = houses(1000, random)
    test = houses(1000, random)
    deviations = (X.std() * X.columns.isin(MEASURED)).to_numpy()
    noise = 5 * deviations * random.normal(size=X.shape)
    spikes = deviations * random.uniform(8, 16, X.shape) * np.sign(noise)
    tables = {
        "as it is": X,
        "noisy rows": X + noise * (random.random((len(X), 1)) < 0.1),
        "spikes": X + spikes * (random.random(X.shape) < 0.03),
    }
    for dirt, table in tables.items():
        for name, model in models(table).items():
            results.append((dirt, name, model.fit(table, y).score(*test)))

scores = pd.DataFrame(results, columns=["dirt", "model", "R²"])
scores = scores.pivot_table("R²", "dirt", "model", sort=False)
print(scores.T.round(3))
ax = scores.plot.bar(rot=0, xlabel="", ylabel="R² on new, clean rows", figsize=(9, 4))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
ax.figure.set_layout_engine("constrained")
plt.show()
