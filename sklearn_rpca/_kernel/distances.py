"""One matrix of squared distances, for the screen and then for the rbf kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, squared_norms
from .._numerics.loops import exponentiate
from .functions import Kernel, distance_function

# A block of this many entries stays in the cache from one step to the next.
_BLOCK_ENTRIES = 2**16
# A lower exponent would give denormal numbers, which are slow, in the products.
_LEAST_EXPONENT = -40.0


def _spans(n_rows: int) -> list[slice]:
    length = max(_BLOCK_ENTRIES // n_rows, 64)
    return [slice(start, start + length) for start in range(0, n_rows, length)]


@dataclass(slots=True)
class Distances:
    """The ``squares`` between all rows, in a ``unit``.

    They are worked out in double precision, so each keeps seven digits in single.
    """

    squares: Array
    unit: float

    @classmethod
    def of(cls, points: Array) -> Distances:
        """Measure rows that lie around the origin."""
        norms = squared_norms(points)
        unit = float(np.median(norms[norms > 0])) if norms.any() else 1.0
        squares = np.empty((len(points), len(points)), np.float32)
        measure = distance_function(points, 1 / unit)
        with np.errstate(over="ignore"):
            for span in _spans(len(points)):
                # The matrix is symmetric, which saves half of the products.
                squares[span, span.start :] = measure(points[span], span.start)
                squares[span.stop :, span] = squares[span, span.stop :].T
        return cls(squares, unit)

    def into_kernel(self, gamma: float) -> Array:
        """Overwrite the squares with the rbf kernel, and return it."""
        factor = np.float32(min(gamma * self.unit, 1e30))
        with np.errstate(over="ignore", invalid="ignore"):
            for span in _spans(len(self.squares)):
                block = self.squares[span]
                block *= -factor
                np.exp(np.fmax(block, _LEAST_EXPONENT, out=block), out=block)
        return self.squares


def kernel_product(kernel: Kernel, rows: Array, columns: Array) -> Array:
    """Multiply the rbf kernel matrix of some rows by columns, without holding it."""
    points = kernel.scaled(rows)
    exponents = distance_function(points, -(kernel.gamma or 0.0))
    products = np.zeros(columns.shape[::-1])
    for span in _spans(len(rows)):
        block = exponents(points[span], span.start)
        exponentiate(block)
        products[:, span] += (block @ columns[span.start :]).T
        products[:, span.stop :] += columns[span].T @ block[:, len(block) :]
    return products.T
