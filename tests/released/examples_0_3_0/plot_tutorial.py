"""
From a raw table to a decision
==============================

The charts of the :doc:`tutorial </tutorial>`: 178 wines, with three errors put in.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from sklearn_rpca import RobustCellwisePCA, plot

wines, cultivar = load_wine(return_X_y=True, as_frame=True)
wines.index = [f"wine {number}" for number in wines.index]
wines.loc["wine 20", "alcohol"] *= 10
wines.loc["wine 90", "magnesium"] = 999
wines.loc["wine 150", "hue"] = float("nan")

model = RobustCellwisePCA(standardize=True)
choice = plot.ComponentSelectionDisplay.from_estimator(model, wines)
model.set_params(n_components=choice.n_components).fit(wines)

# %%
plot.ScoreDisplay.from_estimator(model, wines, cultivar)

# %%
plot.LoadingDisplay.from_estimator(model, kind="circle")

# %%
plot.CellMapDisplay.from_estimator(model, wines)

# %%
plot.OutlierMapDisplay.from_estimator(model, model.repair(wines))
plt.show()
