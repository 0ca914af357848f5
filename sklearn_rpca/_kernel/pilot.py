"""A long table's descent within the axes of a pilot fit, where it needs no kernel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._linear.subspace import Subspace
from .._linear.weighted_pca import weighted_pca
from .._numerics.arrays import Array, ones
from .._numerics.rows import LocalRows
from .._robust.descent import Descent, FuzzyRule
from .._statistics.sampling import representative_sample
from .solvers import LandmarkSolver
from .subspace import KernelSubspace

# The final axes lie almost wholly within the pilot's and this many more.
SPARE_AXES = 60
# The descent holds at most this many numbers, in single precision: 32 MB.
_MOST_ENTRIES = 2**23


def pilot_descent(
    rule: FuzzyRule,
    solver: LandmarkSolver,
    counted: Array,
    size: int,
    scale_for: Callable[[float, float], float],
) -> Descent[KernelSubspace]:
    """Fit ``size`` rows with spare axes, and descend on the scores of all rows."""
    rows = solver.rows
    count = solver.count
    sample, counts = representative_sample(rows, counted, size)
    wide = replace(solver, rows=LocalRows(sample), count=count and count + SPARE_AXES)
    pilot = wide.model(counts, *[ones(len(counts))] * 2)
    unit = float(pilot.variances[0]) or 1.0

    def reduced(block: Array) -> Array:
        scores, errors = pilot.scores_and_errors(block)
        both = np.column_stack([scores / unit**0.5, errors / unit])
        return np.clip(both, -1e15, 1e15).astype(np.float32)

    def fit(memberships: Array) -> tuple[Subspace, Array]:
        trust = memberships**rule.power
        inner = weighted_pca(LocalRows(held[:, :-1]), counted, trust, count)[1]
        errors = LocalRows(held[:, :-1]).collect(inner.errors) + held[:, -1]
        return inner, unit * errors

    def automatic_scale(inner: Subspace, errors: Array) -> float:
        total = unit * inner.values.sum() + counted @ errors
        return scale_for(pilot.projections[-1], total / counted.sum())

    if len(counted) * len(pilot.values) > _MOST_ENTRIES:
        most = _MOST_ENTRIES // (2 * rows.n_columns + len(pilot.values))
        sample, counted = representative_sample(rows, counted, most)
        rows = LocalRows(sample)
    held = rows.collect(reduced, width=len(solver.basis))
    found = rule.descend(fit, counted, automatic_scale)
    inner = found.model
    inner = replace(inner, mean=inner.mean * unit**0.5, values=inner.values * unit)
    return Descent(
        pilot.within(inner, 0.0),
        found.memberships,
        found.membership_function,
        found.objectives,
        found.converged,
    )
