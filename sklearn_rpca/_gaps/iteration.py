"""The iteration of EM: where it starts, when it has settled, and how it extrapolates.

A long table starts from the columns' means. In a short one, a few far rows would then
give their own filling errors a component, which confirms those errors. A fill whose
rank grows by one at a time removes each error before a component could take it up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._linear.dimension import noise_edges
from .._linear.moments import Moments, Observed
from .._linear.scatter import ScatterMatrix, Sketch
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.eigen import leading_eigenpairs
from .._numerics.rows import Rows, useful_rows
from .._numerics.weights import Discounts, Weights, effective_count
from .._statistics.sampling import row_keys
from .filler import ROWS_PER_FACTOR, Gaussian, Predictor

# With more rows for each column than this, no row can confirm its own filling.
_ROWS_PER_COLUMN = 4
# The rank grows to at most this, and while the next axis is this many times above the
# noise. EM finds the weaker components by itself.
_MOST_RANK = 8
_CLEAR = 2.0
# A rank is done when a step lowers the noise by less than this share.
_FILL_TOL = 0.01
_MOST_FILLS = 30
# An extrapolation covers at most this many plain steps at first, and then this many
# times more.
_FIRST_EXTRAPOLATION = 4.0
# An extrapolation leaves every direction at least this share of its variance.
_LEAST_LEFT = 0.2


def _filled(table: Array, gaps: Array, shares: Array, n_rows: float) -> float:
    """Fill the gaps of standard values in place, and return the variance left over."""
    size = int(np.count_nonzero(table.any(axis=0)))
    # Repeated rows say no more about a gap than one of them does.
    n_rows = min(n_rows, len(np.unique(row_keys(np.ascontiguousarray(table)))))
    most = min(_MOST_RANK, size - 1, int(n_rows / ROWS_PER_FACTOR + 1e-9))
    pulls = np.random.RandomState(0).standard_normal((max(most, 0) + 1, len(table.T)))
    noise = 1.0
    for rank in range(1, most + 1):
        for _ in range(_MOST_FILLS):
            mean = shares @ table
            centred = table - mean
            basis = np.linalg.qr(pulls.T)[0]
            scores = centred @ basis
            values, turn = leading_eigenpairs(scores.T * shares @ scores)
            scores = scores @ turn.T
            axes = turn @ basis.T
            pulls = scores.T * shares @ centred
            total = shares @ squared_norms(centred)
            earlier = noise
            noise = max(total - values[:rank].sum(), 0) / (size - rank)
            shrunk = np.maximum(1 - noise * reciprocal(values[:rank]), 0)
            np.copyto(table, mean + scores[:, :rank] * shrunk @ axes[:rank], where=gaps)
            if abs(earlier - noise) <= _FILL_TOL * earlier:
                break
        scaled = values[: min(rank + 1, size - 1)] * size / total
        if scaled[-1] <= _CLEAR * noise_edges(scaled, size, n_rows)[1][-1]:
            break
    return noise


def start_from(
    form: Moments, rows: Rows, weights: Weights, discounts: Discounts
) -> Moments:
    """Return a first estimate from rows with gaps, held as the empty ``form``."""
    observed = Observed.of(rows, weights * discounts)
    if effective_count(weights, discounts) >= _ROWS_PER_COLUMN * rows.n_columns:
        return observed.start(form, observed.totals > 0)
    places = np.flatnonzero(weights * discounts)
    block, weights, discounts = useful_rows(
        rows.take(places), weights[places], discounts[places]
    )
    counted = weights * discounts
    gaps = np.isnan(block)
    deviations = np.sqrt(observed.variances)
    table = np.where(gaps, 0, block - observed.means) * reciprocal(deviations)
    noise = _filled(
        table, gaps, counted / counted.sum(), effective_count(weights, discounts)
    )
    filled = np.where(gaps, observed.means + table * deviations, block)
    moments = form.of_block(np.ascontiguousarray(filled), weights, discounts)
    moments.scatter = moments.scatter.widened(
        counted @ gaps * noise * observed.variances
    )
    return form.merged(moments)


@dataclass(slots=True)
class Settled:
    """Where EM ended, and how far its first step moved."""

    estimate: Moments
    converged: bool
    first_change: float


def _difference(predictor: Predictor, old: Moments, new: Moments) -> Array:
    """Return the change of the mean and the covariance, after whitening.

    In units of the columns, a dominant component would hide the change of all others.
    Its length is about 1 for a change as large as the sampling error.
    """
    units = reciprocal(predictor.deviation)

    def multiply(rows: Array) -> Array:
        before, after = (
            each.scatter.multiply(rows * units) / (each.weight or 1.0)
            for each in (old, new)
        )
        return (after - before) * units

    shift, products = predictor.law.whitened((new.mean - old.mean) * units, multiply)
    return np.append(shift, products) * (np.sqrt(new.n_effective) / len(units))


def _extrapolated(
    first: Moments, second: Moments, third: Moments, length: float
) -> Moments:
    """Extrapolate three estimates, as far as the covariance stays safely positive."""
    units = reciprocal(third.deviations())
    path = first, second, third
    matrices = np.array([each.scatter.whole() / each.weight for each in path])
    means = np.array([each.mean for each in path])
    slack = 1e-13 * np.eye(len(units))
    while length > 1.5:
        pulls = np.array([(1 - length) ** 2, 2 * length * (1 - length), 0])
        matrix = matrices[2] + np.tensordot(pulls, matrices - matrices[2], 1)
        margin = (matrix - _LEAST_LEFT * matrices[2]) * units * units[:, None]
        if np.linalg.eigvalsh(margin + slack)[0] > 0:
            return replace(
                third,
                mean=third.mean + pulls @ (means - third.mean),
                scatter=ScatterMatrix((matrix + matrix.T) * (third.weight / 2)),
            )
        length /= 2
    return third


def settle(
    step: Callable[[Moments, Predictor], Moments],
    estimate: Moments,
    tol: float,
    most_steps: int,
) -> Settled:
    """Repeat a step of EM until it changes the estimate by ``tol`` sampling errors.

    After every second step the estimate is extrapolated along their path, as in SQUAREM
    (Varadhan and Roland 2008). Plain EM is slow where much is missing.
    """
    before: Moments | None = None
    longest = _FIRST_EXTRAPOLATION
    first_change = 0.0
    for number in range(most_steps):
        predictor = Predictor.of(estimate)
        result = step(estimate, predictor)
        latest = _difference(predictor, estimate, result)
        change = float(np.linalg.norm(latest))
        if (result.deviations() > 0)[predictor.deviation == 0].any():
            # A column that has begun to vary had no unit to measure by.
            change = np.inf
        first_change = first_change if number else change
        if change < tol:
            return Settled(result, True, first_change)
        whole = not isinstance(result.scatter, Sketch)
        if before is None or not (whole and isinstance(predictor.law, Gaussian)):
            # The first step brings in new rows, so it is not on the path.
            before = estimate if number else None
            estimate = result
            continue
        earlier = _difference(predictor, before, estimate)
        bend = max(float(np.linalg.norm(latest - earlier)), 1e-6 * tol)
        length = float(np.linalg.norm(earlier)) / bend
        estimate = _extrapolated(before, estimate, result, min(length, longest))
        before = None
        longest *= _FIRST_EXTRAPOLATION if length > longest else 1
    return Settled(result, False, first_change)
