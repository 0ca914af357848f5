"""A linear model in scikit-learn's own classes."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .._linear.subspace import Subspace
from .._numerics.arrays import reciprocal

# A mean of this many deviations costs a score four of its digits.
_MOST_CANCELLED = 1e4


def exported(estimator: Any, model: Subspace, whiten: bool) -> Pipeline:
    """Return a fitted scaler and PCA that project complete rows as ``model`` does."""
    size, n_rows = len(model.mean), int(estimator.n_samples_seen_)
    scale = np.ones(size) if model.scale is None else model.scale.copy()
    varying = model.values > 0
    offset = model.mean / scale
    # PCA centres after its product, which suits sparse rows but cancels digits.
    cancelled = (
        np.abs(model.axes) @ np.abs(offset) * reciprocal(np.sqrt(model.variances))
    )
    far = bool(cancelled.max() > _MOST_CANCELLED)
    scaler = StandardScaler(with_mean=far, with_std=model.scale is not None)
    vars(scaler).update(
        mean_=model.mean.copy(),
        scale_=scale if scaler.with_std else None,
        var_=scale**2 if scaler.with_std else None,
        n_samples_seen_=n_rows,
        n_features_in_=size,
    )
    if hasattr(estimator, "feature_names_in_"):
        vars(scaler)["feature_names_in_"] = estimator.feature_names_in_.copy()
    pca = PCA(len(model.axes), whiten=whiten)
    vars(pca).update(
        # Whitened, an axis without variance scores zero, and must not be divided by it.
        components_=model.axes * (varying | (not whiten))[:, None],
        explained_variance_=model.variances + (~varying & whiten),
        explained_variance_ratio_=model.shares,
        singular_values_=np.sqrt(model.values),
        noise_variance_=float(model.noise_variance),
        mean_=offset * (not far),
        n_components_=len(model.axes),
        n_samples_=n_rows,
        n_features_in_=size,
    )
    return Pipeline([("scale", scaler), ("pca", pca)])
