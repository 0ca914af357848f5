"""What a robust fit says about single rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._statistics.limits import box_limit, hotelling_limit, optimism, rounding_error
from .model import RobustModel

KINDS = np.array(["regular", "good leverage", "orthogonal", "bad leverage"])
REASONS = np.array(["", "distance", "group"])
# A row with a lower membership is flagged.
FLAGGED = 0.1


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
        """Return each row's two distances, its kind, its reason and its group."""
        squares, region = self.model.subspace.distances(block), self.model.region
        far, off = (squares > self.limits).T
        refused = self.model.memberships(block) < FLAGGED
        groups = np.full(len(block), -1) if region is None else region.groups(block)
        # A wall can refuse a row that is within both cut-offs.
        kinds = far + 2 * (off | (~far & refused))
        return np.column_stack(
            [np.sqrt(squares), kinds, refused * (1 + (groups >= 0)), groups]
        )
