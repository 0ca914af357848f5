"""RF-PCA2 on a stream: robust fits of blocks, pooled into two rival regimes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics.arrays import WIDE, Array, squared_norms
from .._numerics.moments import Moments, ageing, automatic_rank, refuse_overflow
from .._numerics.records import LastResult, record
from .._numerics.rows import LocalRows
from .._numerics.scatter import ScatterMatrix, Sketch
from .._numerics.subspace import Subspace
from .._numerics.weighted import quantile
from .._numerics.weighted_pca import MOST_ITERATED
from .descent import FuzzyRule, MembershipFunction
from .model import RobustFit, RobustModel, fit_robustly
from .screen import InlierRegion

# How far the margins of a region are stretched when two fits are compared.
_SLACK = 2.0


def _blend(old: float, new: float, share: float) -> float:
    """Move towards a new value, which one odd block cannot drag far."""
    return old + share * (min(new, 4 * old or new) - old)


@record("regime")
@dataclass(slots=True)
class Regime:
    """The pooled moments of blocks that agree, and the model that they give."""

    moments: Moments
    model: RobustModel

    def matches(self, block: Array, trusted: Array, other: RobustModel) -> bool:
        """Tell whether a block's trusted rows and this regime accept each other."""
        ours, theirs = self.model.region, other.region
        if ours is None or theirs is None:
            return True
        if not quantile(1.0 * ours.admits(block, _SLACK), trusted):
            return False
        subspace, scatter = theirs.subspace, self.moments.scatter
        total = scatter.diagonal.sum()
        inside = np.vdot(scatter.multiply(subspace.axes), subspace.axes)
        weight = self.moments.weight or 1.0
        error = (total - inside) / weight + subspace.errors(self.moments.mean[None])[0]
        # The second test is what remains when the subspace leaves no residual.
        return bool(
            error <= theirs.stretched_limit(_SLACK) + 1e-9 * total / weight
            and total / weight <= 25 * (subspace.variances.sum() + theirs.error_limit)
        )

    def reviewed(self, block: Array, memberships: Array, other: RobustModel) -> Array:
        """Correct a block's own memberships by what this regime's many rows show."""
        ours, theirs = self.model.region, other.region
        if ours is None or theirs is None:
            return memberships
        # A wall may be an accident of one block, so each block brings its own.
        ours = replace(ours, walls=theirs.walls)
        familiar = replace(self.model, region=ours).memberships(block)
        return np.where(
            memberships > 0, memberships * ours.admits(block, _SLACK), familiar
        )

    def joined(
        self, moments: Moments, other: RobustModel, count: float | None
    ) -> Regime:
        """Return the regime with these moments, its limits moved towards a block's."""
        share = 1 - self.moments.weight / (moments.weight or 1.0)
        subspace = Subspace.of(moments, count)
        ours, theirs = self.model.region, other.region
        region = theirs or ours
        if ours is not None and theirs is not None:
            n_axes = len(theirs.subspace.axes)
            gated = subspace if n_axes == count else Subspace.of(moments, n_axes)
            region = InlierRegion(
                gated.trimmed(),
                _blend(ours.typical_error, theirs.typical_error, share),
                _blend(ours.error_limit, theirs.error_limit, share),
                _blend(ours.distance_limit, theirs.distance_limit, share),
                theirs.walls,
            )
        old, new = self.model.membership_function, other.membership_function
        membership_function = MembershipFunction(
            _blend(old.scale, new.scale, share), _blend(old.offset, new.offset, share)
        )
        return Regime(moments, RobustModel(subspace, region, membership_function))


@record("robust_stream")
@dataclass(slots=True)
class RobustStream:
    """Regimes, heaviest first, and the rows that wait for their block to fill.

    ``fade`` is the ageing that the regimes owe for the waiting rows. ``last`` is the
    model last read, which lends the next its signs.
    """

    n_components: float | None
    rule: FuzzyRule
    support: float
    screened: bool
    rows: Array
    weights: Array = field(default_factory=lambda: np.empty(0))
    discounts: Array = field(default_factory=lambda: np.empty(0))
    fade: float = 1.0
    regimes: tuple[Regime, ...] = ()
    objectives: Array = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    last: LastResult[RobustModel] = field(default_factory=LastResult)

    @property
    def count(self) -> float | None:
        """The components to fit, with None spelt out where all can be held."""
        n_features = self.rows.shape[1]
        narrow = self.n_components is None and n_features <= WIDE
        return n_features if narrow else self.n_components

    @property
    def block_length(self) -> int:
        """The number of rows that are fitted together."""
        count = self.n_components if isinstance(self.n_components, int) else 0
        return max(200, 20 * count)

    def _no_moments(self) -> Moments:
        n_features = self.rows.shape[1]
        count = self.count if isinstance(self.count, int) else MOST_ITERATED
        return Moments.empty(n_features, max_rank=automatic_rank(n_features, count))

    def started_from(self, fit: RobustFit) -> RobustStream:
        """Return the stream that continues a batch fit."""
        moments = fit.moments
        if isinstance(moments.scatter, Sketch) and len(moments.mean) <= WIDE:
            moments = replace(moments, scatter=ScatterMatrix.of(moments.scatter.factor))
        return replace(
            self,
            regimes=(Regime(self._no_moments().merged(moments), fit.model),),
            objectives=fit.descent.objectives,
            converged=fit.descent.converged,
            last=LastResult(fit.model, stale=False),
        )

    def extended(self, block: Array, weights: Array, decay: float) -> RobustStream:
        """Return the stream after more rows."""
        # These rows may wait a while, so refuse now what would fail later.
        with np.errstate(over="ignore"):
            refuse_overflow(float(weights @ squared_norms(block)))
        state, start = self, 0
        while start < len(block):
            span = slice(start, start + self.block_length - len(state.rows))
            n_new = len(weights[span])
            state = replace(
                state,
                rows=np.vstack([state.rows, block[span]]),
                weights=np.concatenate([state.weights, weights[span]]),
                discounts=np.concatenate(
                    [decay**n_new * state.discounts, ageing(n_new, decay)]
                ),
                fade=state.fade * decay**n_new,
                last=state.last.outdated(),
            )
            if len(state.rows) == self.block_length:
                state = state._flushed()
            start += n_new
        return state

    def _fit_waiting(self, discounts: Array, support: float) -> RobustFit:
        region = self.regimes[0].model.region if self.regimes else None
        dimension = self.n_components
        if region is not None and not isinstance(dimension, int):
            dimension = len(region.subspace.axes)
        return fit_robustly(
            LocalRows(self.rows),
            self.weights,
            discounts,
            self.count,
            self.rule,
            support,
            self.screened,
            dimension,
        )

    def _including_waiting(self, moments: Moments, memberships: Array) -> Moments:
        trust = self.discounts * memberships**self.rule.power
        return moments.including(LocalRows(self.rows), self.weights, trust)

    def _flushed(self) -> RobustStream:
        regimes = [
            Regime(old.moments.faded(self.fade), old.model) for old in self.regimes
        ]
        state = replace(self, fade=1.0)
        if self.weights.any():
            # By chance a block holds more than the stream's share of outliers.
            chance = 2 * np.sqrt(self.support * (1 - self.support) / len(self.rows))
            fit = self._fit_waiting(
                np.ones(len(self.rows)), max(self.support - chance, 0.5)
            )
            regimes = self._placed(regimes, fit)
            state.objectives, state.converged = (
                fit.descent.objectives,
                fit.descent.converged,
            )
        state.regimes = tuple(
            sorted(regimes, key=lambda regime: -regime.moments.weight)
        )
        state.rows, state.weights = self.rows[:0].copy(), np.empty(0)
        state.discounts = np.empty(0)
        return state

    def _placed(self, regimes: list[Regime], fit: RobustFit) -> list[Regime]:
        """Pool the block with the regime it matches, or else replace the lighter."""
        memberships = fit.prior * fit.descent.memberships
        for index, regime in enumerate(regimes):
            if regime.matches(self.rows, self.weights * fit.prior, fit.model):
                memberships = regime.reviewed(self.rows, memberships, fit.model)
                moments = self._including_waiting(regime.moments, memberships)
                regimes[index] = regime.joined(moments, fit.model, self.count)
                return regimes
        moments = self._including_waiting(self._no_moments(), memberships)
        model = replace(fit.model, subspace=Subspace.of(moments, self.count))
        return [*regimes[:1], Regime(moments, model)]

    def model(self) -> RobustModel:
        """Return the heavier regime's model, with the waiting rows counted."""
        return self.last.read(self._refitted)

    def _refitted(self, earlier: RobustModel | None) -> RobustModel:
        if self.regimes:
            model = self.regimes[0].model
            if len(self.rows):
                moments = self._including_waiting(
                    self.regimes[0].moments.faded(self.fade),
                    model.memberships(self.rows),
                )
                model = replace(model, subspace=Subspace.of(moments, self.count))
        elif (self.weights * self.discounts).any():
            fit = self._fit_waiting(self.discounts, self.support)
            model, self.objectives = fit.model, fit.descent.objectives
        else:
            subspace = Subspace.of(self._no_moments(), self.count)
            model = RobustModel(subspace, None, MembershipFunction(np.inf))
        if earlier is not None:
            model = replace(
                model, subspace=model.subspace.signed_like(earlier.subspace)
            )
        return model
