"""What the robust estimators share: the calls of their stream, and its attributes."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.linear import warn_of_short_em
from .._base.transformer import StreamTransformer
from .._data.validation import Table
from .._numerics.arrays import Array, RowMap, ones
from .._numerics.records import LastResult, override
from .._numerics.rows import Report, Rows
from .._numerics.weights import Weights, ageing
from .._statistics.limits import REFUSED
from ..exceptions import warn
from .descent import FuzzyModel, FuzzyRule
from .refusals import warn_of_refusals


class FuzzyState(Protocol):
    """A stream that runs a descent when its model is read."""

    last: LastResult[Any]
    objectives: Array
    converged: bool

    def fitted(
        self, rows: Rows, weights: Weights, decay: float, report: Report
    ) -> tuple[FuzzyState, Array]:
        """Return the stream that continues a fit of a table, and its memberships."""

    def updated(self, rows: Rows, weights: Weights | None, decay: float) -> FuzzyState:
        """Return the stream after a table of further rows."""

    def without_rows(self) -> FuzzyState:
        """Return what a file must hold of a whole table's fit."""

    def model(self) -> Any:
        """Return the model of the rows so far, which is a ``FuzzyModel``."""


class FuzzyTransformer(StreamTransformer):
    """A transformer whose state is a ``FuzzyState``."""

    _state: FuzzyState
    fuzziness: float
    tol: float
    max_iter: int

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        weights = ones(rows.shape[0]) if weights is None else weights
        self._state, self.memberships_ = self._state.fitted(
            rows, weights, self._decay(), report
        )
        if getattr(self._settings, "screen", True):
            self._warn_of_columns()
            warn_of_refusals(self, weights * ageing(len(weights), self._decay()))
        self._warn_if_unsettled()

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._state = self._state.updated(rows, weights, self._decay())

    @override
    def _saved_state(self) -> Any:
        # A monitor goes on teaching its model, and has taken these memberships away.
        only_fitted = len(getattr(self, "memberships_", ())) == self.n_samples_seen_
        return self._state.without_rows() if only_fitted else self._state

    def _warn_of_columns(self) -> None:
        """Say what there is to say about a batch fit."""

    @override
    def _model(self) -> Any:
        return self._robust_model().subspace

    def _rule(self, error_scale: float | str = "auto", power: int = 1) -> FuzzyRule:
        settings = self._settings
        return FuzzyRule(
            None if error_scale == "auto" else float(error_scale),
            float(settings.fuzziness),
            int(power),
            float(settings.tol),
            int(settings.max_iter),
        )

    def _robust_model(self) -> FuzzyModel:
        stale = self._fitted._state.last.stale
        model = self._state.model()
        if stale:
            self._warn_if_unsettled()
        return model

    @override
    def _refusals(self) -> RowMap:
        model = self._robust_model()
        return lambda block: np.column_stack(
            [model.memberships(block) < REFUSED, model.groups(block)]
        )

    @override
    def _n_steps(self, rows: Rows) -> int:
        return self._settings.max_iter

    def _warn_if_unsettled(self) -> None:
        if getattr(self._state, "filled", None) is False:
            warn_of_short_em()
        if not self._state.converged:
            warn(
                f"The memberships had not settled to tol={self._settings.tol} after "
                f"max_iter={self._settings.max_iter} iterations. Raise max_iter, tol "
                "or fuzziness.",
                ConvergenceWarning,
            )

    def membership(self, X: Table) -> Any:
        """Return how far each row is trusted, from 0 (an outlier) to 1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        memberships : ndarray of shape (n_samples,)
            The screen's prior times the fuzzy membership.
        """
        return self._per_row(X, self._robust_model().memberships)

    @property
    def error_scale_(self) -> float:
        """The error at which a membership is 1/e, if ``fuzziness`` is 1."""
        return self._robust_model().membership_function.scale / self._settings.fuzziness

    @property
    def objective_history_(self) -> Array:
        """The objective after each iteration of the latest descent."""
        self._robust_model()
        return self._state.objectives.copy()

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the latest descent."""
        return len(self.objective_history_)
