"""Fitted steps of scikit-learn's own classes."""

from importlib import import_module
from itertools import pairwise

import numpy as np
from sklearn.compose import ColumnTransformer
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


def with_names(pipeline: Pipeline, names: Array, library: str) -> Pipeline:
    """Return a pipeline whose output is a frame of a library, with these columns."""
    for (_, earlier), (_, later) in pairwise(pipeline.steps):
        later.feature_names_in_ = earlier.get_feature_names_out()
    given = pipeline[-1].get_feature_names_out()
    label = ColumnTransformer(
        [(name, "passthrough", [at]) for at, name in enumerate(names)],
        verbose_feature_names_out="{transformer_name}",
    )
    label.fit(import_module(library).DataFrame({name: [0.0] for name in given}))
    return Pipeline([*pipeline.steps, ("label", label)]).set_output(transform=library)
