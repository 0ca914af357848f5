"""
Finding bad spectra
===================

Sixty simulated spectra mix three compounds over 200 wavelengths. The last nine hold a
contaminant, which plain PCA takes for a component.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rpca import PCAMonitor, RobustFuzzyPCA, StreamingPCA
from sklearn_rpca.plot import OutlierMapDisplay, ScreeDisplay

random = np.random.default_rng(0)
wavelengths = np.linspace(1100, 1700, 200)
peaks = np.exp(-(((wavelengths - np.c_[[1200, 1380, 1520, 1620]]) / 40) ** 2))
amounts = random.normal([1, 1, 1, 0], [0.3, 0.2, 0.1, 0], (60, 4))
amounts[-9:, 3] = random.normal(0.6, 0.05, 9)
spectra = amounts @ peaks + random.normal(0, 0.03, (60, 200))

robust = RobustFuzzyPCA(3).fit(spectra)
rejected = robust.memberships_ < 0.1
print("Rejected rows:", np.flatnonzero(rejected))

fig, panels = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
panels[0, 0].plot(wavelengths, spectra[~rejected].T, color="tab:blue", linewidth=0.4)
panels[0, 0].plot(wavelengths, spectra[rejected].T, color="tab:red", linewidth=0.4)
panels[0, 0].set(xlabel="Wavelength (nm)", ylabel="Absorbance", title="Rejected in red")
ScreeDisplay.from_estimator(RobustFuzzyPCA(6).fit(spectra), ax=panels[0, 1])
panels[0, 1].set_title("Robust scree plot")
for ax, model in zip(panels[1], [StreamingPCA(3), robust]):
    monitor = PCAMonitor(model, scale=False).fit(spectra)
    OutlierMapDisplay.from_estimator(monitor, spectra, ax=ax)
    ax.set_title(type(model).__name__)
plt.show()
