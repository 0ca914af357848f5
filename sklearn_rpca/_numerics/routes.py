"""Whether a few eigenpairs are found by iteration or by a dense decomposition.

The break-even point depends on how often one matrix is solved. The fuzzy descent solves
a kernel matrix again and again from its last answer, so iteration pays sooner there.
"""

from typing import NamedTuple

# A dense decomposition costs as much as one Krylov step for this many columns.
_SIZE_PER_STEP = 35


class Route(NamedTuple):
    """A solver that wins from a least size, and from a size for each wanted pair."""

    least_size: int
    size_per_pair: int

    def pays(self, size: int, count: int) -> bool:
        """Tell whether it is the quicker way to ``count`` pairs of this matrix."""
        return size >= max(self.least_size, self.size_per_pair * count)


# LAPACK's driver for a subset of the pairs.
SUBSET = Route(128, 8)
# Krylov steps for one solution, and for a series of them.
ITERATION, REPEATED_ITERATION = Route(500, 20), Route(200, 12)


def affordable_steps(size: int) -> int:
    """Return how many Krylov steps cost as much as a dense decomposition."""
    return size // _SIZE_PER_STEP
