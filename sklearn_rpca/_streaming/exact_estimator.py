"""What the estimators share that decompose running moments."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from .._base.estimator import reading_for
from .._base.linear import LinearTransformer, warn_of_short_em
from .._base.settings import ExactSettings
from .._gaps.em import moments_of_table
from .._gaps.moments import AnyMoments, followed_with_gaps, has_converged
from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.records import LastResult
from .._numerics.rows import Reading, Report, Rows
from .._numerics.weights import Weights

State = TypeVar("State", bound="MomentState")


class MomentState(Protocol):
    """A state whose model follows from its moments."""

    @property
    def moments(self) -> AnyMoments:
        """The moments of the rows so far."""

    @property
    def last(self) -> LastResult[Any]:
        """What was last read from them."""

    def holding(self: State, moments: AnyMoments) -> State:
        """Return the same model over newer moments."""

    def subspace(self) -> Subspace:
        """Return the model of the rows so far."""


class ExactTransformer(LinearTransformer[State]):
    """A transformer whose state is a ``MomentState``."""

    _settings: ExactSettings

    def _reading(self) -> Reading:
        return reading_for(self._settings["missing"])

    def _makes_passes(self) -> bool:
        return self._reading().gaps

    def _n_steps(self, rows: Rows) -> int | None:
        return None if self._makes_passes() else rows.n_blocks

    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        nothing = self._state.moments.expected()
        moments = moments_of_table(
            nothing, rows.watched(report), weights, self._decay()
        )
        self._state = self._state.holding(moments)
        self._model()

    def _update(self, rows: Rows, weights: Weights | None) -> None:
        moments = followed_with_gaps(self._state.moments, rows, weights, self._decay())
        self._state = self._state.holding(moments)

    def _model(self) -> Subspace:
        state = self._fitted_state()
        if state.last.stale and not has_converged(state.moments):
            warn_of_short_em()
        return state.subspace()

    def _standardised(self, limit: Callable[[Array], Array]) -> Array:
        """Divide the rows seen by ``limit(deviations)``, and return that."""
        moments = self._state.moments.expected()
        factors = limit(np.sqrt(moments.scatter.diagonal / moments.divisor))
        self._state = self._state.holding(self._state.moments.rescaled(factors))
        return factors
