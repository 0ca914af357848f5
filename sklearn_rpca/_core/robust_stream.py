"""RF-PCA2 on a stream: robust fits of blocks, pooled into two rival regimes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .arrays import WIDE, Array, squared_norms
from .fuzzy import FuzzyRule, Softness
from .moments import Moments, ageing, automatic_rank, refuse_overflow
from .robust import RobustFit, RobustModel, fit_robustly
from .rows import LocalRows
from .screen import Gate
from .spread import Scatter, Sketch
from .subspace import Subspace
from .weighted import quantile
from .weighted_pca import MOST_ITERATED

# How far the margins of a gate are stretched when two fits are compared.
_SLACK = 2.0


def _blend(old: float, new: float, share: float) -> float:
    """Move towards a new value, which one odd block cannot drag far."""
    return old + share * (min(new, 4 * old or new) - old)


@dataclass(slots=True)
class Regime:
    """The pooled moments of blocks that agree, and the model that they give."""

    moments: Moments
    model: RobustModel

    def matches(self, block: Array, trusted: Array, other: RobustModel) -> bool:
        """Tell whether a block's trusted rows and this regime accept each other."""
        ours, theirs = self.model.gate, other.gate
        if ours is None or theirs is None:
            return True
        if not quantile(1.0 * ours.admits(block, _SLACK), trusted):
            return False
        subspace, spread = theirs.subspace, self.moments.spread
        total = spread.diagonal.sum()
        inside = np.vdot(spread.multiply(subspace.axes), subspace.axes)
        weight = self.moments.weight or 1.0
        error = (total - inside) / weight + subspace.errors(self.moments.mean[None])[0]
        # The second test is what remains when the subspace leaves no residual.
        return bool(
            error <= theirs.stretched_limit(_SLACK) + 1e-9 * total / weight
            and total / weight <= 25 * (subspace.variances.sum() + theirs.error_limit)
        )

    def reviewed(self, block: Array, memberships: Array, other: RobustModel) -> Array:
        """Correct a block's own memberships by what this regime's many rows show."""
        ours, theirs = self.model.gate, other.gate
        if ours is None or theirs is None:
            return memberships
        # A wall may be an accident of one block, so each block brings its own.
        ours = replace(ours, walls=theirs.walls)
        familiar = replace(self.model, gate=ours).memberships(block)
        return np.where(
            memberships > 0, memberships * ours.admits(block, _SLACK), familiar
        )

    def joined(
        self, moments: Moments, other: RobustModel, count: float | None
    ) -> Regime:
        """Return the regime with these moments, its limits moved towards a block's."""
        share = 1 - self.moments.weight / (moments.weight or 1.0)
        subspace = Subspace.of(moments, count)
        ours, theirs = self.model.gate, other.gate
        gate = theirs or ours
        if ours is not None and theirs is not None:
            n_axes = len(theirs.subspace.axes)
            gated = subspace if n_axes == count else Subspace.of(moments, n_axes)
            gate = Gate(
                gated.trimmed(),
                _blend(ours.typical_error, theirs.typical_error, share),
                _blend(ours.error_limit, theirs.error_limit, share),
                _blend(ours.distance_limit, theirs.distance_limit, share),
                theirs.walls,
            )
        old, new = self.model.softness, other.softness
        softness = Softness(
            _blend(old.scale, new.scale, share), _blend(old.offset, new.offset, share)
        )
        return Regime(moments, RobustModel(subspace, gate, softness))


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
    last: RobustModel | None = None
    stale: bool = True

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
        if isinstance(moments.spread, Sketch) and len(moments.mean) <= WIDE:
            moments = replace(moments, spread=Scatter.of(moments.spread.factor))
        return replace(
            self,
            regimes=(Regime(self._no_moments().merged(moments), fit.model),),
            objectives=fit.descent.objectives,
            converged=fit.descent.converged,
            last=fit.model,
            stale=False,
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
                stale=True,
            )
            if len(state.rows) == self.block_length:
                state = state._flushed()
            start += n_new
        return state

    def _fit_waiting(self, discounts: Array, support: float) -> RobustFit:
        gate = self.regimes[0].model.gate if self.regimes else None
        dimension = self.n_components
        if gate is not None and not isinstance(dimension, int):
            dimension = len(gate.subspace.axes)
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
        if self.last is not None and not self.stale:
            return self.last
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
            model = RobustModel(subspace, None, Softness(np.inf))
        if self.last is not None:
            model = replace(
                model, subspace=model.subspace.signed_like(self.last.subspace)
            )
        self.last, self.stale = model, False
        return model
