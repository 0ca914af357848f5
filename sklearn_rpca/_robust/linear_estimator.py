"""What the robust linear estimators share: one fit, one stream and one score."""

from dataclasses import replace

import numpy as np

from .._base.linear import LinearTransformer, warn_of_short_em
from .._base.settings import RobustLinearSettings
from .._base.transformer import REFUSED
from .._data.validation import Table
from .._gaps.moments import has_converged
from .._linear.moments import Observed
from .._linear.subspace import Subspace
from .._numerics.arrays import Array, ones
from .._numerics.rows import Report, Rows
from .._numerics.weights import Weights, ageing, half_life_of
from .._statistics.limits import sampled_limit
from .descent import LinearModel
from .fuzzy_estimator import FuzzyTransformer
from .sample import patience
from .stream import RobustStream


class RobustLinearTransformer(
    FuzzyTransformer[LinearModel, RobustStream[LinearModel]],
    LinearTransformer[RobustStream[LinearModel]],
):
    """A transformer whose state is a ``RobustStream``."""

    _settings: RobustLinearSettings

    def _warn_of_doubts(self) -> None:
        """Say what there is to say about a batch fit."""

    def _has_outage(self, rows: Rows) -> bool:
        """Tell whether the table ends in an outage, which only a stream can bridge."""
        n_rows = rows.shape[0]
        most = patience(half_life_of(self._decay()))
        if not rows.reading.gaps or n_rows <= most:
            return False
        places = np.arange(n_rows)
        early, late = (
            Observed.of(rows, 1.0 * own).totals > 0
            for own in (places < n_rows - most, places >= n_rows - most)
        )
        return bool((early & ~late).any())

    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        weights = ones(rows.shape[0]) if weights is None else weights
        if self._has_outage(rows):
            self._update(rows, weights)
            self.memberships_ = rows.collect(self._robust_model().memberships)
            return
        discounts = ageing(rows.shape[0], self._decay())
        fit = self._state.recipe.fit(rows, weights, discounts, report)
        self._state = self._state.started_from(fit, rows, weights, discounts)
        self.memberships_ = fit.memberships
        self._warn_of_doubts()
        if not has_converged(fit.moments):
            warn_of_short_em()
        if not fit.converged:
            self._warn_of_short_descent()

    def _update(self, rows: Rows, weights: Weights | None) -> None:
        decay = self._decay()
        self._state = rows.fold(
            lambda state, block, counts: state.extended(block, counts, decay),
            replace(self._state, single=rows.reading.single)
            if rows.reading.single is not self._state.single
            else self._state,
            weights,
        )

    def _stream(self) -> RobustStream[LinearModel]:
        return self._fitted_state()

    def _model(self) -> Subspace:
        stale = self._stream().last.stale
        model = self._robust_model()
        if stale and self._state.ran_out_of_passes:
            warn_of_short_em()
        return model.subspace

    def _sampled_rows(self) -> tuple[Array, Array]:
        """Return the sample, drawn to vary as complete rows do, and its weights."""
        sample = self._fitted_state().sample()
        rows = sample.rows
        weights = sample.weights * sample.fitting_discounts()
        imputer = self._model().imputer
        return rows if imputer is None or not len(rows) else imputer.draw(
            rows, 0
        ), weights

    def _trusted_rows(self) -> tuple[Array, Array, Array]:
        """Return the sample, with no weight for a refused row, and its memberships."""
        rows, weights = self._sampled_rows()
        memberships = self._robust_model().memberships(rows)
        return rows, weights * (memberships >= REFUSED), memberships

    def _q_cutoff(self, alpha: float) -> float:
        return sampled_limit(self._model(), *self._trusted_rows(), alpha)

    def _column_squares(self) -> Array:
        model = self._model()
        if model.diagonal is not None:
            return model.diagonal
        # A model of an older format has only its sample to tell what lies off the axes.
        rows, weights, _ = self._trusted_rows()
        off = weights @ model.split(rows)[1] ** 2
        return model.values @ model.axes**2 + off * model.residual / (off.sum() or 1.0)

    def score(self, X: Table, y: object = None) -> float:
        """Return the mean log-likelihood of the best ``support_fraction`` of the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Held-out rows, which may hold outliers too.
        y : None
            Ignored.

        Returns
        -------
        score : float
            Higher is better. Comparable between models of one ``support_fraction``.
        """
        likelihoods = np.sort(self._log_likelihoods(X))
        n_dropped = int((1 - self._state.recipe.support) * len(likelihoods) + 1e-9)
        return float(likelihoods[n_dropped:].mean())
