"""The stretches of a history that lie far beyond anything its quiet ones reach.

A little of such dirt would lift the limits over every fault. A state that the plant
visits again and again, or for long, is an operating mode instead, and stays.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._gaps.filler import Filler
from .._gaps.moments import filler_of, fit_em
from .._kernel.functions import squared_distances
from .._linear.moments import Moments, Observed
from .._linear.scatter import automatic_rank, column_scales, is_varying
from .._linear.subspace import Subspace
from .._linear.weighted_pca import sample_pca
from .._numerics.arrays import Array, ones, reciprocal, squared_norms
from .._numerics.rows import WITH_GAPS, LocalRows, has_gaps
from .._statistics.kinds import ColumnKinds
from .process_model import FLOOR, Rules

# The history is cut into this many blocks, of at least so many rows each and in all.
_N_BLOCKS = 40
_LEAST_BLOCK = 3
_LEAST_ROWS = 30
# This share of them is quiet.
_QUIET = 0.8
# The quiet blocks are settled after this many concentration steps.
_N_STEPS = 4
# A far row has this many times the squared distance at this quantile of the quiet rows.
_TIMES = 6
_UPPER = 0.995
# In a normal column that quantile is this many times the quiet one, and in a tame one
# under the second number.
_NORMAL = 2.2
_TAME = 3.0
# Each direction that is measured by itself takes this many rows, up to so many.
_ROWS_PER_AXIS = 10
_MOST_AXES = 100
# A mode has this many visits of so many rows, which make up the first share of the
# history, or else it has the second share. No more than that is left out.
_LEAST_VISITS = 4
_LEAST_STAY = 5
_LEAST_SHARE = 0.01
_MOST_SHARE = 0.1
# Two visits are to one state if they differ by under this share of the nearer one's
# way.
_ALIKE = 0.5
# A correlation counts from this many standard errors.
_BY_CHANCE = 5


@dataclass(slots=True)
class Whitening:
    """Takes rows to where their length is a Mahalanobis distance with a floor."""

    subspace: Subspace

    @classmethod
    def of(cls, rows: Array, quiet: Array) -> Whitening:
        """Fit the quiet ones of some complete rows."""
        variances = np.maximum(rows[quiet].var(axis=0), FLOOR * rows.var(axis=0))
        scale = column_scales(variances, rows[0])
        count = min(rows.shape[1], len(rows) // _ROWS_PER_AXIS, _MOST_AXES)
        found = sample_pca(rows / scale, ones(len(rows)), 1.0 * quiet, count)
        return cls(found.in_units(scale))

    def __call__(self, rows: Array) -> Array:
        """Return whitened rows."""
        model = self.subspace
        scores, residuals = model.split(rows)
        along = scores / np.sqrt(model.variances + FLOOR) @ model.axes
        return along + residuals / np.sqrt(model.noise_variance + FLOOR)


def _quiet_rows(rows: Array, trusted: Array) -> tuple[Whitening, Array]:
    """Concentrate on whole blocks, so that no fault hides in the covariance."""
    n_blocks = min(_N_BLOCKS, len(rows) // _LEAST_BLOCK)
    blocks = np.arange(len(rows)) * n_blocks // len(rows)
    counts = np.maximum(np.bincount(blocks, trusted), 1)
    quiet = trusted
    for _ in range(_N_STEPS):
        whitening = Whitening.of(rows, quiet)
        distances = squared_norms(whitening(rows)) * trusted
        sizes = (np.bincount(blocks, distances) / counts)[blocks]
        earlier = quiet
        quiet = trusted & (sizes <= np.quantile(sizes[trusted], _QUIET))
        if (quiet == earlier).all():
            break
    return whitening, quiet


@dataclass(slots=True)
class Reach:
    """The ``limit`` on a row's squared distance, but for the ``ignored`` columns."""

    whitening: Whitening
    ignored: Array
    limit: float

    @classmethod
    def of(cls, rows: Array, ignored: Array, trusted: Array) -> tuple[Reach, Array]:
        """Return the reach of some complete rows, and mark the quiet ones."""
        rows = np.where(ignored, 0.0, rows)
        whitening, quiet = _quiet_rows(rows, trusted)
        upper = float(np.quantile(squared_norms(whitening(rows[quiet])), _UPPER))
        # Among equal rows a distance is 0, where one deviation is the least that
        # counts.
        return cls(whitening, ignored, _TIMES * max(upper, 1.0)), quiet

    def white(self, rows: Array) -> Array:
        """Whiten rows. A gap that the excerpt did not show counts as the centre."""
        centre = self.whitening.subspace.mean
        return self.whitening(np.where(np.isnan(rows) | self.ignored, centre, rows))


def _tags(rows: Array, quiet: Array) -> Array:
    """Mark the flags and sparse columns, whose rarer values are no faults.

    A valve that was opened once is one too, though its reading has a little noise.
    Unlike a sensor that once read nonsense, it is otherwise unrelated to every other
    column.
    """
    tags = ColumnKinds.of(rows, ones(len(rows))).tied
    deviations = rows[quiet] - rows[quiet].mean(axis=0)
    variances = np.mean(deviations**2, axis=0)
    if len(still := np.flatnonzero(variances < FLOOR**2 * rows.var(axis=0))):
        standard = deviations * reciprocal(np.sqrt(variances * len(deviations)))
        correlations = np.abs(standard[:, still].T @ standard)
        correlations[np.arange(len(still)), still] = 0
        tags[still] |= correlations.max(axis=1) < _BY_CHANCE / len(deviations) ** 0.5
    return tags


def _bounds(rows: Array, inputs: list[int]) -> Array:
    """Return how far each watched column may go by itself, as two rows.

    Among many columns, or beside one with a long tail, only these show a fault. A
    column that has a long tail, or is far out again and again, has none.
    """
    middle = np.median(rows, axis=0)
    offsets = np.abs(rows - middle)
    usual = np.quantile(offsets, _QUIET, axis=0)
    reach = _TIMES**0.5 * _NORMAL * usual
    is_out = offsets > reach
    upper = np.quantile(offsets * ~is_out, _UPPER, axis=0)
    n_visits = (np.diff(is_out, axis=0, prepend=False) & is_out).sum(axis=0)
    is_tame = (upper < _TAME * usual) & (n_visits < _LEAST_VISITS)
    is_tame &= is_out.mean(axis=0) <= _MOST_SHARE
    is_tame[inputs] = False
    reach[~is_tame] = np.inf
    return np.stack([middle - reach, middle + reach])


def _is_outside(rows: Array, bounds: Array) -> Array:
    return np.asarray(((rows < bounds[0]) | (rows > bounds[1])).any(axis=1))


def runs_of(places: Array, gap: int = 1) -> list[Array]:
    """Split rising places where they lie over ``gap`` apart."""
    return (
        np.split(places, np.flatnonzero(np.diff(places) > gap) + 1)
        if len(places)
        else []
    )


def _are_alike(points: Array, states: Array) -> Array:
    nearer = np.minimum(squared_norms(points)[:, None], squared_norms(states))
    return squared_distances(points, states) < _ALIKE**2 * nearer


def _modes(white: Array, far: Array, forgets: bool) -> Array:
    """Return the centres of the far visits that are to an operating mode."""
    visits = runs_of(np.flatnonzero(far), max(len(white) // _N_BLOCKS, 1))
    centres = np.array([np.median(white[visit], axis=0) for visit in visits])
    alike = _are_alike(centres, centres)
    lengths = np.array([len(visit) for visit in visits])
    # A spike is no visit.
    n_visits = (alike & (lengths >= _LEAST_STAY)).sum(axis=1)
    shares = alike @ lengths / len(white)
    is_mode = (n_visits >= _LEAST_VISITS) & (shares > _LEAST_SHARE) | (
        shares > _MOST_SHARE
    )
    # A model that forgets is there to follow the plant to where it is now.
    is_mode[-1] |= forgets and far[-1]
    return centres[is_mode]


@dataclass(slots=True)
class FarRule:
    """A row is far if it is out of reach, as a ``whole`` and in its ``measured`` cells.

    So it is if one of those is out of ``bounds``. It is not if it lies near one of the
    ``modes``, or if its ``inputs`` are far in what is ``given``, since the plant was
    sent there.
    """

    whole: Reach
    measured: Reach | None
    bounds: Array
    modes: Array
    filler: Filler | None
    inputs: list[int]
    given: Whitening | None

    @classmethod
    def of(
        cls, rows: Array, rules: Rules, trusted: Array, is_robust: bool, forgets: bool
    ) -> FarRule | None:
        """Set the rule on raw rows in order of time, or None if they show nothing.

        For a model that ``is_robust`` the ``trusted`` rows are the only normal.
        """
        n_rows, size = rows.shape
        observed = Observed.of_block(rows, 1.0 * trusted)
        if (
            n_rows < _LEAST_ROWS
            or not is_varying(observed.variances, observed.means).any()
        ):
            return None
        filler = None
        if has_gaps(rows):
            form = Moments.empty(size, max_rank=automatic_rank(size, _MOST_AXES))
            moments = fit_em(
                form, LocalRows(rows, WITH_GAPS), ones(n_rows), 1.0 * trusted, False
            )
            filler = filler_of(moments, wary=True)
            rows = filler.fill(rows)
        inputs = list(rules.inputs)
        bounds = _bounds(rows[trusted], inputs)
        inside = trusted & ~_is_outside(rows, bounds)
        if 2 * inside.sum() < trusted.sum():
            return None
        whole, quiet = Reach.of(rows, np.zeros(size, dtype=bool), inside)
        tags = _tags(rows, quiet)
        tags[inputs] = False
        if tags.all():
            return None
        bounds[:, tags] = [[-np.inf], [np.inf]]
        measured = Reach.of(rows, tags, inside)[0] if tags.any() else None
        given = Whitening.of(rows[:, inputs], quiet) if inputs else None
        rule = cls(whole, measured, bounds, rows[:0], filler, inputs, given)
        far = rule.is_far(rows)
        if not (trusted.all() or (far & trusted).any()):
            # The model keeps them out by itself.
            return None
        if far.any() and not is_robust:
            white = whole.white(rows)
            rule.modes = _modes(white, far, forgets)
            most = np.quantile(
                squared_norms(white) * rule.is_far(rows), 1 - _MOST_SHARE
            )
            whole.limit = max(whole.limit, float(most))
        return rule

    def is_far(self, rows: Array) -> Array:
        """Mark the raw rows that are to be left out."""
        if self.filler is not None:
            rows = self.filler.fill(rows)
        white = self.whole.white(rows)
        far = squared_norms(white) > self.whole.limit
        if (measured := self.measured) is not None:
            far[far] = squared_norms(measured.white(rows[far])) > measured.limit
        far |= _is_outside(rows, self.bounds)
        if self.given is not None:
            given = self.given(np.nan_to_num(rows[far][:, self.inputs]))
            far[far] = squared_norms(given) < self.whole.limit / _TIMES
        if len(self.modes):
            far[far] = ~_are_alike(white[far], self.modes).any(axis=1)
        return far

    def keeps(self, stacked: Array) -> Array:
        """Mark the stacked rows of which no part is far."""
        size = len(self.whole.ignored)
        with np.errstate(over="ignore", invalid="ignore"):
            far = self.is_far(np.ascontiguousarray(stacked).reshape(-1, size))
        return np.asarray(~far.reshape(len(stacked), -1).any(axis=1))
