"""
Finding bad spectra
===================

Sixty simulated spectra mix three compounds over 200 wavelengths. The last nine hold a
contaminant, which plain PCA takes for a component.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rpca import RobustFuzzyPCA
from sklearn_rpca.plot import (
    LoadingDisplay,
    OutlierMapDisplay,
    ScoreDisplay,
    ScreeDisplay,
)

random = np.random.default_rng(0)
wavelengths = np.linspace(1100, 1700, 200)
peaks = np.exp(-(((wavelengths - np.c_[[1200, 1380, 1520, 1620]]) / 40) ** 2))
amounts = random.normal([1, 1, 1, 0], [0.3, 0.2, 0.1, 0], (60, 4))
amounts[-9:, 3] = random.normal(0.6, 0.05, 9)
spectra = pd.DataFrame(
    amounts @ peaks + random.normal(0, 0.03, (60, 200)),
    index=[f"S{number}" for number in range(1, 61)],
    columns=wavelengths,
)

robust = RobustFuzzyPCA(3).fit(spectra)
rejected = robust.memberships_ < 0.1
print(pd.Series(robust.diagnostics(spectra).kind).value_counts())

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
left.plot(spectra[~rejected].T, color="tab:blue", linewidth=0.4)
left.plot(spectra[rejected].T, color="tab:red", linewidth=0.4)
left.set(xlabel="Wavelength (nm)", ylabel="Absorbance", title="Rejected in red")
OutlierMapDisplay.from_estimator(robust, spectra, ax=right)

# %%
# The contaminant is in none of the components, so the scores alone would not show it.

fig, panels = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
ScreeDisplay.from_estimator(RobustFuzzyPCA(6).fit(spectra), ax=panels[0])
LoadingDisplay.from_estimator(robust, ax=panels[1])
ScoreDisplay.from_estimator(robust, spectra, ax=panels[2])
plt.show()
