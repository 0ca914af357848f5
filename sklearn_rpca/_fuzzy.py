"""The parameters, attributes and warnings that the two robust estimators share."""

import warnings
from numbers import Integral
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from ._core.arrays import Array
from ._core.fuzzy import FuzzyRule
from ._core.rows import Rows
from ._transformer import StreamTransformer
from ._validation import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions

FUZZY_CONSTRAINTS: dict[str, list[Any]] = {
    "error_scale": [POSITIVE, StrOptions({"auto"})],
    "fuzziness": [POSITIVE],
    "screen": ["boolean"],
    "membership_power": [Interval(Integral, 1, 2, closed="both")],
    "tol": [NON_NEGATIVE],
    "max_iter": [COUNT],
}


class FuzzyTransformer(StreamTransformer):
    """A transformer whose state gives a model with memberships and a softness."""

    def _rule(self) -> FuzzyRule:
        settings = self._settings
        scale = settings["error_scale"]
        return FuzzyRule(
            None if scale == "auto" else float(scale),
            float(settings["fuzziness"]),
            int(settings["membership_power"]),
            float(settings["tol"]),
            int(settings["max_iter"]),
        )

    def _robust_model(self) -> Any:
        return self._fitted_state().model()

    def _n_steps(self, rows: Rows) -> int:
        return self._settings["max_iter"]

    def _warn_of_short_descent(self) -> None:
        warnings.warn(
            f"The memberships had not settled to tol={self._settings['tol']} after "
            f"max_iter={self._settings['max_iter']} iterations. Raise max_iter, tol or "
            "fuzziness.",
            ConvergenceWarning,
            stacklevel=2,
        )

    def membership(self, X: Any) -> Any:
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
        return self._robust_model().softness.scale / self._settings["fuzziness"]

    @property
    def objective_history_(self) -> Array:
        """The objective after each iteration of the latest descent."""
        self._robust_model()
        return self._state.objectives

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the latest descent."""
        return len(self.objective_history_)
