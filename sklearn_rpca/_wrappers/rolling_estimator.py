"""PCA of a moving window."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.calls import in_turn
from .._base.inner import (
    Inner,
    adjusted,
    copied,
    given,
    labelled,
    model_of,
    of_moments,
    setting,
    started,
    takes_moments,
    taught,
)
from .._base.parameters import parameters_of
from .._data.frames import as_frame, configured_library
from .._data.validation import Table, check_weights
from .._numerics.arrays import Array, ones, reciprocal, refuse_overflow
from .._numerics.eigen import orientation
from .._numerics.records import LastResult, override, record
from .._numerics.rows import WITH_GAPS, LocalRows, Report, Rows, has_gaps
from .._numerics.weights import Weights
from ..exceptions import quietly
from .estimator import Wrapper, inner_attribute, offered
from .window import Window, continuous_signs


@record("rolling")
@dataclass(slots=True)
class Rolling:
    """A window, an ``empty`` inner estimator, and the last fit with its signs."""

    window: Window
    empty: Any
    last: LastResult[tuple[Inner, Array]] = field(default_factory=LastResult)


class RollingPCA(Wrapper):
    """PCA of exactly the last ``window`` rows, with signs that stay continuous.

    Around an exact estimator a row costs an update of the moments. Any other estimator
    is fitted to the window again when a result is read. See :doc:`/wrappers`.

    Parameters
    ----------
    estimator : transformer, default=None
        The model of the window; it is cloned. None is ``StreamingPCA()``. It may not
        have a ``half_life``.
    window : int, default=250
        The number of rows. A row counts as one of them whatever its weight.

    Attributes
    ----------
    estimator_ : transformer
        The inner estimator, fitted to the window. Its own signs are not continuous.
    components_, correlation_loadings_ : ndarray of shape (n_components, n_features)
        Those of a linear inner estimator, with continuous signs.
    explained_variance_, explained_variance_ratio_, mean_, scale_, n_components_
        Those of ``estimator_``.
    n_samples_seen_ : int
        The number of rows seen, also those that have left the window.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    StreamingPCA : Its ``half_life`` forgets gradually, and keeps no rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import RollingPCA, StreamingPCA
    >>> X = load_iris().data
    >>> rolling = RollingPCA(StreamingPCA(2), window=50)
    >>> rolling.partial_fit_transform(X).shape
    (150, 2)
    >>> rolling.explained_variance_.round(3)
    array([0.695, 0.107])
    """

    _state: Rolling

    def __init__(self, estimator: Any = None, *, window: int = 250) -> None:
        self.estimator = estimator
        self.window = window

    def _check_template(self) -> None:
        inner = self._template()
        if setting(inner, "half_life") not in (None, np.inf):
            raise ValueError(
                "RollingPCA forgets by its window, so its estimator may not have a "
                "half_life. Use one of the two."
            )
        if setting(inner, "kernel") == "precomputed":
            raise ValueError("RollingPCA needs the rows, not a precomputed kernel.")

    @override
    def _start(self) -> None:
        self._check_template()
        size = self.n_features_in_
        window = Window(int(self._settings.window), np.empty((0, size)), np.empty(0))
        self._state = Rolling(window, started(self._template(), size))

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        self._update(rows, weights)
        self._fit_and_signs()

    def _follow_template(self) -> None:
        self._check_template()
        adjusted(self._state.empty, self._template())

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._follow_template()
        rows.fold(lambda _, block, counts: self._add(block, counts), None, weights)

    def _add(self, block: Array, weights: Array) -> None:
        # The fit is put off, so refuse now what would fail later.
        with np.errstate(over="ignore"):
            refuse_overflow(float(weights @ np.nansum(block**2, axis=1)))
        state = self._state
        window = state.window.followed_by(block, weights)
        self._state = replace(state, window=window, last=state.last.outdated())

    def _refitted(self) -> Inner:
        window = self._state.window
        empty = self._state.empty
        gappy = has_gaps(window.rows)
        reading = self._reading()._replace(single=getattr(self, "_single_", False))
        if not window.weights @ ~np.isnan(window.rows).all(axis=1):
            inner = copied(empty)
        elif takes_moments(empty) and not gappy:
            moments = window.moments(parameters_of(empty).center)
            inner = of_moments(empty, moments, len(window.rows), reading.single)
        else:
            rows = LocalRows(window.rows, reading)
            inner = taught(empty, "fit", rows, window.weights)
        model_of(inner)
        return labelled(inner, self)

    def _signed_like(self, earlier: tuple[Inner, Array] | None) -> tuple[Inner, Array]:
        inner = self._refitted()
        if earlier is None:
            return inner, np.ones(inner.n_components_)
        if hasattr(inner, "components_"):
            new = inner.components_
            old = earlier[0].components_
        else:
            rows = given(inner, LocalRows(self._state.window.rows))
            new = inner.transform(rows).T
            old = earlier[0].transform(rows).T
        return inner, orientation(new, old * earlier[1][:, None])

    def _fit_and_signs(self) -> tuple[Inner, Array]:
        return self._fitted._state.last.read(self._signed_like)

    @override
    def _maps(self) -> tuple[Array, Array]:
        flips = np.diag(self._fit_and_signs()[1])
        return flips, flips

    def _scored_together(self, block: Array, weights: Array) -> Array:
        """Score and learn the first rows that need no estimator of their own."""
        empty = self._state.empty
        done = 0
        parts = []
        if not (takes_moments(empty)):
            return np.empty((0, 0))
        if len(self._state.window.rows) <= block.shape[1] or has_gaps(
            self._state.window.rows
        ):
            return np.empty((0, 0))
        settings = parameters_of(empty)
        count = settings.n_components or block.shape[1]
        complete = int(np.argmax(np.append(np.isnan(block).any(axis=1), True)))
        if not isinstance(count, Integral) or complete < 2:
            return np.empty((0, 0))
        reference = self.components_
        while stride := min(self._state.window.stride, complete - done):
            span = slice(done, done + stride)
            found = self._state.window.decompositions(
                block[span],
                weights[span],
                settings.center,
                setting(empty, "standardize", False),
                self._single_,
            )
            if found is None:
                break
            deviations = found[0]
            variances = found[1][:, :count]
            axes = found[2][:, :count]
            signs = continuous_signs(axes, reference)
            scores = np.einsum("tij,tj->ti", axes, deviations) * signs
            parts.append(
                scores * np.sqrt(reciprocal(variances)) if settings.whiten else scores
            )
            self._add(block[span], weights[span])
            done = span.stop
            reference = axes[-1] * signs[-1][:, None]
        if not parts:
            return np.empty((0, 0))
        inner = self._refitted()
        last = LastResult(
            (inner, orientation(inner.components_, reference)), stale=False
        )
        self._state = replace(self._state, last=last)
        return np.concatenate(parts)

    def _scored(self, block: Array, weights: Array, width: int) -> Array:
        """Score each row under the window before it, and then learn it."""
        scores = np.zeros((len(block), width))
        done = 0
        while done < len(block):
            some = self._scored_together(block[done:], weights[done:])
            if not len(some):
                row = block[done : done + 1]
                some = np.zeros((1, 0))
                if self._state.window.weights.any():
                    inner, signs = self._fit_and_signs()
                    some = (
                        inner.transform(given(inner, LocalRows(row, WITH_GAPS))) * signs
                    )
                self._add(row, weights[done : done + 1])
            scores[done : done + len(some), : some.shape[1]] = some[:, :width]
            done += len(some)
        return scores

    @in_turn
    def partial_fit_transform(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Score each row under the window as it stood before that row, then learn it.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`. A Dask collection is refused.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores. The first row of a stream meets no model and scores zero, as
            does a component that a window lacks under a share of the variance.
        """
        draft, rows = self._next_draft(X)
        weights = check_weights(sample_weight, rows.in_order())
        draft._follow_template()
        count = setting(draft._state.empty, "n_components")
        width = (
            count if isinstance(count, Integral) else max(rows.n_columns, draft.window)
        )
        with quietly():
            scores = rows.collect(
                lambda block, counts: draft._scored(block, counts, int(width)),
                ones(rows.shape[0]) if weights is None else weights,
            )
        scores = scores[:, : draft.n_components_].astype(
            "f" if rows.dtype == "f" else "d"
        )
        names = draft.get_feature_names_out()
        self._commit(draft, rows.shape[0])
        return as_frame(configured_library(self), scores, names, X)

    @offered("to_sklearn")
    def to_sklearn(self) -> Any:
        """Return the present window's model in scikit-learn's own classes.

        Returns
        -------
        pipeline : Pipeline
            As from the inner estimator, with the signs of this one.
        """
        inner, signs = self._fit_and_signs()
        pipeline = inner.to_sklearn()
        pipeline[-1].components_ *= signs[:, None]
        return pipeline

    @property
    def estimator_(self) -> Inner:
        """The inner estimator, fitted to the window."""
        return self._fit_and_signs()[0]

    @property
    def components_(self) -> Array:
        """The principal axes as rows, with continuous signs."""
        inner, signs = self._fit_and_signs()
        return inner.components_ * signs[:, None]

    @property
    def correlation_loadings_(self) -> Array:
        """Each column's correlation with each score."""
        inner, signs = self._fit_and_signs()
        return inner.correlation_loadings_ * signs[:, None]

    explained_variance_ = inner_attribute("explained_variance_")
    explained_variance_ratio_ = inner_attribute("explained_variance_ratio_")
