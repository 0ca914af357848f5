"""
A table with gaps, in one pass
==============================

Twelve simulated sensors follow three hidden loads. A fifth of the readings are lost at
random, one sensor has a long outage, and the last four are fitted late.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer

from sklearn_rpca import StreamingPCA
from sklearn_rpca.metrics import subspace_angle

random = np.random.default_rng(0)
loads = lfilter([0.3], [1, -0.95], random.normal(size=(4000, 3)), axis=0)
complete = loads @ random.normal(size=(3, 12)) + random.normal(0, 0.2, (4000, 12))
X = np.where(random.random(complete.shape) < 0.2, np.nan, complete)
X[1000:1300, 2] = X[:3000, 8:] = np.nan

pca = StreamingPCA(3, missing="impute")
for chunk in np.split(X, 40):
    pca.partial_fit(chunk)

print("Degrees from the complete table's axes")
truth = PCA(3).fit(complete).components_
by_mean = PCA(3).fit(SimpleImputer().fit_transform(X))
for name, model in [("one pass", pca), ("the mean in each gap", by_mean)]:
    print(f"  {name:<22}{subspace_angle(model.components_, truth):5.1f}")

# %%
# The other sensors restore the outage.

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
left.imshow(np.isnan(X).T, aspect="auto", cmap="gray_r", interpolation="nearest")
left.set(xlabel="Row", ylabel="Sensor", title="Gaps, in black")
rows = np.arange(1000, 1300)
right.plot(rows, complete[rows, 2], color="0.6", label="true")
right.plot(rows, pca.impute(X)[rows, 2], linewidth=1, label="imputed")
right.set(xlabel="Row", title="Sensor 2 in its outage")
right.legend()
plt.show()
