"""EM for a factor model in which each cell counts as far as it is trusted."""

from dataclasses import replace
from functools import cache

import numpy as np

from .._linear.dimension import Count, rank_for_cells
from .._linear.factors import FactorModel, packed_squares, unpacked
from .._linear.moments import Observed
from .._linear.scatter import is_varying, rounding_of
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import EPSILON, Array, ones, reciprocal
from .._numerics.weights import effective_count
from .._statistics.kinds import ColumnKinds
from .._statistics.scales import shorth_scaling
from .cells import LEAST_NOISE, CellModel, has_moved, is_unlisted, trust
from .columns import Columns, only_values, tail_stretches

# Spare factors take up a group of bad rows, which RF-PCA2 then rejects whole.
_SPARE_FACTORS = 2
# The most factors for a count of components, and otherwise; each costs its square.
_MOST_FACTORS = 64
_MOST_UNASKED = 20
# With fewer rows for each factor, the factors would run through the bad cells.
_ROWS_PER_FACTOR = 4
# A column with fewer values than this is too short to judge by.
LEAST_VALUES = 10
# The wrapping function of Raymaekers and Rousseeuw: it is the identity up to the first
# value and 0 from the second, and the other two join these parts smoothly.
_WRAP_FROM = 1.5
_WRAP_TO = 4.0
_WRAP_HEIGHT = 1.540793
_WRAP_SLOPE = 0.8622731
# No column starts with less noise, so that the first memberships are lenient.
_FIRST_NOISE = 0.05
# At this step, a core of residuals with less than this deviation replaces the noise.
_CORE_STEP = 3
_TIGHT = 0.4
# EM ends when the noise, in the mean over the columns, moves by less than this share.
_TOL = 1e-2
_LEAST_STEPS = 6
_MOST_STEPS = 40
# A step of the noise is at most this many times EM's own; longer ones overshoot.
_MOST_STEP_SIZE = 4


def _wrapped(values: Array) -> Array:
    size = np.abs(values)
    tails = _WRAP_HEIGHT * np.tanh(_WRAP_SLOPE * np.maximum(_WRAP_TO - size, 0))
    return np.where(size < _WRAP_FROM, values, np.sign(values) * tails)


@cache
def _kept_variance(cutoff: float) -> float:
    """Return the variance of normal residuals that are weighted by their trust."""
    grid = np.linspace(0, 8, 401)
    return float(
        np.average(grid**2, weights=trust(grid, cutoff) * np.exp(-(grid**2) / 2))
    )


def _first_law(values: Array, weights: Array, n_components: Count) -> FactorModel:
    """Take the factors from the correlations of the wrapped values."""
    wrapped = _wrapped(values)
    n_rows = effective_count(weights)
    wrapped -= np.average(wrapped, axis=0, weights=weights)
    deviations = np.sqrt(np.average(wrapped**2, axis=0, weights=weights))
    wrapped *= reciprocal(deviations * (deviations > 1e-9))
    size = np.count_nonzero(deviations > 1e-9)
    wanted = n_components if isinstance(n_components, int) else 0
    affordable = min(int(size) - 1, int((n_rows - 1) / _ROWS_PER_FACTOR + 1e-9))
    most = min(max(wanted, _MOST_UNASKED) + _SPARE_FACTORS, _MOST_FACTORS, affordable)
    loadings = np.empty((values.shape[1], 0))
    if most > 0:
        found = sample_pca(wrapped, weights, ones(len(weights)), most)
        variances = found.values / weights.sum()
        if not wanted:
            wanted = rank_for_cells(variances, int(size), n_rows, n_components)
        loadings = (found.axes.T * np.sqrt(variances))[:, : wanted + _SPARE_FACTORS]
    noise = np.maximum(1 - (loadings**2).sum(axis=1), _FIRST_NOISE)
    return FactorModel(loadings, noise)


def _refitted(
    model: CellModel, values: Array, masses: Array, factors: Array, covariances: Array
) -> CellModel:
    """Regress each column on the factors, with a weight for each cell."""
    count = factors.shape[1]
    totals = masses.sum(axis=0)
    design = np.column_stack([factors, np.ones(len(factors))])
    normal = unpacked(masses.T @ packed_squares(design))
    conditional = unpacked(masses.T @ covariances)
    normal[:, :count, :count] += conditional
    pooled = normal.sum(axis=0) / (totals.sum() or 1.0)
    # A standard normal prior on the loadings, for a column that has had few values.
    earlier = model.law.noise
    normal += (earlier + EPSILON * totals)[:, None, None] * np.eye(count + 1)
    pulls = (masses * values).T @ design
    slopes = np.linalg.solve(normal, pulls[:, :, None])[:, :, 0]
    loadings = slopes[:, :count]

    misfits = (values - design @ slopes.T) ** 2
    misfit = np.einsum("ij,ij->j", masses, misfits) / _kept_variance(model.cutoff)
    whole = misfit + np.einsum("ja,jab,jb->j", loadings, conditional, loadings)
    noise = np.maximum(whole / np.maximum(totals - count - 1, 1), LEAST_NOISE)
    # The factors' conditional variance echoes the earlier noise, so EM only creeps
    # where that is most of the whole. A longer step has the same fixed point.
    step_size = np.clip(whole * reciprocal(misfit), 1, _MOST_STEP_SIZE)
    noise = earlier * (noise / earlier) ** step_size
    noise = np.where(totals > count + 2, np.maximum(noise, LEAST_NOISE), 1.0)

    # Restoring the factors' unit covariance saves EM hundreds of steps.
    mean = pooled[count, :count]
    spread = pooled[:count, :count] - np.outer(mean, mean)
    root = np.linalg.cholesky(
        spread + (1e-9 * np.trace(spread) + 1e-12) * np.eye(count)
    )
    return replace(
        model,
        centre=model.centre + model.scale * (slopes[:, count] + loadings @ mean),
        law=FactorModel(loadings @ root, noise),
    )


def _from_the_core(residuals: Array, judged: Array, weights: Array) -> Array:
    """Standardise anew each column whose residuals have a much tighter core.

    A sensor that is off for a while, but within its usual range, has widened the noise.
    """
    centre, scale = shorth_scaling(np.where(judged, residuals, np.nan), weights)
    tight = is_varying(scale**2, centre) & (scale < _TIGHT)
    return (residuals - centre * tight) / np.where(tight, scale, 1)


def fit_cells(
    rows: Array, weights: Array, n_components: Count, cutoff: float
) -> CellModel:
    """Fit the model of cells to rows in memory, none of them empty.

    The stages are those of the screen: gross values, the factors, and then the tails.
    """
    weights = weights * (effective_count(weights) / weights.sum())
    kinds = ColumnKinds.of(rows, weights)
    if (values := only_values(rows, weights, kinds)) is not None:
        # Once the listed columns have lost a code, it would no longer seem shared.
        is_code = kinds.is_shared_code(rows) & kinds.is_gross(rows) & kinds.sparse
        rows = np.where(is_unlisted(rows, values) | is_code, np.nan, rows)
        kinds = ColumnKinds.of(rows, weights)
    bounds = np.where(kinds.tied, kinds.bounds, kinds.gross)
    rows = np.where((rows < bounds[0]) | (rows > bounds[1]), np.nan, rows)
    model = _started(rows, weights, kinds, n_components, cutoff)
    model = _with_tails(_settled(model, rows, weights, first=True), rows, weights)
    # The cells in a long tail now count, which changes the factors and the noise.
    model = _with_tails(_settled(model, rows, weights, first=False), rows, weights)
    return replace(model, bounds=bounds, values=values)


def _with_tails(model: CellModel, rows: Array, weights: Array) -> CellModel:
    """Set each column's limits from its own residuals."""
    residuals = model.examine(rows).residuals
    if model.stretches is not None:
        residuals *= np.where(residuals < 0, *model.stretches)
    residuals[np.isnan(rows)] = np.nan
    stretches, split = tail_stretches(residuals, weights, model.cutoff)
    # Both groups of a column will count. With the noise of one, the other would drag
    # its rows' factors away.
    growth = np.where(split, weights @ np.nan_to_num(residuals) ** 2 / weights.sum(), 1)
    return replace(
        model,
        law=FactorModel(model.law.loadings, model.law.noise * growth),
        stretches=np.maximum(stretches / np.sqrt(growth), 1),
        split=split | model.holds_groups,
    )


def _started(
    rows: Array, weights: Array, kinds: ColumnKinds, n_components: Count, cutoff: float
) -> CellModel:
    """Return the first model of rows without gross values."""
    columns = Columns.of(rows, weights, kinds)
    counts = weights @ ~np.isnan(rows)
    split = columns.holds_two_groups(rows, weights, cutoff)
    judged = counts > LEAST_VALUES - 1e-9
    if (whole := split | ~judged).any():
        # Every value of these columns will count, so their scale must cover them all.
        observed = Observed.of_block(rows, weights)
        columns.centre[whole] = observed.means[whole]
        columns.scale[whole] = np.sqrt(observed.variances[whole])
    varying = columns.scale > 0
    scale = np.where(varying, columns.scale, min(columns.scale[varying], default=1.0))
    coarseness = np.hypot(columns.grid[1] / 2, rounding_of(columns.centre)) / scale
    # So the draws for lost cells do not depend on which way a flag is coded.
    scale[kinds.flags & (kinds.usual > columns.centre)] *= -1
    model = replace(
        CellModel.trusting(len(scale), cutoff),
        centre=columns.centre,
        scale=scale,
        slack=np.where(judged, coarseness**2, np.inf),
        known=counts > 0,
        split=split,
    )
    if (levelled := judged & ~np.isnan(columns.grid[0])).any():
        model.grid = np.where(levelled, columns.grid, np.nan)
    if kinds.tied.any():
        model.ordinary = np.where(kinds.tied, kinds.fences, np.nan)
    values, _ = model.standard(rows)
    law = _first_law(values * varying, weights, n_components)
    law.noise[~varying] = LEAST_NOISE
    return replace(model, law=law)


def _settled(model: CellModel, rows: Array, weights: Array, first: bool) -> CellModel:
    """Run EM to its end the ``first`` time, and otherwise for a few steps."""
    values, seen = model.standard(rows)
    cutoff = model.cutoff
    model = replace(model, widening=np.ones(len(model.scale)))
    slack = model.slack_of(rows)
    residuals = (
        model.marginal(values, slack) if first else model.examine(rows).residuals
    )
    memberships = seen * trust(residuals, cutoff)
    continuous = (model.slack < LEAST_NOISE) & ~model.holds_groups
    continuous &= ~np.isinf(slack).any(axis=0)
    for step in range(_MOST_STEPS if first else _LEAST_STEPS - 1):
        _, residuals, factors, covariances = model.left_out(values, memberships, slack)
        if first and step == _CORE_STEP:
            residuals = _from_the_core(residuals, seen & continuous, weights)
        # A cell that has just been found out has already pulled its row's factors.
        earlier = memberships
        memberships = seen * trust(residuals, cutoff)
        stale = has_moved(earlier, memberships)
        factors[stale], covariances[stale] = model.law.posterior(
            values[stale], memberships[stale]
        )
        noise = model.law.noise
        model = _refitted(
            model, values, memberships * weights[:, None], factors, covariances
        )
        values, _ = model.standard(rows)
        if (
            step >= _LEAST_STEPS
            and np.abs(np.log(model.law.noise / noise)).mean() < _TOL
        ):
            break
    # A new cell also meets the error of the slopes, and Student's tail.
    slopes = model.law.loadings.shape[1] + 1
    freedom = np.maximum(weights @ memberships - slopes, 1)
    tail = 1 + (cutoff**2 + 1) / (4 * freedom)
    return replace(model, widening=(1 + slopes / freedom) * tail**2)
