"""What the robust estimators share: parameters, attributes and warnings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.linear import warn_of_short_em
from .._base.transformer import StreamTransformer
from .._data.frames import input_names, listed
from .._data.validation import Table
from .._numerics.arrays import Array, RowMap, ones, reciprocal
from .._numerics.records import LastResult, override
from .._numerics.rows import LocalRows, Report, Rows
from .._numerics.weights import Weights, ageing, effective_count
from .._statistics.limits import REFUSED
from .._statistics.quantiles import column_quantiles
from ..exceptions import warn
from .descent import FuzzyRule, Judge

# Among fewer rows than this, a few refusals are already a large share.
LEAST_ROWS = 30
# A robust fit is there to refuse about this share, and a group of up to the second.
_USUAL = 0.12
_LARGE_GROUP = 0.1
# From this share on, a cause that is shown is worth a warning by itself.
_SOME = 0.05
# The cap is reached when the screen could have refused no more than this share besides.
_SPARE = 0.01
# The octile skewness of a skewed column: 0.43 if exponential, 0.52 if log-normal. That
# of n normal values has a standard error of about one over the root of n.
_SKEWED = 0.2


def is_many(share: float, n_rows: float, usual: float = _USUAL) -> bool:
    """Tell whether a refused share is worth a warning: beyond the usual and chance."""
    return n_rows >= LEAST_ROWS and share > usual + 0.5 / n_rows**0.5


def _causes(
    model: Judge, rows: Array, weights: Array, names: Sequence[object]
) -> Iterator[str]:
    """Yield what a sample of the rows shows to be a cause of the refusals."""
    table = LocalRows(rows)
    shares = weights / weights.sum()
    refused = table.collect(model.memberships) < REFUSED
    numbers = np.where(refused, table.collect(model.groups), -1)
    for number, share in enumerate(np.bincount(numbers + 1, shares)[1:]):
        if share > _LARGE_GROUP + 1e-9:
            yield (
                f"It refused group {number}, which holds {share:.0%} of them. See the "
                f"rows with diagnostics(X).group == {number}, which a wrapper has on its "
                "estimator_. If they are a real class, fit them separately, or raise "
                f"support_fraction above {1 - share:.2f}."
            )
    low, middle, high = column_quantiles(rows, weights, np.array([1, 4, 7]) / 8).T
    skewness = (high + low - 2 * middle) * reciprocal(high - low)
    skewed = np.abs(skewness) > _SKEWED + 2 / np.sqrt(effective_count(weights))
    # Skew is the cause if most of the refused rows are trusted without those tails.
    lows = np.where(skewed & (skewness < 0), low, -np.inf)
    highs = np.where(skewed & (skewness > 0), high, np.inf)
    trusted = (
        LocalRows(np.clip(rows, lows, highs)).collect(model.memberships) >= REFUSED
    )
    if shares @ (refused & trusted) > shares @ refused / 2:
        yield (
            "Most of the refused rows lie in the long tail of a skewed column: "
            f"{listed(names, skewed)}. Take logarithms, or put a PowerTransformer in "
            'front. RFPCA2 also keeps such rows with screen="ranks".'
        )


def warn_of_refusals(estimator: Any, weights: Array) -> None:
    """Warn if a fit has refused many of its rows, with the causes that are shown."""
    share = np.average(estimator.memberships_ < REFUSED, weights=weights)
    n_rows = effective_count(weights)
    if share <= _SOME or n_rows < LEAST_ROWS:
        return
    state = estimator._state
    causes: list[str] = []
    if support := getattr(estimator._settings, "support_fraction", None):
        rows, counts = state.sampled_rows()
        causes += _causes(state.model(), rows, counts, input_names(estimator))
    if support and share > 1 - support - _SPARE:
        causes.append(
            f"That is the least that support_fraction={support} allows. Either there "
            "are more outliers (lower support_fraction), or many rows are duplicated, "
            "discrete or sparse (raise it)."
        )
    if causes or is_many(share, n_rows):
        remedy = "raise support_fraction" if support else "set screen=False"
        advice = " ".join(causes) or f"If the others are good, {remedy}."
        warn(f"The screen kept {1 - share:.0%} of the rows. {advice}")


class FuzzyState(Protocol):
    """A stream that runs a descent when its model is read."""

    last: LastResult[Any]
    objectives: Array
    converged: bool

    def fitted(
        self, rows: Rows, weights: Weights, decay: float, report: Report
    ) -> tuple[FuzzyState, Array]:
        """Return the stream that continues a fit of a table, and its memberships."""

    def followed_by(
        self, rows: Rows, weights: Weights | None, decay: float
    ) -> FuzzyState:
        """Return the stream after a table of further rows."""

    def model(self) -> Any:
        """Return the model of the rows so far, which is a ``Judge``."""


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
            self._warn_of_doubts()
            warn_of_refusals(self, weights * ageing(len(weights), self._decay()))
        self._warn_if_unsettled()

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._state = self._state.followed_by(rows, weights, self._decay())

    def _warn_of_doubts(self) -> None:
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

    def _robust_model(self) -> Judge:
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
