"""The parameters, attributes and warnings that the robust estimators share."""

from numbers import Integral
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.estimator import State
from .._base.settings import FuzzySettings
from .._base.transformer import REFUSED, Refusals, StreamTransformer
from .._data.constraints import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions
from .._data.validation import Table
from .._numerics.arrays import Array
from .._numerics.records import LastResult
from .._numerics.rows import Rows
from ..exceptions import warn
from .descent import FuzzyRule, Judge

FUZZY_CONSTRAINTS: dict[str, list[Any]] = {
    "error_scale": [POSITIVE, StrOptions({"auto"})],
    "fuzziness": [POSITIVE],
    "screen": ["boolean"],
    "membership_power": [Interval(Integral, 1, 2, closed="both")],
    "tol": [NON_NEGATIVE],
    "max_iter": [COUNT],
}


Model = TypeVar("Model", bound=Judge)


class FuzzyState(Protocol[Model]):
    """A stream that runs a descent when its model is read."""

    last: LastResult[Model]
    objectives: Array
    converged: bool

    def model(self) -> Model:
        """Return the model of the rows so far."""


class FuzzyTransformer(StreamTransformer[State], Generic[Model, State]):
    """A transformer whose state is a ``FuzzyState``."""

    _settings: FuzzySettings

    def _stream(self) -> FuzzyState[Model]:
        raise NotImplementedError

    def _rule(self, error_scale: float | str = "auto", power: int = 1) -> FuzzyRule:
        settings = self._settings
        return FuzzyRule(
            None if error_scale == "auto" else float(error_scale),
            float(settings["fuzziness"]),
            int(power),
            float(settings["tol"]),
            int(settings["max_iter"]),
        )

    def _robust_model(self) -> Model:
        state = self._stream()
        refitted = state.last.stale
        model = state.model()
        if refitted and not state.converged:
            self._warn_of_short_descent()
        return model

    def _refusals(self) -> Refusals:
        model = self._robust_model()
        return lambda block: np.column_stack(
            [model.memberships(block) < REFUSED, model.groups(block)]
        )

    def _n_steps(self, rows: Rows) -> int:
        return self._settings["max_iter"]

    def _warn_of_short_descent(self) -> None:
        warn(
            f"The memberships had not settled to tol={self._settings['tol']} after "
            f"max_iter={self._settings['max_iter']} iterations. Raise max_iter, tol or "
            "fuzziness.",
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
        return (
            self._robust_model().membership_function.scale / self._settings["fuzziness"]
        )

    @property
    def objective_history_(self) -> Array:
        """The objective after each iteration of the latest descent."""
        self._robust_model()
        return self._stream().objectives.copy()

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the latest descent."""
        return len(self.objective_history_)
