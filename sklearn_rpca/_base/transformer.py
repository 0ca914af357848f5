"""The interface of the transformers."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from .._data.constraints import HALF_LIFE
from .._data.frames import as_frame, configured_library, input_names
from .._data.validation import Table, check_rows, check_table, is_lazy
from .._data.weights import check_weights
from .._numerics.arrays import Array
from .._numerics.rows import Rows
from .._numerics.weights import Weights, decay_per_row
from .contracts import Projection
from .estimator import State, StreamEstimator
from .locking import in_turn
from .settings import TransformerSettings

Transformer = TypeVar("Transformer", bound="StreamTransformer[Any]")


class StreamTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StreamEstimator[State]
):
    """Validates, and delegates to the model that ``_model`` reads from the state."""

    _settings: TransformerSettings
    _parameter_constraints = {
        "half_life": HALF_LIFE,
        "verbose": ["verbose"],
    }

    def _update(self, rows: Rows, weights: Weights | None) -> None:
        """Learn one chunk."""
        raise NotImplementedError

    def _decay(self) -> float:
        return decay_per_row(self._settings["half_life"])

    def _learnt_directly(self, X: Table) -> bool:
        """Learn X without a draft, if the method has a shorter way for it."""
        return False

    def _model(self) -> Projection:
        """Return the current model."""
        raise NotImplementedError

    def _projection(self) -> Callable[[Array], Array]:
        """Return the function from a block of rows to its scores."""
        return self._model().scores

    def _transformed(self, X: Table) -> Any:
        return self._per_row(X, self._projection())

    def _restoration(self) -> Callable[[Array], Array]:
        """Return the function from a block of scores to rows."""
        raise NotImplementedError

    def _variant(self: Transformer, **changes: Any) -> Transformer:
        """Return an unfitted twin, with those of ``changes`` that it knows."""
        twin, listed = clone(self), self.get_params(deep=False)
        # A subclass's constructor may leave out a parameter that has been set since.
        unlisted = {k: v for k, v in vars(self).items() if k not in listed}
        for name, value in (unlisted | changes).items():
            if name in self._parameter_constraints:
                setattr(twin, name, value)
        return twin

    def _empty_twin(self: Transformer, n_features: int, **changes: Any) -> Transformer:
        """Return a twin that has its settings and its width, but no rows."""
        twin = self._variant(**changes)
        twin._settings = twin._checked_parameters()
        twin.n_features_in_, twin.n_samples_seen_ = n_features, 0
        twin._start()
        return twin

    def _per_row(self, X: Table, function: Callable[[Array], Array]) -> Any:
        return check_rows(self, X).output(function)

    @in_turn
    def fit(
        self: Transformer,
        X: Table,
        y: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> Transformer:
        """Forget everything, and learn from X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first. Memory maps and Dask collections are read in blocks.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals that many repeated rows,
            except that a row ages the others once under ``half_life``.

        Returns
        -------
        self : object
            The fitted estimator. A call that fails leaves it as it was.
        """
        return self._commit(*self._fitted_draft(X, y, sample_weight))

    @in_turn
    def partial_fit(
        self: Transformer,
        X: Table,
        y: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> Transformer:
        """Learn from one more chunk, of any size.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals that many repeated rows,
            except that a row ages the others once under ``half_life``.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        if sample_weight is None and self._learnt_directly(X):
            return self
        draft, rows = self._next_draft(X)
        draft._update(rows, check_weights(sample_weight, rows))
        return self._commit(draft, rows.shape[0])

    def transform(self, X: Table) -> Any:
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
        if (
            type(X) is not np.ndarray
            and is_lazy(X)
            and configured_library(self) != "default"
        ):
            raise ValueError(
                "set_output would compute this whole Dask collection. Use "
                'set_output(transform="default"), or compute it first.'
            )
        return self._transformed(X)

    def inverse_transform(self, X: Table) -> Any:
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

    def _check_scores(self, X: Table) -> Rows:
        scores = check_table(X)
        if scores.n_columns != self.n_components_:
            raise ValueError(
                f"X has {scores.n_columns} columns, but {type(self).__name__} has "
                f"{self.n_components_} components."
            )
        return scores

    def reconstruction_error(self, X: Table) -> Any:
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
