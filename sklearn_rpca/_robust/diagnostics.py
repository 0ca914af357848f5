"""What a robust fit says about single rows, and about the table as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data.frames import listed
from .._numerics.arrays import Array, reciprocal
from .._numerics.rows import LocalRows
from .._numerics.weights import effective_count
from .._statistics.limits import box_limit, hotelling_limit, optimism, rounding_error
from .._statistics.quantiles import column_quantiles
from .model import RobustModel

KINDS = np.array(["regular", "good leverage", "orthogonal", "bad leverage"])
# A row with a lower membership is flagged.
FLAGGED = 0.1

# Among fewer rows than this, a few refusals already reach the floor.
_LEAST_ROWS = 30
# Refusing this share of what the support allows suggests that there was more to refuse,
# unless the limits took under this share and walls the rest.
_NEAR_THE_FLOOR, _FEW = 0.9, 0.03
# Skewness is suspected once this share is refused; clean normal rows stay under 2%.
_MANY = 0.1
# The octile skewness of a skewed column: 0.43 if exponential, 0.52 if log-normal. That
# of n normal values has a standard error of about one over the root of n.
_SKEWED, _STANDARD_ERRORS = 0.2, 2


@dataclass(slots=True)
class OutlierMap:
    """Cut-offs for T² and Q, which each pass all but a share of new, clean rows."""

    model: RobustModel
    limits: tuple[float, float]

    @classmethod
    def of(
        cls, model: RobustModel, rows: Array, weights: Array, alpha: float
    ) -> OutlierMap:
        """Set the cut-offs from a sample of the fitted rows."""
        subspace = model.subspace
        n_axes = int(np.count_nonzero(subspace.values))
        reach = hotelling_limit(n_axes, subspace.n_effective, alpha)
        limit = rounding_error(subspace)
        weights = weights * (model.memberships(rows) >= FLAGGED)
        if weights.any():
            rows, weights = rows[weights > 0], weights[weights > 0]
            distances, errors = subspace.distances(rows).T
            errors = errors * optimism(subspace, distances, weights)
            if np.average(errors, weights=weights) > limit:
                limit = box_limit(errors, weights, alpha)
        return cls(model, (reach, limit))

    def places(self, block: Array) -> Array:
        """Return each row's two distances, and the index of its kind."""
        squares = self.model.subspace.distances(block)
        far, off = (squares > self.limits).T
        # A wall can refuse a row that is within both cut-offs.
        off = off | (~far & (self.model.memberships(block) < FLAGGED))
        return np.column_stack([np.sqrt(squares), far + 2 * off])


def _skewed_columns(rows: Array, weights: Array) -> Array:
    low, middle, high = (
        column_quantiles(rows, weights, s) for s in (1 / 8, 1 / 2, 7 / 8)
    )
    skewness = np.abs(high + low - 2 * middle) * reciprocal(high - low)
    least = _SKEWED + _STANDARD_ERRORS / np.sqrt(effective_count(weights))
    return skewness > least


def doubt(
    model: RobustModel,
    rows: Array,
    weights: Array,
    support: float,
    names: Sequence[object],
) -> str | None:
    """Return a warning about a screened fit, from a sample of its rows, or None."""
    region = model.region
    if effective_count(weights) < _LEAST_ROWS or not model.subspace.values.any():
        return None
    if region is None:
        return (
            "Most rows are duplicates of one another, so outliers cannot be told "
            "apart; the fit is close to plain PCA. Drop the duplicates first."
        )
    shares, admitted = weights / weights.sum(), LocalRows(rows).collect(region.admits)
    refused = shares @ ~admitted
    by_limits = refused - shares @ region.is_walled_off(rows)
    kept = f"The screen kept {1 - refused:.0%} of the rows"
    messages = []
    if refused > _NEAR_THE_FLOOR * (1 - support) > 0 and by_limits > _FEW:
        messages.append(
            f"{kept}, near the least that support_fraction={support} allows. Either "
            "there are more outliers (lower support_fraction), or many rows are "
            "duplicated, discrete or sparse (use screen=False)."
        )
    if (
        by_limits > _MANY
        and (skewed := _skewed_columns(rows, weights * admitted)).any()
    ):
        messages.append(
            ("It" if messages else f"{kept}. It")
            + " takes the long tail of a skewed column for outliers: "
            + listed(names, skewed)
            + ". Take logarithms, or put a PowerTransformer in front."
        )
    return " ".join(messages) or None
