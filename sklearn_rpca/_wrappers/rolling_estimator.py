"""PCA of a moving window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._base.calls import in_turn
from .._base.estimator import StreamEstimator
from .._base.export import with_steady
from .._base.inner import Inner, check_template, model_of, setting, takes_moments
from .._base.training import (
    adjusted,
    copied,
    given,
    labelled,
    of_moments,
    started,
    trained_copy,
)
from .._data.constraints import COUNT, TRANSFORMER, StrOptions
from .._data.frames import as_frame, configured_library
from .._data.validation import Table, check_weights
from .._numerics.arrays import Array, reciprocal, squared_norms
from .._numerics.eigen import orientation
from .._numerics.records import LastResult, override, record
from .._numerics.rows import (
    WITH_GAPS,
    LocalRows,
    Report,
    Rows,
    check_row_sizes,
    has_gaps,
)
from .._numerics.units import UnitChange, with_ties
from .._numerics.weights import Weights
from ..exceptions import quietly
from .estimator import Wrapper, inner_attribute, offered
from .window import Window

# The scores of some rows, and in a backtest their errors, components and shares.
Findings = tuple[Array, ...]
# The inner estimator of a window, and the sign of each of its components.
SignedFit = tuple[Inner, Array]
# Stands for every entry of one row.
_NO_VALUE = np.full(1, np.nan)
# Gaps are filled once for a stride of rows. Past this share of cells it gets shorter.
_FEW_GAPS = 0.01
# A column that is often missing needs this many values for each column for that.
_LEAST_VALUES = 10


@record
class Rolling:
    """A window, an ``empty`` inner estimator, and the last fit with its signs.

    ``anchor`` holds the components of the first full window, if the signs follow it.
    """

    window: Window
    empty: Any
    last: LastResult[SignedFit] = field(default_factory=LastResult)
    anchor: Array | None = None


def _stacked(parts: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Join the results of successive rows, cut or padded to one count of components."""
    whole = np.zeros(shape)
    first = 0
    for part in parts:
        part = part[:, : shape[1]] if part.ndim > 1 else part
        whole[first:][tuple(map(slice, part.shape))] = part
        first += len(part)
    return whole


class RollingPCA(Wrapper):
    """PCA of exactly the last ``window`` rows, with signs that do not jump.

    Around an exact estimator a row costs an update of the moments. Any other estimator
    is fitted to the window again when a result is read. See :doc:`/wrappers`.

    Parameters
    ----------
    estimator : transformer, default=None
        The model of the window; it is cloned. None is ``StreamingPCA()``. It may not
        have a ``half_life``.
    window : int, default=250
        The number of rows. A row counts as one of them whatever its weight.
    signs : {"anchored", "continuous"}, default="anchored"
        Whether each component is signed like that of the first full window, or like the
        one before it. Continuous signs can stay negated once two components have
        changed places. They serve until the window is full, and always for a kernel
        model.
    min_periods : int, default=None
        A row that has fewer rows before it gets NaN from :meth:`partial_fit_transform`
        and :meth:`backtest`.

    Attributes
    ----------
    estimator_ : transformer
        The inner estimator, fitted to the window. It has signs of its own.
    components_, correlation_loadings_ : ndarray of shape (n_components, n_features)
        Those of a linear inner estimator, with those signs.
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
    _adjustable = ("min_periods",)
    # A window is fitted afresh, so the inner estimator needs no such method.
    partial_fit = StreamEstimator.partial_fit
    _parameter_constraints = {
        "estimator": TRANSFORMER,
        "window": [COUNT],
        "signs": [StrOptions({"continuous", "anchored"})],
        "min_periods": [COUNT, None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        window: int = 250,
        signs: str = "anchored",
        min_periods: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.window = window
        self.signs = signs
        self.min_periods = min_periods

    def _follow_template(self) -> None:
        """Raise if the estimator cannot roll, or has changed in mid-stream."""
        inner = self._template()
        if setting(inner, "half_life") not in (None, np.inf):
            raise ValueError(
                "RollingPCA forgets by its window, so its estimator may not have a "
                "half_life. Use one of the two."
            )
        adjusted(self._state.empty, inner)

    @override
    def _start(self) -> None:
        size = self.n_features_in_
        window = Window(int(self._settings.window), np.empty((0, size)), np.empty(0))
        self._state = Rolling(window, started(check_template(self._template()), size))
        self._follow_template()

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        self._update(rows, weights)
        self._fit_and_signs()

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._follow_template()
        rows.fold(lambda _, block, counts: self._add(block, counts), None, weights)

    @override
    def _move(self, change: UnitChange) -> None:
        state = self._state
        window = replace(state.window, rows=change(state.window.rows))
        window.rounding = max(window.rounding, change.rounding)
        self._state = replace(state, window=window, last=state.last.outdated())

    def _add(self, block: Array, weights: Array) -> None:
        check_row_sizes(block, weights)
        state = self._state
        anchor = state.anchor
        room = state.window.room
        anchors = self._settings.signs == "anchored" and 0 < room <= len(block)
        if anchors and not setting(state.empty, "kernel"):
            first = state.window.updated(block[:room], weights[:room])
            anchor = self._fitted_to(first).components_
        window = state.window.updated(block, weights)
        self._state = Rolling(window, state.empty, state.last.outdated(), anchor)

    def _fitted_to(self, window: Window) -> Inner:
        empty = self._state.empty
        single = getattr(self, "_single_", False)
        n_rows, size = window.rows.shape
        if window.is_empty:
            inner = copied(empty)
        elif takes_moments(empty) and not has_gaps(window.rows):
            moments = window.moments(setting(empty, "center", True))
            inner = of_moments(empty, moments, n_rows, single)
        else:
            cells = with_ties(window.rows, window.rounding)
            rows = LocalRows(cells, self._reading()._replace(single=single))
            # Only a stream takes "mle" with fewer rows than columns.
            short = setting(empty, "n_components") == "mle" and n_rows < size
            method = "partial_fit" if short and takes_moments(empty) else "fit"
            inner = trained_copy(empty, method, rows, window.weights)
        model_of(inner)
        return labelled(inner, self)

    def _signed_like(self, earlier: SignedFit | None) -> SignedFit:
        state = self._state
        inner = self._fitted_to(state.window)
        if state.anchor is not None:
            return inner, orientation(inner.components_, state.anchor)
        if earlier is None:
            return inner, np.ones(inner.n_components_)
        if hasattr(inner, "components_"):
            new = inner.components_
            old = earlier[0].components_
        else:
            rows = given(inner, LocalRows(state.window.rows))
            new = inner.transform(rows).T
            old = earlier[0].transform(rows).T
        return inner, orientation(new, old * earlier[1][:, None])

    def _fit_and_signs(self) -> SignedFit:
        return self._fitted._state.last.read(self._signed_like)

    @override
    def _maps(self) -> tuple[Array, Array]:
        flips = np.diag(self._fit_and_signs()[1])
        return flips, flips

    def _scored_together(self, block: Array, weights: Array) -> Findings | None:
        """Score and learn a stride of rows that need no estimator of their own."""
        state = self._state
        window = state.window
        empty = state.empty
        size = block.shape[1]
        count = setting(empty, "n_components") or size
        stride = min(window.stride, len(block))
        exact = takes_moments(empty) and isinstance(count, Integral)
        if not exact or len(window.rows) <= size or stride < 2:
            return None
        filled = np.concatenate([window.rows, block[:stride]])
        gaps = np.isnan(filled)
        stride = int(np.ceil(stride / max(gaps.mean() / _FEW_GAPS, 1) ** 0.5))
        rows = block[:stride]
        weights = weights[:stride]
        filled = filled[: len(window.rows) + stride]
        gaps = gaps[: len(filled)]
        if stride < 2 or gaps.all(axis=1).any():
            return None
        lacking = np.zeros((size, size))
        if gaps.any():
            subspace: Any = model_of(self.estimator_)
            # A column with few values left can change its relations with each row.
            staying = ~gaps[stride:-stride]
            if staying.sum(axis=0).min() < min(
                _LEAST_VALUES * size, 0.8 * len(staying)
            ):
                return None
            if not subspace.imputer.known.all():
                return None
            counted = np.append(window.weights, 0 * weights)
            filled, lacking = subspace.imputer.predictor().expect(filled, counted)
        found = replace(window, rows=filled[:-stride]).decompositions(
            filled[-stride:],
            weights,
            setting(empty, "center", True),
            setting(empty, "standardize", False),
            self._single_,
            lacking if lacking.ndim == 2 else np.diag(lacking),
        )
        if found is None:
            return None
        deviations, scales, variances, axes = found
        axes = axes[:, :count]
        earlier = state.anchor
        if earlier is None:
            earlier = np.concatenate([[self.components_], axes[:-1]])
        signs = np.where((axes * earlier).sum(axis=2, keepdims=True) < 0, -1, 1)
        axes = axes * (signs.cumprod(axis=0) if state.anchor is None else signs)
        scores = np.einsum("tij,tj->ti", axes, deviations)
        misfits = (deviations - np.einsum("ti,tij->tj", scores, axes)) * scales
        errors = squared_norms(misfits * ~gaps[-stride:])
        leading = variances[:, :count]
        shares = leading * reciprocal(variances.sum(axis=1, keepdims=True))
        if setting(empty, "whiten"):
            scores *= np.sqrt(reciprocal(leading))
        self._add(rows, weights)
        if self._state.anchor is None:
            inner = self._fitted_to(self._state.window)
            self._state.last = LastResult(
                (inner, orientation(inner.components_, axes[-1])), False
            )
        return scores, errors, axes, shares

    def _is_short(self, window: Window) -> bool:
        """Tell whether another library's model needs more rows than the window has."""
        if isinstance(empty := self._state.empty, StreamEstimator):
            return False
        count = setting(empty, "n_components")
        least = self.n_features_in_ if count == "mle" else max(int(count or 0), 2)
        return bool(np.count_nonzero(window.weights) < least)

    def _scored(self, block: Array, weights: Array, in_full: bool) -> Findings:
        """Score and learn the first row of a block, or as many as go together."""
        window = self._state.window
        row = block[:1]
        found: Findings
        if window.n_seen < (self._settings.min_periods or 0):
            found = _NO_VALUE, _NO_VALUE, _NO_VALUE, _NO_VALUE
            # A fit at the end of a chunk must not set the signs of the first scores.
            self._state.last = LastResult()
        elif window.is_empty or self._is_short(window):
            found = np.zeros(1), _NO_VALUE, _NO_VALUE, _NO_VALUE
        elif together := self._scored_together(block, weights):
            return together
        else:
            inner, signs = self._fit_and_signs()
            found = (inner.transform(given(inner, LocalRows(row, WITH_GAPS))) * signs,)
            if in_full:
                model = model_of(inner)
                # A column that the window lacks has no value to be compared with.
                known = np.where(np.isnan(window.rows).all(axis=0), np.nan, row)
                error = _NO_VALUE if np.isnan(known).all() else model.errors(known)
                found += error, self.components_[None], model.shares[None]
        self._add(row, weights[:1])
        return found

    def _followed(self, X: Table, sample_weight: Any, in_full: bool) -> list[Any]:
        """Learn rows one by one; return their scores, or all that a backtest holds."""
        draft, rows = self._next_draft(X)
        weights = check_weights(sample_weight, rows.in_order())
        draft._follow_template()
        n_rows, size = rows.shape
        if in_full and setting(draft._state.empty, "kernel"):
            raise ValueError("A kernel model has no components to backtest.")
        findings: list[Findings] = []

        def step(_: None, block: Array, counts: Array) -> None:
            done = 0
            while done < len(block):
                found = draft._scored(block[done:], counts[done:], in_full)
                findings.append(found[: 4 if in_full else 1])
                done += len(found[0])

        with quietly():
            rows.fold(step, None, weights)
        width = draft.n_components_
        shapes = [(width,), (), (width, size), (width,)]
        results = [
            _stacked(parts, (n_rows, *shape))
            for parts, shape in zip(zip(*findings), shapes)
        ]
        scores = results[0].astype("f" if rows.dtype == "f" else "d", copy=False)
        results[0] = as_frame(
            configured_library(self), scores, draft.get_feature_names_out(), X
        )
        self._commit(draft, n_rows)
        return results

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
            The scores. A row that comes before the window can be fitted scores zero, as
            does a component that a window lacks under a share of the variance.
        """
        return self._followed(X, sample_weight, in_full=False)[0]

    @in_turn
    def backtest(self, X: Table, *, sample_weight: ArrayLike | None = None) -> Bunch:
        """Do as :meth:`partial_fit_transform`, and keep the model that each row met.

        Parameters
        ----------
        X, sample_weight
            As for :meth:`fit`. A Dask collection is refused.

        Returns
        -------
        results : Bunch
            For each row, from the window before it: its ``scores``; its squared
            distance from the subspace in the units of X, in ``errors``; the
            ``components``, in shape (n_samples, n_components, n_features); and their
            ``explained_variance_ratio``. The last three are NaN for the very first row,
            as is the error of an empty one, and all are before ``min_periods``. If
            ``n_components`` is a share, the last window sets the width, and a window
            with fewer components gives zeros.
        """
        names = "scores", "errors", "components", "explained_variance_ratio"
        return Bunch(**dict(zip(names, self._followed(X, sample_weight, in_full=True))))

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
        return with_steady(pipeline, self._steady())

    @property
    def estimator_(self) -> Inner:
        """The inner estimator, fitted to the window."""
        return self._fit_and_signs()[0]

    @property
    def components_(self) -> Array:
        """The principal axes as rows, with those signs."""
        inner, signs = self._fit_and_signs()
        return inner.components_ * signs[:, None]

    @property
    def correlation_loadings_(self) -> Array:
        """Each column's correlation with each score."""
        inner, signs = self._fit_and_signs()
        return inner.correlation_loadings_ * signs[:, None]

    explained_variance_ = inner_attribute("explained_variance_")
    explained_variance_ratio_ = inner_attribute("explained_variance_ratio_")
