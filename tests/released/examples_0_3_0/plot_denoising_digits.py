"""
Denoising digits
================

The training set holds 10% of junk images. Noisy test images are projected, then mapped
back with ``inverse_transform``. Denoising wants a wider kernel than the default, which
is meant for finding outliers.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, KernelPCA

from sklearn_rpca import RobustKernelFuzzyPCA

random = np.random.default_rng(0)
digits = load_digits().data / 16
train = np.vstack([digits[:1200], random.uniform(-1, 2, (130, 64))])
clean = digits[1200:]
images = {"Clean": clean, "Noisy": clean + random.normal(0, 0.25, clean.shape)}
models = {
    "PCA": PCA(30),
    "KernelPCA": KernelPCA(
        30, kernel="rbf", gamma=0.05, alpha=0.05, fit_inverse_transform=True
    ),
    "RKF-PCA2": RobustKernelFuzzyPCA(30, gamma=0.05),
}
for name, model in models.items():
    images[name] = model.fit(train).inverse_transform(model.transform(images["Noisy"]))

fig, panels = plt.subplots(5, figsize=(7, 5), layout="constrained")
for ax, (name, rows) in zip(panels, images.items()):
    ax.imshow(np.hstack(rows[:12].reshape(12, 8, 8)), cmap="gray_r", vmin=0, vmax=1)
    ax.set_title(
        f"{name}: mean squared error {((rows - clean) ** 2).mean():.3f}", size="medium"
    )
    ax.set_axis_off()
plt.show()
