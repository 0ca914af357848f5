"""The screen of RKF-PCA2: it refuses lone rows, and small, tight, distant clumps.

It compares distances with one another only, so it does not depend on an rbf kernel's
``gamma``. A group as loose as the data is a cluster, which is what a kernel is for.
"""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._numerics.arrays import Array, RowMap
from .._numerics.records import record
from .._numerics.rows import block_length
from .._numerics.units import UnitChange
from .._numerics.weights import effective_count
from .._statistics.evidence import Evidence, beside_distances
from .._statistics.limits import tail_limit
from .._statistics.quantiles import column_quantiles, quantile
from .._statistics.sampling import spaced_rows
from .distances import Distances
from .functions import Kernel, squared_distances

# A row has this many neighbours, as in the local outlier factor, but at most this share
# of the rows. A longer table counts as this many rows, which is what a stream stores.
_NEIGHBOURS = 20
_MOST_SHARE = 0.2
_MOST_ROWS = 1280
# A remote row lies beyond the limit that the linear screen sets on errors.
_SUPPORT = 0.75
_DEVIATIONS = 3.0
# That limit widens by this many rows over the number of rows.
_SMALL_SAMPLE_ROWS = 10
# A lone row is also this many times remoter than most of its neighbours, once this
# share of the typical remoteness has been added to both, for the sake of duplicates.
_REMOTER = 1.2
_ADDED = 0.25
# Neighbours excuse a row up to this many limits. A looser group is no cluster.
_LOOSEST = 3
# A core is this many times remoter than is typical, and within this factor of the least
# remote of its neighbours.
_LEAST_LOOSE = 1.25
_FLAT = 1.1
# In a clump, this share of the neighbours is nearer than this share of the usual.
_NEAREST = 0.4
_TIGHT = 0.25
# It is small and distant if it takes this many times the usual radius to reach this
# share of the rows. That radius is a median over this many rows.
_DISTANT = 1.5
_CLUMP_SHARE = 0.15
_N_RADII = 64
# Where most rows repeat, as counts do, a remote row is over this many steps away.
_LEAST_STEPS = 2
# Squared distances under this share of the median one are rounding.
_ROUNDING = 1e-10
# The verdict on a row that is in no clump.
_TRUSTED = -2
_LONE = -1

# The kernel of rows with the references, and with themselves.
Values = tuple[Array, Array]


def constant_level(diagonal: Array) -> float | None:
    """Return the value of a positive, constant diagonal, otherwise None."""
    level = float(diagonal.max())
    return level if level > 0 and diagonal.min() >= level * (1 - 1e-6) else None


def _resolution(squares: Array, weights: Array) -> float:
    """Return the usual step to a different row if most rows repeat, and otherwise 0."""
    is_same = squares <= _ROUNDING * np.median(
        squares[:, :: 1 + len(weights) // _N_RADII]
    )
    if np.median(is_same @ weights) < 2:
        return 0.0
    steps = squares.min(axis=1, where=~is_same, initial=np.inf)
    return float(np.nan_to_num(np.median(steps), posinf=0) ** 0.5)


@record
class Neighbours:
    """Judges rows by their distances to ``reference`` rows.

    Their ``weights`` count in rows. ``remoteness`` is each one's mean distance to its
    neighbours, and ``clumps`` the number of its clump. A kernel that ``peaks`` at one
    level and is positive is read as a Gaussian of a distance; any other gives the
    distance in its feature space. With ``evidence``, only the measured columns count in
    that. ``cores`` is 1, but for the core of a loose cluster, where it is the
    looseness.
    """

    reference: Array
    weights: Array
    diagonal: Array
    peaks: bool
    repeats: bool
    remoteness: Array = field(default_factory=lambda: np.empty(0))
    clumps: Array = field(default_factory=lambda: np.empty(0))
    typical: float = 0.0
    remote: float = np.inf
    tight: float = 0.0
    radius: float = np.inf
    evidence: Evidence | None = None
    cores: Array | None = None

    @classmethod
    def of(
        cls, kernel: Kernel, reference: Array, weights: Array, matrix: Array | Distances
    ) -> tuple[Neighbours, Array]:
        """Return the screen of some rows, and mark those that it trusts.

        ``matrix`` holds their distances for an rbf kernel, and otherwise the kernel.
        """
        count = effective_count(weights)
        weights = weights * (min(count, _MOST_ROWS) / weights.sum())
        n_rows = len(weights)
        gram = None if isinstance(matrix, Distances) else matrix
        diagonal = np.ones(n_rows) if gram is None else gram.diagonal().copy()
        peaks = gram is None or bool(constant_level(diagonal) and gram.min() >= 0)
        screen = cls(reference, weights, diagonal, peaks, count <= _MOST_ROWS)
        present = weights > 0
        evidence = beside_distances(reference[present], weights[present], _SUPPORT)
        if evidence is not None:
            # Rows that leave the usual values together are a cluster, not outliers.
            screen.evidence = replace(evidence, limits=np.full(2, np.inf))
            screen.diagonal = kernel.diagonal(evidence.levelled(reference))

        def blocks(places: Array) -> list[Array]:
            return np.array_split(places, 1 + len(places) // block_length(n_rows))

        def each(function: RowMap, places: Array) -> Array:
            results = []
            for at in blocks(places):
                values = None if gram is None else (gram[at], diagonal[at])
                results.append(function(screen.squares(kernel, reference[at], values)))
            return np.concatenate(results)

        if isinstance(matrix, Distances):
            if evidence is not None:
                matrix = Distances.of(kernel.scaled(evidence.levelled(reference)))
            parts = np.array_split(matrix.squares, len(blocks(weights)))
            measures = (
                np.concatenate([*map(screen._measures, parts)]) * matrix.unit**0.5
            )
        else:
            measures = each(screen._measures, np.arange(n_rows))
        remoteness, nearness = measures.T
        probes = each(np.asarray, spaced_rows(remoteness, weights, _N_RADII))
        screen.remoteness = remoteness
        deviations = _DEVIATIONS * (1 + _SMALL_SAMPLE_ROWS / count)
        screen.typical = quantile(remoteness, weights)
        limit = tail_limit(remoteness**2, weights, _SUPPORT, deviations)[1] ** 0.5
        screen.remote = max(limit, _LEAST_STEPS * _resolution(probes, weights))
        screen.tight = _TIGHT * quantile(nearness, weights)
        radii = column_quantiles(probes.T, weights, _CLUMP_SHARE)
        screen.radius = _DISTANT**2 * float(np.median(radii))
        screen.clumps = np.zeros(n_rows, int)
        verdicts = np.full(n_rows, _TRUSTED)
        unclear = np.flatnonzero(
            (remoteness > screen.remote) | (nearness < screen.tight)
        )
        if len(unclear):
            verdicts[unclear] = each(screen.verdicts, unclear)
        if len(lone := np.flatnonzero(verdicts == _LONE)) and screen.typical:
            # A loose cluster has a core, which a long tail and scattered rows lack.
            near = np.unique(each(screen._densest, lone))
            near = near[remoteness[near] > _LEAST_LOOSE * screen.typical]
            if len(near):
                least = remoteness[each(screen._densest, near)]
                cores = near[remoteness[near] <= _FLAT * least]
                screen.cores = np.ones(n_rows)
                screen.cores[cores] = np.minimum(
                    remoteness[cores] / screen.typical, _LOOSEST
                )
                verdicts[lone] = each(screen.verdicts, lone)
        if len(members := np.flatnonzero(verdicts >= 0)):
            links = each(
                lambda squares: squares[:, members] <= screen.typical**2, members
            )
            screen.clumps[members] = connected_components(links)[1]
        return screen, screen._checked(verdicts, reference) == _TRUSTED

    def _checked(self, verdicts: Array, block: Array) -> Array:
        """Take for lone the trusted rows that fail the check of the other columns."""
        if self.evidence is None:
            return verdicts
        return np.where(
            self.evidence.admits(block), verdicts, np.maximum(verdicts, _LONE)
        )

    def squares(
        self, kernel: Kernel, block: Array, values: Values | None = None
    ) -> Array:
        """Return squared distances, in shape (rows, references).

        ``values`` are computed here, unless the caller has them.
        """
        reference = self.reference
        if self.evidence is not None:
            block, reference = map(self.evidence.levelled, (block, reference))
            values = None
        if kernel.function == "rbf":
            return squared_distances(kernel.scaled(block), kernel.scaled(reference))
        gram, diagonal = values or (
            kernel.matrix(reference, block),
            kernel.diagonal(block),
        )
        if self.peaks:
            return -np.log(np.maximum(gram / self.diagonal[0], 1e-300))
        return np.abs(diagonal[:, None] + self.diagonal - 2 * gram)

    def _n_places(self) -> int:
        """Return how many of even the lightest rows make a neighbourhood."""
        reached = np.cumsum(np.sort(self.weights))
        return min(int(reached.searchsorted(self._size)) + 3, len(reached))

    @property
    def _size(self) -> float:
        return min(_NEIGHBOURS, _MOST_SHARE * float(self.weights.sum()))

    def _nearest(self, squares: Array) -> tuple[Array, Array]:
        """Return the places of each row's neighbours in order, and their squares."""
        count = self._n_places()
        places = np.argpartition(squares, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(squares, places, axis=1), axis=1)
        places = np.take_along_axis(places, order, axis=1)
        return places, np.take_along_axis(squares, places, axis=1)

    def _shares(self, weights: Array, part: float = 1.0) -> Array:
        """Return each ordered neighbour's share of the nearest ``part`` of them.

        Leaving out the very nearest row treats fitted rows and new ones alike.
        """
        reached = np.cumsum(weights, axis=1)
        reached -= 1 if self.repeats else reached[:, :1].copy()
        return np.diff(np.clip(reached / (self._size * part), 0, 1), prepend=0)

    def _mean_distances(self, nearest: Array, weights: Array) -> Array:
        distances = np.sqrt(np.clip(nearest, 0, np.finfo(nearest.dtype).max))
        means = [
            (distances * self._shares(weights, part)).sum(axis=1)
            for part in (1, _NEAREST)
        ]
        return np.column_stack(means)

    def _measures(self, squares: Array) -> Array:
        """Return two columns: the mean distance to all neighbours, and the nearest."""
        if self.weights.min() < self.weights.max():
            places, nearest = self._nearest(squares)
            return self._mean_distances(nearest, self.weights[places])
        # Under equal weights the places do not matter, which halves the time.
        count = self._n_places()
        nearest = np.sort(np.partition(squares, count - 1, axis=1)[:, :count], axis=1)
        return self._mean_distances(nearest, self.weights[None, :count])

    def _densest(self, squares: Array) -> Array:
        """Return the place of each row's least remote neighbour."""
        places, _ = self._nearest(squares)
        shares = self._shares(self.weights[places])
        own = np.where(shares > 0, self.remoteness[places], np.inf).argmin(axis=1)
        return places[np.arange(len(places)), own]

    def moved(self, change: UnitChange) -> Neighbours:
        """Return the screen for a kernel that has been moved to other units."""
        evidence = self.evidence and self.evidence.moved(change)
        return replace(self, reference=change(self.reference), evidence=evidence)

    def verdicts(self, squares: Array) -> Array:
        """Return the number of each row's clump, or that it is lone or trusted."""
        # Most rows are plainly neither remote nor tight, which spares sorting them.
        within = (squares <= self.remote**2) @ self.weights
        remote = within <= _NEIGHBOURS + 1 + self.weights.max()
        unclear = remote | (squares.min(axis=1) <= self.tight**2)
        verdicts = np.full(len(squares), _TRUSTED)
        if unclear.any():
            verdicts[unclear] = self._sorted_verdicts(squares[unclear])
        return verdicts

    def _sorted_verdicts(self, squares: Array) -> Array:
        places, nearest = self._nearest(squares)
        shares = self._shares(self.weights[places])
        remoteness, nearness = self._mean_distances(nearest, self.weights[places]).T
        # Rounding makes a distance of zero a hundred-millionth of the usual ones.
        added = _ADDED * self.typical + 1e-5 * self.radius**0.5
        theirs = _REMOTER * (
            np.minimum(self.remoteness[places], _LOOSEST * self.remote) + added
        )
        remoter = (shares * (remoteness[:, None] + added > theirs)).sum(
            axis=1
        ) > 0.5 - 1e-9
        limits: Array | float = self.remote
        if self.cores is not None:
            limits *= np.max(self.cores[places], axis=1, where=shares > 0, initial=1)
        remoter &= remoteness > limits
        verdicts = np.where(remoter, _LONE, _TRUSTED)
        tight = np.flatnonzero(nearness < self.tight)
        around = (squares[tight] <= self.radius) @ self.weights
        clumped = tight[around < _CLUMP_SHARE * self.weights.sum()]
        verdicts[clumped] = self.clumps[places[clumped, 0]]
        return verdicts

    def prior(self, kernel: Kernel, block: Array) -> Array:
        """Mark the rows that are trusted."""
        verdicts = self.verdicts(self.squares(kernel, block))
        return self._checked(verdicts, block) == _TRUSTED

    def judged(
        self, kernel: Kernel, block: Array, values: Values
    ) -> tuple[Array, Array]:
        """Return each row's prior, and the number of its clump or -1."""
        verdicts = self.verdicts(self.squares(kernel, block, values))
        verdicts = self._checked(verdicts, block)
        return verdicts == _TRUSTED, np.maximum(verdicts, -1)
