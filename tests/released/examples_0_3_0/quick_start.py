"""
Quick start
===========

Stream the digits through ``partial_fit``, then spoil a tenth of them.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, IncrementalPCA

from sklearn_rpca import ModifiedRecursivePCA, RobustFuzzyPCA, StreamingPCA
from sklearn_rpca.metrics import subspace_angle

X = load_digits().data
batch = PCA(5).fit(X).components_

print("Degrees from batch PCA, after chunks of 10 rows")
for model in (IncrementalPCA(5), StreamingPCA(5), ModifiedRecursivePCA(5)):
    for start in range(0, len(X), 10):
        model.partial_fit(X[start : start + 10])
    print(
        f"  {type(model).__name__:<22}{subspace_angle(model.components_, batch):6.2f}"
    )

print("Degrees from batch PCA, after adding 180 images of noise")
dirty = np.vstack([X, np.random.default_rng(0).uniform(0, 32, (180, 64))])
for model in (PCA(5), RobustFuzzyPCA(5)):
    model.fit(dirty)
    print(
        f"  {type(model).__name__:<22}{subspace_angle(model.components_, batch):6.2f}"
    )
