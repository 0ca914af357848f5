"""PCA with a varimax or promax rotation."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.export import with_matrix, with_steady
from .._base.inner import Inner, check_interface, setting
from .._data.constraints import TRANSFORMER, StrOptions
from .._numerics.arrays import Array, reciprocal
from .._numerics.eigen import thin_svd
from .._numerics.records import LastResult, override, record
from .._numerics.rows import Report, Rows
from .._numerics.weights import Weights
from ..exceptions import warn
from .estimator import Wrapper, has_unit_scores, offered
from .varimax import arranged, promax, varimax

# A rotation, and the loadings that it gives.
Rotation = tuple[Array, Array]


@record
class Rotated:
    """The inner estimator, and the last rotation with the loadings that it gave."""

    inner: Inner
    last: LastResult[Rotation] = field(default_factory=LastResult)


class RotatedPCA(Wrapper):
    """PCA whose components are rotated, so that each has few large loadings.

    It rotates the axes times their deviations, as R's ``stats::varimax`` does. The
    scores have unit variance. See :doc:`/wrappers`.

    Parameters
    ----------
    estimator : linear transformer, default=None
        The model to rotate, one of ours or such as ``PCA``; it is cloned. None is
        ``StreamingPCA()``, with every component.
    normalize : bool, default=True
        Whether each column counts equally in the rotation (Kaiser's normalisation).
    rotation : {"varimax", "promax"}, default="varimax"
        "promax" goes on from varimax as R's ``stats::promax`` does, and lets the scores
        correlate.

    Attributes
    ----------
    estimator_ : transformer
        The fitted inner estimator.
    loadings_ : ndarray of shape (n_components, n_features)
        The rotated loadings: what each score adds to each column, after any scaling.
        ``fit`` orders them by size, and a stream keeps order and signs.
    correlation_loadings_ : ndarray of shape (n_components, n_features)
        Each column's correlation with each score.
    components_ : ndarray of shape (n_components, n_features)
        The weights that turn a centred, scaled row into its scores.
    rotation_ : ndarray of shape (n_components, n_components)
        The matrix that, from the left, turns the unrotated loadings.
    factor_correlations_ : ndarray of shape (n_components, n_components)
        The correlations among the scores; the identity for varimax.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance that each rotated component accounts for, and its share. For
        promax it is that of the nearest uncorrelated scores.
    mean_, scale_, n_components_
        Those of ``estimator_``.
    n_samples_seen_ : int
        The number of rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    sklearn_rpca.inspection.loadings_table : The loadings as a frame.
    sklearn.decomposition.FactorAnalysis : Rotates a model with noise for each column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import RotatedPCA, StreamingPCA
    >>> rotated = RotatedPCA(StreamingPCA(2, standardize=True)).fit(load_iris().data)
    >>> rotated.correlation_loadings_.round(1)
    array([[ 1. , -0.1,  0.9,  0.9],
           [ 0. ,  1. , -0.3, -0.3]])
    """

    _state: Rotated
    _parameter_constraints = {
        "estimator": TRANSFORMER,
        "normalize": ["boolean"],
        "rotation": [StrOptions({"varimax", "promax"})],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        normalize: bool = True,
        rotation: str = "varimax",
    ) -> None:
        self.estimator = estimator
        self.normalize = normalize
        self.rotation = rotation

    @override
    def _start(self) -> None:
        if setting(self._template(), "kernel"):
            raise ValueError("A kernel model has no loadings, so it cannot be rotated.")
        self._state = Rotated(self._new_inner())

    @override
    def _hold(self, inner: Inner) -> None:
        self._state = Rotated(inner, self._state.last.outdated())

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        super()._fit_batch(rows, weights, report)
        self._rotation_and_loadings()

    def _rotated(self, earlier: Rotation | None) -> Rotation:
        deviations = np.sqrt(check_interface(self.estimator_).explained_variance_)
        loadings = self.estimator_.components_ * deviations[:, None]
        rotation = np.eye(len(loadings))
        rank = int(np.count_nonzero(deviations))
        if rank:
            some, converged = varimax(loadings[:rank], bool(self._settings.normalize))
            if self._settings.rotation == "promax":
                some = promax(some @ loadings[:rank]) @ some
            reference = None if earlier is None else earlier[1][earlier[1].any(axis=1)]
            rotation[:rank, :rank] = arranged(some, loadings[:rank], reference)
            if not converged:
                warn(
                    "Varimax has not converged, because several rotations are about as "
                    "simple. Use fewer components.",
                    ConvergenceWarning,
                )
        return rotation, rotation @ loadings

    def _rotation_and_loadings(self) -> Rotation:
        return self._fitted._state.last.read(self._rotated)

    @override
    def _maps(self) -> tuple[Array, Array]:
        inner = self.estimator_
        deviations = np.sqrt(inner.explained_variance_)
        spreads = np.sign(deviations) if has_unit_scores(inner) else deviations
        return (self._mixing() * reciprocal(spreads)).T, self.rotation_ * spreads

    def _mixing(self) -> Array:
        """Return the matrix that turns unit scores; for varimax, the rotation."""
        rotation = self.rotation_
        return (
            rotation
            if self._settings.rotation == "varimax"
            else np.linalg.inv(rotation).T
        )

    def _parts(self) -> Array:
        """Return each rotated score's part in the variance of each unrotated one.

        Correlated scores share it as the nearest uncorrelated ones do (Johnson 2000).
        """
        left, _, right = thin_svd(self._mixing())
        return (left @ right) ** 2

    @property
    def factor_correlations_(self) -> Array:
        """The correlations among the rotated scores."""
        return self._mixing() @ self._mixing().T

    @offered("to_sklearn")
    def to_sklearn(self) -> Any:
        """Return a fitted Pipeline of scikit-learn's own classes with this transform.

        Returns
        -------
        pipeline : Pipeline
            That of the inner estimator, whitened, and a last ``PCA`` that rotates.
        """
        pipeline = self.estimator_.to_sklearn()
        pca = pipeline[-1].set_params(whiten=True)
        varying = self.estimator_.explained_variance_ > 0
        pca.components_ = pca.components_ * varying[:, None]
        pca.explained_variance_[~varying] = 1
        pipeline = with_matrix(pipeline, "rotate", self._mixing().T)
        return with_steady(pipeline, self._steady())

    @property
    def estimator_(self) -> Inner:
        """The fitted inner estimator."""
        return self._fitted._state.inner

    @property
    def rotation_(self) -> Array:
        """The matrix that turns the unrotated loadings."""
        return self._rotation_and_loadings()[0].copy()

    @property
    def loadings_(self) -> Array:
        """The rotated loadings, as rows."""
        return self._rotation_and_loadings()[1].copy()

    @property
    def correlation_loadings_(self) -> Array:
        """Each column's correlation with each rotated score."""
        return self._mixing() @ self.estimator_.correlation_loadings_

    @property
    def components_(self) -> Array:
        """The weights that turn a centred, scaled row into its scores."""
        units = reciprocal(np.sqrt(self.estimator_.explained_variance_))
        return self._mixing() * units @ self.estimator_.components_

    @property
    def explained_variance_(self) -> Array:
        """The variance that each rotated component accounts for."""
        return self._parts() @ self.estimator_.explained_variance_

    @property
    def explained_variance_ratio_(self) -> Array:
        """The share of the total variance that each accounts for."""
        return self._parts() @ self.estimator_.explained_variance_ratio_
