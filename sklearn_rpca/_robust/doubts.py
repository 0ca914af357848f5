"""What the user must be told about a screened fit."""

from collections.abc import Sequence

import numpy as np

from .._data.frames import listed
from .._numerics.arrays import Array, reciprocal
from .._numerics.rows import LocalRows
from .._numerics.weights import effective_count
from .._statistics.quantiles import column_quantiles
from .model import RobustModel

# Among fewer rows than this, a few refusals already reach the cap.
_LEAST_ROWS = 30
# A group is worth a warning beyond the first share, and skewed tails beyond the second.
_LARGE_GROUP = 0.1
_LONG_TAILS = 0.05
# The cap is reached when the screen could have refused no more than this share besides.
_SPARE = 0.01
# Two clusters of nearly equal size are the table's structure; neither is a minority.
_MOST_MINORITY = 0.45
# The octile skewness of a skewed column: 0.43 if exponential, 0.52 if log-normal. That
# of n normal values has a standard error of about one over the root of n.
_SKEWED = 0.2


def _skewed_columns(rows: Array, weights: Array) -> Array:
    low, middle, high = (
        column_quantiles(rows, weights, share) for share in (1 / 8, 1 / 2, 7 / 8)
    )
    skewness = np.abs(high + low - 2 * middle) * reciprocal(high - low)
    return skewness > _SKEWED + 2 / np.sqrt(effective_count(weights))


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
    shares = weights / weights.sum()
    admitted = LocalRows(rows).collect(region.admits)
    refused = shares @ ~admitted
    groups = np.bincount(LocalRows(rows).collect(region.groups) + 1, shares)[1:]
    messages = [
        f"It refused group {number}, which holds {share:.0%} of them. See the rows "
        f"with diagnostics(X).group == {number}: if they are a real class, fit "
        f"them separately, or raise support_fraction above {1 - share:.2f}."
        for number, share in enumerate(groups)
        if share > _LARGE_GROUP + 1e-9
    ]
    if 0 < region.left_in < _MOST_MINORITY:
        messages.append(
            f"A far group of {region.left_in:.0%} of the rows is too large to be "
            f"refused as a whole under support_fraction={support}. If it is faulty, "
            "lower support_fraction."
        )
    elif refused > 1 - support - _SPARE > 0:
        messages.append(
            f"That is the least that support_fraction={support} allows. Either there "
            "are more outliers (lower support_fraction), or many rows are duplicated, "
            "discrete or sparse (use screen=False)."
        )
    tails = refused - groups.sum() > _LONG_TAILS
    if tails and (skewed := _skewed_columns(rows, weights * admitted)).any():
        messages.append(
            "It may take the long tail of a skewed column for outliers: "
            f"{listed(names, skewed)}. Take logarithms, or put a PowerTransformer in "
            "front."
        )
    kept = f"The screen kept {1 - refused:.0%} of the rows."
    return " ".join([kept, *messages]) if messages else None
