"""The warning that a robust fit has refused many rows, and the causes that it shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._data.frames import input_names, listed
from .._numerics.arrays import Array, reciprocal
from .._numerics.rows import LocalRows
from .._numerics.weights import effective_count
from .._statistics.limits import REFUSED
from .._statistics.quantiles import column_quantiles
from ..exceptions import warn
from .descent import FuzzyModel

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
    model: FuzzyModel, rows: Array, weights: Array, names: Sequence[object]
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
                f"rows with diagnostics(X).group == {number}, which a wrapper has on "
                "its estimator_. If they are a real class, fit them separately, or "
                f"raise support_fraction above {1 - share:.2f}."
            )
    low, middle, high = column_quantiles(rows, weights, np.array([1, 4, 7]) / 8).T
    skewness = (high + low - 2 * middle) * reciprocal(high - low)
    skewed = np.abs(skewness) > _SKEWED + 2 / np.sqrt(effective_count(weights))
    if not skewed.any():
        return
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
