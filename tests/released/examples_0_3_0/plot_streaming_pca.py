"""
The batch answer, chunk by chunk
================================

scikit-learn's ``IncrementalPCA`` keeps only the wanted components between chunks, so it
ends some degrees from PCA of the same rows. ``StreamingPCA`` does not.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, IncrementalPCA

from sklearn_rpca import StreamingPCA
from sklearn_rpca.metrics import subspace_angle

X = load_digits().data
stops = range(50, len(X), 50)
batch = [PCA(5).fit(X[:stop]).components_ for stop in stops]

_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
for model in (IncrementalPCA(5), StreamingPCA(5)):
    found = (model.partial_fit(X[stop - 50 : stop]).components_ for stop in stops)
    ax.plot(stops, list(map(subspace_angle, found, batch)), label=type(model).__name__)
ax.set(xlabel="Rows seen", ylabel="Degrees from batch PCA")
ax.legend()
plt.show()
