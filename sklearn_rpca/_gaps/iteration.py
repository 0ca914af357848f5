"""The iteration of EM: when it has settled, and how it gets there sooner."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import Array, reciprocal
from .filler import Gaussian, Predictor

# A leap covers at most this many plain steps at first, and then this many times more.
_FIRST_LEAP = 4.0
# A leap leaves every direction at least this share of its variance.
_LEAST_LEFT = 0.2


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


def _leapt(first: Moments, second: Moments, third: Moments, length: float) -> Moments:
    """Extrapolate three estimates, as far as the covariance stays safely positive."""
    units = reciprocal(third.deviations())
    matrices = [each.scatter.whole() / each.weight for each in (first, second, third)]
    slack = 1e-13 * np.eye(len(units))
    while length > 1.5:
        early, middle = (1 - length) ** 2, 2 * length * (1 - length)

        def leap(parts: list[Array], a: float = early, b: float = middle) -> Array:
            return parts[2] + a * (parts[0] - parts[2]) + b * (parts[1] - parts[2])

        matrix = leap(matrices)
        margin = (matrix - _LEAST_LEFT * matrices[2]) * units * units[:, None]
        if np.linalg.eigvalsh(margin + slack)[0] > 0:
            return replace(
                third,
                mean=leap([first.mean, second.mean, third.mean]),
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

    After every second step the estimate leaps along their path, as in SQUAREM
    (Varadhan and Roland 2008). Plain EM is slow where much is missing.
    """
    before: Moments | None = None
    longest, first_change = _FIRST_LEAP, 0.0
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
        whole = isinstance(result.scatter, ScatterMatrix)
        if before is None or not (whole and isinstance(predictor.law, Gaussian)):
            # The first step brings in new rows, so it is not on the path.
            before, estimate = estimate if number else None, result
            continue
        earlier = _difference(predictor, before, estimate)
        bend = max(float(np.linalg.norm(latest - earlier)), 1e-6 * tol)
        length = float(np.linalg.norm(earlier)) / bend
        estimate = _leapt(before, estimate, result, min(length, longest))
        before = None
        longest *= _FIRST_LEAP if length > longest else 1
    return Settled(result, False, first_change)
