"""
Watching a plant that drifts
============================

Eight simulated sensors follow two hidden loads. A heat exchanger fouls slowly, which is
normal. A pressure sensor fails for rows 1,500 to 1,700, and from row 3,000 the plant
runs at a new feed rate.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rpca import MRPCA, PCAMonitor
from sklearn_rpca.plot import ContributionDisplay, ControlChartDisplay

random = np.random.default_rng(0)
names = [
    "feed",
    "level",
    "pressure",
    "inlet T",
    "outlet T",
    "coolant",
    "power",
    "cost $/h",
]
values = random.normal(size=(5000, 2)) @ [np.cos(np.arange(8)), np.sin(np.arange(8))]
plant = pd.DataFrame(values + random.normal(0, 0.3, values.shape), columns=names)
history, live = plant[:500], plant[500:].reset_index(drop=True)
live["outlet T"] += np.linspace(0, 3, len(live))
live.loc[1500:1700, "pressure"] += 3
live.loc[3000:, "feed"] += 4

monitor = PCAMonitor(MRPCA(2, half_life=200)).fit(history)

# %%
# A static monitor soon alarms on the drift alone.

ControlChartDisplay.from_estimator(monitor, live).ax_[0].set_title("Static", loc="left")

# %%
# One that learns follows the drift, but not the fault, and blames the right sensor.

_, first = monitor.partial_fit_predict(live[:1700], return_statistics=True)
ContributionDisplay.from_estimator(monitor, live[1500:1700])

# %%
# The new feed rate alarms until the operator accepts it, at row 3,400.

_, second = monitor.partial_fit_predict(live[1700:3400], return_statistics=True)
monitor.accept_new_normal()
_, third = monitor.partial_fit_predict(live[3400:], return_statistics=True)
joined = {key: np.concatenate([first[key], second[key], third[key]]) for key in first}
ControlChartDisplay(**joined).plot().ax_[0].set_title("Learning", loc="left")
plt.show()
