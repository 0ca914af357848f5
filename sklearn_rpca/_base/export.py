"""Fitted steps of scikit-learn's own classes."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .._numerics.arrays import Array
from .steady import Steady


def with_matrix(pipeline: Pipeline, name: str, matrix: Array) -> Pipeline:
    """Return a pipeline with a last ``PCA`` that multiplies by a matrix."""
    size, count = matrix.shape
    step = PCA(count)
    vars(step).update(
        components_=matrix.T.copy(),
        explained_variance_=np.ones(count),
        mean_=np.zeros(size),
        n_components_=count,
        n_features_in_=size,
    )
    return Pipeline([*pipeline.steps, (name, step)])


def with_steady(pipeline: Pipeline, steady: Steady | None) -> Pipeline:
    """Return a pipeline that goes on to the features which a learner knows, if any."""
    if steady is None:
        return pipeline
    shift = StandardScaler(with_std=False)
    vars(shift).update(
        mean_=-steady.offset,
        scale_=None,
        var_=None,
        n_samples_seen_=steady.n_rows,
        n_features_in_=len(steady.offset),
    )
    return Pipeline(
        [*with_matrix(pipeline, "turn", steady.matrix).steps, ("shift", shift)]
    )
