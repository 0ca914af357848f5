"""A linear model in scikit-learn's own classes."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .._linear.subspace import Subspace


def exported(estimator: Any, model: Subspace, whiten: bool) -> Pipeline:
    """Return a fitted scaler and PCA that project complete rows as ``model`` does."""
    size, n_rows = len(model.mean), int(estimator.n_samples_seen_)
    scale = np.ones(size) if model.scale is None else model.scale.copy()
    # The scaler centres, because PCA does so after its product and would lose digits.
    scaler = StandardScaler(with_std=model.scale is not None)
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
        # Whitened, an axis without variance scores zero.
        components_=model.axes * ((model.values > 0) | (not whiten))[:, None],
        explained_variance_=model.variances,
        explained_variance_ratio_=model.shares,
        singular_values_=np.sqrt(model.values),
        noise_variance_=float(model.noise_variance),
        mean_=np.zeros(size),
        n_components_=len(model.axes),
        n_samples_=n_rows,
        n_features_in_=size,
    )
    return Pipeline([("scale", scaler), ("pca", pca)])
