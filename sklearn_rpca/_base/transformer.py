"""The interface of the transformers, and each row's place on the outlier map."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Bunch

from .._data.constraints import FRACTION, check_parameters
from .._data.frames import (
    as_frame,
    configured_library,
    input_names,
    is_lazy,
    report_like,
    row_labels,
)
from .._data.validation import Table, check_rows, check_table
from .._linear.subspace import Projection, Subspace
from .._numerics.arrays import Array, RowMap, reciprocal
from .._numerics.rows import LocalRows
from .._numerics.weights import decay_per_row
from .._statistics.limits import LimitPair
from .._statistics.sampling import WeightedRows
from .estimator import StreamEstimator
from .steady import Steady

_KINDS = np.array(["regular", "good leverage", "orthogonal", "bad leverage", "missing"])
_REASONS = np.array(["", "distance", "group"])
# Under a share of the variance, a learner gets room for this many components.
_LEAST_ROOM = 64


def check_output_is_lazy(estimator: Any, X: Table) -> None:
    """Raise if ``set_output`` would turn a lazy result into a frame."""
    if is_lazy(X) and configured_library(estimator) != "default":
        raise ValueError(
            "set_output would compute this whole Dask collection. Use "
            'set_output(transform="default"), or compute it first.'
        )


class StreamTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StreamEstimator
):
    """Validates, and delegates to the model that ``_model`` reads from the state."""

    n_components: Any
    half_life: float | None
    verbose: int
    # Present once a streamed pipeline has put a learner behind this step.
    _steady_: Steady

    def _decay(self) -> float:
        return decay_per_row(self._settings.half_life)

    def _model(self) -> Projection:
        """Return the current model."""
        raise NotImplementedError

    def _transformed(self, X: Table) -> Any:
        return self._per_row(X, self._model().scores)

    def _restoration(self) -> RowMap:
        """Return the function from a block of scores to rows."""
        raise NotImplementedError

    def _takes_moments(self) -> bool:
        """Tell whether the model follows from a scatter matrix alone."""
        return False

    def _probes(self) -> WeightedRows:
        """Return a few rows on which a later model's scores can be matched to these."""
        model = self._model()
        assert isinstance(model, Subspace)
        return model.probes()

    def _probe_scores(self, block: Array) -> Array:
        return self._transformed(LocalRows(block))

    def _score_deviations(self) -> Array:
        """Return the deviation of each score."""
        deviations = np.sqrt(self.explained_variance_)
        return (
            np.sign(deviations) if getattr(self._settings, "whiten", 0) else deviations
        )

    def _hold_steady(self, is_scaled: bool, is_new: bool) -> None:
        """Keep the present features steady; see ``hold_steady``."""
        if "_steady_" in vars(self):
            return
        deviations = self._score_deviations()
        width = self._most_components() if is_new else len(deviations)
        matrix = np.eye(len(deviations), width)
        spreads = None
        if is_scaled and is_new:
            matrix *= reciprocal(deviations)[:, None]
            spreads = np.ones(width)
        elif is_scaled:
            spreads = np.where(deviations > 0, deviations, 1.0)
        rows, weights = self._probes()
        features = self._probe_scores(rows) @ matrix
        self._steady_ = Steady(
            matrix,
            np.zeros(width),
            rows,
            weights,
            features,
            spreads,
            self.n_samples_seen_,
        )

    def _forgets(self) -> bool:
        return self._decay() < 1

    def _asked_components(self) -> Any:
        return self._settings.n_components

    def _most_components(self) -> int:
        """Return how many features a learner is to expect, though a share may grow."""
        count = self.n_components_
        if isinstance(self._asked_components(), Integral):
            return count
        return min(max(2 * count, _LEAST_ROOM), max(self.n_features_in_, count))

    def _steady(self) -> Steady | None:
        """Return the way from the scores to a learner's features, if there is one."""
        steady = self.__dict__.get("_steady_")
        n_rows = self._fitted.n_samples_seen_
        if steady is not None and (steady.is_stale or not self._serves(steady)):
            self._steady_ = self._renewed(steady, n_rows)
        return self.__dict__.get("_steady_")

    def _serves(self, steady: Steady) -> bool:
        """Tell whether the features need no renewal for the rows that have come."""
        return steady.n_rows == self.n_samples_seen_

    def _renewed(self, steady: Steady, n_rows: int) -> Steady:
        deviations = self._score_deviations()
        return steady.renewed(
            self._probe_scores, deviations, self._probes(), n_rows, self._forgets()
        )

    def _per_row(self, X: Table, function: RowMap) -> Any:
        return check_rows(self, X).output(function)

    def transform(self, X: Table) -> Any:
        """Project rows onto the components, without learning from them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores: float32 for float32 rows, otherwise float64. In front of a
            learner that is :doc:`trained on chunks </chunks>`, they are turned so that
            they stay steady.
        """
        if type(X) is not np.ndarray:
            check_output_is_lazy(self, X)
        scores = self._transformed(X)
        if "_steady_" in self.__dict__ and (steady := self._steady()):
            return steady.features_of(scores)
        return scores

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
        restore = self._restoration()
        scores = check_table(X)
        if scores.n_columns != self._n_features_out:
            raise ValueError(
                f"X has {scores.n_columns} columns, but {type(self).__name__} has "
                f"{self._n_features_out} components."
            )
        back: RowMap = np.asarray
        if steady := self._steady():
            back = steady.scores_of
        rows = scores.output(lambda block: restore(back(block)), self.n_features_in_)
        return as_frame(configured_library(self), rows, input_names(self), X)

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

    def _cutoffs(self, alpha: float) -> LimitPair:
        """Return the T² and the Q that a share ``alpha`` of new, clean rows exceed."""
        raise NotImplementedError

    def _refusals(self) -> RowMap:
        """Return the map to two columns: whether a row is refused, and its group."""
        return lambda block: np.tile([0, -1], (len(block), 1))

    def diagnostics(
        self, X: Table, alpha: float = 0.025, *, as_frame: bool = False
    ) -> Any:
        """Place rows on the outlier map of Hubert, Rousseeuw and Vanden Branden.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, fitted or new.
        alpha : float, default=0.025
            The share of new, clean rows that lie beyond each cut-off.
        as_frame : bool, default=False
            Whether to return a DataFrame, with the index of X.

        Returns
        -------
        diagnostics : Bunch or DataFrame
            ``score_distance`` and ``orthogonal_distance``, the roots of T² and Q, for
            each row; ``score_cutoff`` and ``orthogonal_cutoff``; and each row's
            ``kind``: "regular", "good leverage" (beyond the first cut-off only),
            "orthogonal" (the second only) or "bad leverage" (both), or "missing" if
            it has no observed cell. A row whose
            membership is under 0.1 is never "regular". Its ``reason`` is "group" or
            "distance", and that of a trusted row is "". ``group`` numbers the refused
            groups from 0, and is -1 for any other row.
        """
        given = {"alpha": alpha, "as_frame": as_frame}
        check_parameters(
            {"alpha": [FRACTION], "as_frame": ["boolean"]}, given, "diagnostics"
        )
        model = self._model()
        rows = check_rows(self, X)
        t2_cutoff, q_cutoff = self._cutoffs(alpha)
        refusals = self._refusals()
        t2, q, refusal, groups, empty = rows.collect(
            lambda block: np.column_stack(
                [model.distances(block), refusals(block), np.isnan(block).all(axis=1)]
            )
        ).T
        far = t2 > t2_cutoff
        off = q > q_cutoff
        refused = refusal > 0
        found = Bunch(
            score_distance=np.sqrt(t2),
            orthogonal_distance=np.sqrt(q),
            score_cutoff=float(t2_cutoff**0.5),
            orthogonal_cutoff=float(q_cutoff**0.5),
            # A group can be refused though it lies within both cut-offs.
            kind=_KINDS[np.where(empty, -1, far + 2 * (off | (~far & refused)))],
            reason=_REASONS[refused * (1 + (groups >= 0))],
            group=np.where(refused, groups, -1).astype(int),
        )
        return report_like(X, found, row_labels(X)) if as_frame else found

    @property
    def n_components_(self) -> int:
        """The number of components."""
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
        return len(steady.offset) if (steady := self._steady()) else self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
