"""Each row's place on the outlier map, for any model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._numerics.arrays import Array
from .._numerics.rows import Rows
from .contracts import Projection

# A row with a lower membership is refused.
REFUSED = 0.1
_KINDS = np.array(["regular", "good leverage", "orthogonal", "bad leverage"])
_REASONS = np.array(["", "distance", "group"])

# From a block to two columns: whether a row is refused, and its group or -1.
Refusals = Callable[[Array], Array]


def no_refusals(block: Array) -> Array:
    """Trust every row."""
    return np.tile([0, -1], (len(block), 1))


def _places(model: Projection, refusals: Refusals, block: Array) -> Array:
    return np.column_stack([model.distances(block), refusals(block)])


def diagnose(
    rows: Rows, model: Projection, cutoffs: tuple[float, float], refusals: Refusals
) -> Any:
    """Return the fields of ``diagnostics``, given the cut-offs of T² and Q."""
    t2, q, refusal, groups = rows.collect(partial(_places, model, refusals)).T
    far, off, refused = t2 > cutoffs[0], q > cutoffs[1], refusal > 0
    return Bunch(
        score_distance=np.sqrt(t2),
        orthogonal_distance=np.sqrt(q),
        score_cutoff=float(cutoffs[0] ** 0.5),
        orthogonal_cutoff=float(cutoffs[1] ** 0.5),
        # A group can be refused though it lies within both cut-offs.
        kind=_KINDS[far + 2 * (off | (~far & refused))],
        reason=_REASONS[refused * (1 + (groups >= 0))],
        group=np.where(refused, groups, -1).astype(int),
    )
