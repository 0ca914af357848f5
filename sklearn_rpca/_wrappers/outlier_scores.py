"""How normal each row is under a model, and the score under which it is flagged."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from .._base.inner import Inner, model_of
from .._base.training import given
from .._numerics.arrays import Array
from .._numerics.records import LastResult, record
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._robust.sample import Sample
from .._statistics.limits import REFUSED
from .._statistics.quantiles import quantile


def outlier_scores(model: Inner, rows: Rows) -> Any:
    """Return the rows' likelihoods, or minus their errors under a kernel."""
    if hasattr(model, "score_samples"):
        return model.score_samples(given(model, rows))
    subspace: Any = model_of(model)
    return -rows.output(subspace.remoteness)


def offset_of(model: Inner, rows: Rows, weights: Array, share: float | str) -> float:
    """Return the lowest score that is not flagged; "auto" is the share refused."""
    if share == "auto":
        memberships = np.asarray(model.membership(given(model, rows)))
        share = np.average(memberships < REFUSED, weights=weights)
    scores = np.asarray(outlier_scores(model, rows))
    return quantile(scores, weights, float(share) + 1e-9)


@record
class Detection:
    """A model, a sample of the rows, and the offset last set on it."""

    model: Inner
    sample: Sample
    last: LastResult[float] = field(default_factory=LastResult)

    def offset(self, share: float | str) -> float:
        """Return the offset of the rows so far."""
        rows = LocalRows(self.sample.tied_rows(), WITH_GAPS)
        weights = self.sample.weights * self.sample.fitting_discounts()
        return self.last.read(lambda _: offset_of(self.model, rows, weights, share))
