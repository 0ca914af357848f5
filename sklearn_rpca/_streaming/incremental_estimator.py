"""scikit-learn's ``IncrementalPCA`` interface, over ``StreamingPCA``."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._data.constraints import COUNT
from .._data.validation import Table
from .._numerics.arrays import Array
from .._numerics.records import override
from .._numerics.rows import Reading, Report, Rows
from .._numerics.weights import Weights
from .estimator import StreamingPCA

# scikit-learn's batches hold this many rows per feature, unless told otherwise.
_ROWS_PER_FEATURE = 5


class IncrementalPCA(StreamingPCA):
    """Stands in for ``sklearn.decomposition.IncrementalPCA``, with batch PCA's answer.

    It is :class:`StreamingPCA` under scikit-learn's constructor, so the result does not
    depend on the batches. Use that class for forgetting, gaps or a share of variance.

    Read more in :doc:`/migrating`.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of components. None is one per feature, or per row of the first batch
        if those are fewer.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    copy : bool, default=True
        Has no effect: the input is never changed.
    batch_size : int, default=None
        The size of ``fit``'s first batch, for ``n_components=None``. None is five times
        the number of features. Memory is bounded whatever it is.

    Attributes
    ----------
    components_, mean_, explained_variance_, explained_variance_ratio_ : ndarray
        As in ``PCA``, like its other attributes.
    var_ : ndarray of shape (n_features,)
        The variance of each feature.
    batch_size_ : int
        The batch size, after ``fit``.
    n_samples_seen_ : int
        The number of rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    StreamingPCA : The same model, with forgetting, gaps and a share of variance.

    References
    ----------
    ``sklearn.decomposition.IncrementalPCA``. The manual's page on moving from other
    libraries lists the differences.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import IncrementalPCA
    >>> pca = IncrementalPCA(2, batch_size=10).fit(load_iris().data)
    >>> pca.explained_variance_.round(3)
    array([4.228, 0.243])
    """

    _parameter_constraints = {
        "n_components": [COUNT, None],
        "whiten": ["boolean"],
        "copy": ["boolean"],
        "batch_size": [COUNT, None],
    }
    _adjustable = (*StreamingPCA._adjustable, "copy", "batch_size")

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    @override
    def _reading(self) -> Reading:
        return Reading(remedy='To work with gaps, use StreamingPCA(missing="impute").')

    def _begin_with(self, rows: Rows, weights: Weights | None, most: int) -> None:
        if self._settings.n_components is None:
            n_rows = rows.shape[0] if weights is None else np.ceil(weights).sum()
            count = max(int(min(n_rows, most, self.n_features_in_)), 1)
            self._state = replace(self._state, n_components=count)

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        given = self._settings.batch_size
        self.batch_size_ = int(given or _ROWS_PER_FEATURE * self.n_features_in_)
        self._begin_with(rows, weights, self.batch_size_)
        super()._fit_batch(rows, weights, report)

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        if not self.n_samples_seen_:
            self._begin_with(rows, weights, rows.n_columns)
        super()._update(rows, weights)

    def partial_fit(  # type: ignore[override]
        self,
        X: Table,
        y: object = None,
        check_input: bool = True,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> "IncrementalPCA":
        """Learn from one more batch, of any size.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        check_input : bool, default=True
            Has no effect: the check is quick, and always made.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        return super().partial_fit(X, y, sample_weight)

    # It keeps to scikit-learn's interface.
    diagnostics = available_if(lambda _: False)(StreamingPCA.diagnostics)

    @property
    def var_(self) -> Array:
        """The variance of each feature, without a correction for the mean."""
        return self._fitted._state.moments.expected().variances
