"""
Components that can be named
============================

Each principal component of the wine table mixes most of its columns. After a varimax
rotation the same three dimensions each have a few large loadings.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from sklearn_rpca import RotatedPCA, StreamingPCA
from sklearn_rpca.inspection import loadings_table

X = load_wine(as_frame=True).data
rotated = RotatedPCA(StreamingPCA(3, standardize=True)).fit(X)

figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 4.5), layout="constrained")
for ax, model, title in zip(axes, [rotated.estimator_, rotated], ["PCA", "Varimax"]):
    image = ax.imshow(
        model.correlation_loadings_.T, "RdBu_r", vmin=-1, vmax=1, aspect="auto"
    )
    ax.set(title=title, xlabel="Component", xticks=range(3), xticklabels=[1, 2, 3])
axes[0].set_yticks(range(X.shape[1]), X.columns)
figure.colorbar(image, label="Correlation with the score")
print(
    loadings_table(
        RotatedPCA(StreamingPCA(3, standardize=True), rotation="promax").fit(
            load_wine(as_frame=True).data
        )
    ).round(2)
)
plt.show()
