"""From kernel scores back to rows."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist

from .._numerics.arrays import Array
from .functions import median_distance, similarity

# Small enough to fit the scores closely, large enough not to fit their noise.
_RIDGE = 1e-4


def fit_preimage(
    scores: Array, rows: Array, trust: Array, linear: bool
) -> Callable[[Array], Array]:
    """Regress rows on their scores, weighted by ``trust`` to leave outliers out.

    A linear map is fitted first and, unless ``linear``, a Gaussian kernel ridge
    regression to what it leaves.
    """
    trust = trust if trust.any() else np.ones(len(trust))
    shares = trust / trust.sum()
    roots = np.sqrt(shares)[:, None]
    centre, mean = shares @ scores, shares @ rows
    scores, rows = scores - centre, rows - mean
    slopes = np.linalg.lstsq(roots * scores, roots * rows, rcond=1e-9)[0]
    if linear:
        return lambda new: mean + (new - centre) @ slopes
    gap = median_distance(scores, shares)

    def gram(new: Array) -> Array:
        return similarity(cdist(new, scores, "sqeuclidean"), gap)

    system = roots * gram(scores) * roots.T + _RIDGE * np.eye(len(scores))
    duals = roots * solve(system, roots * (rows - scores @ slopes), assume_a="pos")
    return lambda new: mean + (new - centre) @ slopes + gram(new - centre) @ duals
