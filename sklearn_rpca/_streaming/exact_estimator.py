"""What the estimators share that decompose running moments."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from .._base.linear import LinearTransformer, warn_of_short_em
from .._base.parameters import is_unchanged
from .._base.steady import Steady
from .._data.validation import Table, is_plain_chunk
from .._gaps.moments import (
    AnyMoments,
    has_converged,
    moments_of_table,
    updated_with_gaps,
)
from .._linear.moments import Moments
from .._linear.scatter import Scatter, Sketch
from .._linear.subspace import Subspace
from .._linear.tables import updated_directly
from .._numerics.arrays import Array
from .._numerics.records import LastResult, override
from .._numerics.rows import Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Weights
from .._statistics.limits import gaussian_limit

if TYPE_CHECKING:
    from typing_extensions import Self

# A learner's features lag by at most this share of the rows, and by no more rows than a
# decomposition is worth: the square of the columns over the second number, or the
# third.
_LAG = 0.05
_COLUMNS_PER_ROW = 16
_LEAST_WORTH = 8


class MomentState(Protocol):
    """A state whose model follows from its moments."""

    @property
    def moments(self) -> AnyMoments:
        """The moments of the rows so far."""

    @property
    def last(self) -> LastResult[Any]:
        """What was last read from them."""

    def with_moments(self, moments: AnyMoments) -> Self:
        """Return the same model over newer moments."""

    def subspace(self) -> Subspace:
        """Return the model of the rows so far."""


class ExactTransformer(LinearTransformer):
    """A transformer whose state is a ``MomentState``."""

    _state: MomentState

    @override
    def _makes_passes(self) -> bool:
        return self._reading().gaps

    @override
    def _n_steps(self, rows: Rows) -> int | None:
        return None if self._makes_passes() else rows.n_blocks

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        nothing = self._state.moments.expected()
        rows = rows.watched(report)
        self._hold(moments_of_table(nothing, rows, weights, self._decay()))
        self._model()

    @override
    def _learnt_directly(self, X: Table) -> bool:
        known = self.__dict__
        if type(X) is not np.ndarray or known.get("_single_") is not False:
            return False
        state = self._state
        settings = self._settings
        if (
            settings.half_life
            or settings.verbose
            or not is_unchanged(self, vars(settings))
        ):
            return False
        if type(earlier := state.moments) is not Moments or not is_plain_chunk(
            known, X
        ):
            return False
        if (moments := updated_directly(earlier, X)) is None:
            return False
        self._state = state.with_moments(moments)
        self.n_samples_seen_ += len(X)
        return True

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._hold(updated_with_gaps(self._state.moments, rows, weights, self._decay()))

    @override
    def _model(self) -> Subspace:
        state = self._fitted._state
        if state.last.stale and not has_converged(state.moments):
            warn_of_short_em()
        return state.subspace()

    def _hold(self, moments: AnyMoments) -> None:
        """Put newer moments into the state."""
        self._state = self._state.with_moments(moments)

    @override
    def _move(self, change: UnitChange) -> None:
        self._hold(self._state.moments.moved(change))

    @override
    def _serves(self, steady: Steady) -> bool:
        if steady.subspace is None:
            return False
        weight = min(steady.n_rows, self._settings.half_life or np.inf)
        worth = max((self.n_features_in_ / _COLUMNS_PER_ROW) ** 2, _LEAST_WORTH)
        return self.n_samples_seen_ - steady.n_rows < max(min(_LAG * weight, worth), 1)

    @override
    def _renewed(self, steady: Steady, n_rows: int) -> Steady:
        return replace(super()._renewed(steady, n_rows), subspace=self._model())

    @override
    def _takes_moments(self) -> bool:
        return not isinstance(self._state.moments.expected().scatter, Sketch)

    def _of_moments(self, moments: Moments, n_rows: int, single: Array | bool) -> Self:
        """Return a copy that has learnt only the rows with these moments."""
        twin = self._copy()
        twin._single_ = single
        twin._hold(moments)
        twin.n_samples_seen_ = n_rows
        return twin

    def _scatter(self) -> Scatter:
        """Return the scatter in the units of the components."""
        scale = self._model().scale
        scatter = self._state.moments.expected().scatter
        return scatter if scale is None else scatter.rescaled(scale)

    @override
    def _q_cutoff(self, alpha: float) -> float:
        return gaussian_limit(self._model(), self._scatter(), alpha)

    @override
    def _column_squares(self) -> Array:
        return self._scatter().diagonal
