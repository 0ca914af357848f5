"""The interface of the five transformers."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ._base import Report, StreamEstimator
from ._core.arrays import Array
from ._core.rows import Rows
from ._frames import as_frame, configured_library, input_names
from ._validation import HALF_LIFE, check_rows, check_table, check_weights

Transformer = TypeVar("Transformer", bound="StreamTransformer")


class StreamTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StreamEstimator
):
    """Validates, and delegates to the model that ``_model`` reads from the state."""

    _parameter_constraints: dict[str, list[Any]] = {
        "half_life": HALF_LIFE,
        "verbose": ["verbose"],
    }

    def _update(self, rows: Rows, weights: Array | None) -> None:
        """Learn one chunk."""
        raise NotImplementedError

    def _n_steps(self, rows: Rows) -> int | None:
        return rows.n_blocks

    def _fit_batch(self, rows: Rows, weights: Array | None, report: Report) -> None:
        self._update(rows.watched(report), weights)
        self._model()

    def _model(self) -> Any:
        """Return the current model, which has ``values``, ``scores`` and ``errors``."""
        raise NotImplementedError

    def _projection(self) -> Callable[[Array], Array]:
        """Return the function from a block of rows to its scores."""
        return partial(self._model().scores, whiten=self._settings["whiten"])

    def _restoration(self) -> Callable[[Array], Array]:
        """Return the function from a block of scores to rows."""
        return partial(self._model().restore, whiten=self._settings["whiten"])

    def _per_row(self, X: Any, function: Callable[[Array], Array]) -> Any:
        return check_rows(self, X).output(function)

    def fit(
        self: Transformer, X: Any, y: Any = None, sample_weight: Any = None
    ) -> Transformer:
        """Forget everything, and learn from X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first. Memory maps and Dask collections are read in blocks.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals that many repeated rows.

        Returns
        -------
        self : object
            The fitted estimator. A call that fails leaves it as it was.
        """
        return self._adopt(*self._fitted_draft(X, sample_weight))

    def partial_fit(
        self: Transformer, X: Any, y: Any = None, sample_weight: Any = None
    ) -> Transformer:
        """Learn from one more chunk, of any size.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals that many repeated rows.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        draft, rows = self._next_draft(X)
        draft._update(rows, check_weights(sample_weight, rows))
        return self._adopt(draft, rows.shape[0])

    def transform(self, X: Any) -> Any:
        """Project rows onto the components, without learning from them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores: float32 for float32 rows, otherwise float64.
        """
        return self._per_row(X, self._projection())

    def inverse_transform(self, X: Any) -> Any:
        """Map scores back to rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Scores, as :meth:`transform` returns them.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            The reconstruction, in the container chosen with ``set_output``.
        """
        restore, scores = self._restoration(), self._check_scores(X)
        rows = scores.output(restore, self.n_features_in_)
        return as_frame(configured_library(self), rows, input_names(self), X)

    def _check_scores(self, X: Any) -> Rows:
        scores = check_table(X)
        if scores.n_columns != self.n_components_:
            raise ValueError(
                f"X has {scores.n_columns} columns, but {type(self).__name__} has "
                f"{self.n_components_} components."
            )
        return scores

    def reconstruction_error(self, X: Any) -> Any:
        """Return each row's squared distance from the fitted subspace.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        errors : ndarray of shape (n_samples,)
            Squared distances, in the units of X; for a kernel, in its feature space.
        """
        return self._per_row(X, self._model().errors)

    @property
    def n_components_(self) -> int:
        """The number of columns that :meth:`transform` returns."""
        return len(self._model().values)

    @property
    def explained_variance_(self) -> Array:
        """The variance along each component; 0 for a direction not yet seen."""
        return self._model().variances

    @property
    def explained_variance_ratio_(self) -> Array:
        """The share of the total variance along each component."""
        return self._model().shares

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
