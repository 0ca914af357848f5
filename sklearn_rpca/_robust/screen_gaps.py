"""The screen of a table with gaps, from a start that bad rows cannot steer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._gaps.em import fit_em
from .._gaps.moments import filler_of
from .._linear.moments import Moments
from .._numerics.arrays import Array
from .._numerics.rows import WITH_GAPS, LocalRows
from .._statistics.quantiles import quantile
from .._statistics.scales import robust_scaling
from .region import InlierRegion

# Rows beyond this many typical squared radii count less in the first filling.
_WILD_RADII = 3
# The first screen sees rows filled from all others, the second from those it kept.
_N_SCREENS = 2


def screen_with_gaps(
    sample: Array,
    weights: Array,
    pattern: Moments,
    screen: Callable[[Array, Array], InlierRegion | None],
) -> InlierRegion | None:
    """Find the majority's region, whose subspace then fills the rows that it judges.

    Gaps are drawn at random here. Filled with their means, the gappiest rows would set
    limits that no complete row could meet.
    """
    useful = ~np.isnan(sample).all(axis=1)
    sample, weights = sample[useful], weights[useful]
    if not len(sample):
        return None
    rows = LocalRows(sample, WITH_GAPS)
    centre, scale = robust_scaling(rows, weights)
    radii = np.nanmean(np.minimum(np.abs(sample - centre) / scale, 1e60) ** 2, axis=1)
    trust = (
        1 / np.maximum(radii / (_WILD_RADII * quantile(radii, weights) or 1.0), 1) ** 2
    )
    filler = filler_of(fit_em(pattern, rows, weights, trust, exactly=False))
    drawn = filler.draw(sample, None).copy()
    for _ in range(_N_SCREENS):
        if (region := screen(drawn, weights)) is None:
            return None
        kept = region.admits(drawn)
        filler = filler_of(fit_em(pattern, rows, weights, 1.0 * kept, exactly=False))
        # Refused rows keep their filling, in which a group of them holds together.
        drawn[kept] = filler.draw(sample, None)[kept]
    assert region is not None
    subspace = replace(region.subspace, imputer=replace(filler, wary=True))
    # Among very few rows a filled row can lie further out than its drawn twin did.
    distance, error = (
        quantile(values, weights * kept, 0.9) * (1 + 1e-6)
        for values in subspace.distances(subspace.imputed(sample)).T
    )
    region = replace(
        region,
        subspace=subspace,
        distance_limit=max(region.distance_limit, distance),
        error_limit=max(region.error_limit, error),
    )
    return region if region.admits(sample).any() else None
