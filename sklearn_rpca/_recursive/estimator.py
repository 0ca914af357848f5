"""Recursive PCA and its modified form."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.calls import in_turn
from .._base.linear import LinearTransformer
from .._base.parameters import is_unchanged
from .._data.constraints import FRACTION, HALF_LIFE, MISSING, N_COMPONENTS
from .._data.frames import as_frame, configured_library
from .._data.validation import Table, check_weights, few_checked_rows
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix
from .._numerics.arrays import WIDE, Array, ones
from .._numerics.records import override
from .._numerics.rows import WITH_GAPS, LocalRows, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Weights
from .._streaming.exact_estimator import ExactTransformer
from ..exceptions import warn
from .recursion import STEPS_PER_DECOMPOSITION, Recursion

# Past this departure from orthogonality, scores are visibly wrong.
_LOST_ORTHOGONALITY = 1e-2


class _RecursiveTransformer(ExactTransformer):
    """Chooses between the compiled row loop and one decomposition per chunk."""

    _state: Recursion
    _modified: bool
    _parameter_constraints = {
        "n_components": N_COMPONENTS,
        "tol": [FRACTION, None],
        "half_life": HALF_LIFE,
        "center": ["boolean"],
        "whiten": ["boolean"],
        "missing": MISSING,
        "verbose": ["verbose"],
    }
    _adjustable = (*LinearTransformer._adjustable, "tol")

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        tol: float | None = 1e-4,
        half_life: float | None = None,
        center: bool = True,
        whiten: bool = False,
        missing: str = "raise",
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.half_life = half_life
        self.center = center
        self.whiten = whiten
        self.missing = missing
        self.verbose = verbose

    @override
    def _start(self) -> None:
        if self.n_features_in_ > WIDE:
            raise ValueError(
                f"{type(self).__name__} carries every eigenvector, so it takes at most "
                f"{WIDE} features; X has {self.n_features_in_}. Use StreamingPCA."
            )
        moments = Moments.empty(self.n_features_in_, center=bool(self._settings.center))
        self._state = Recursion(
            moments, self._requested_components(), imputes=self._reading().gaps
        )

    def _can_step(self, rows: Rows) -> bool:
        """Tell whether the rows are complete, as the compiled loop needs them."""
        state = self._state
        if not state.imputes or (
            isinstance(state.moments, Moments) and not rows.has_gaps()
        ):
            return True
        if self._settings.tol is None:
            raise ValueError(
                "The printed recursion (tol=None) has no step for a row with missing "
                "cells. Set tol to a number."
            )
        return False

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        few = rows.stored() is not None and rows.shape[0] < STEPS_PER_DECOMPOSITION
        few = few and not (self._state.has_moved or self._state.is_short)
        cheap = self._settings.tol is None or few
        if cheap and self._can_step(rows) and self._state.moments.expected().weight > 0:
            self._step(rows, weights, 0)
        else:
            super()._update(rows, weights)

    @override
    def _move(self, change: UnitChange) -> None:
        super()._move(change)
        self._state.has_moved = True

    @override
    def _learnt_directly(self, X: Table) -> bool:
        known = self.__dict__
        if (block := few_checked_rows(known, X, STEPS_PER_DECOMPOSITION)) is None:
            # The printed recursion steps through every row of any chunk.
            printed = getattr(known.get("_settings"), "tol", None) is None
            return not printed and super()._learnt_directly(X)
        state = self._state
        settings = self._settings
        moments = state.moments
        tol = settings.tol
        ready = (
            tol
            and type(moments) is Moments
            and moments.weight > 0
            and not state.has_moved
            and (type(moments.scatter) is ScatterMatrix or not state.is_short)
        )
        if not ready or settings.verbose or not is_unchanged(self, vars(settings)):
            return False
        decay = self._decay()
        state = state.updated_row_by_row(
            block, None, decay, tol, self._modified, None, False
        )
        self._state = state
        self.n_samples_seen_ = self.n_samples_seen_ + len(block)
        return True

    @override
    def _transformed(self, X: Table) -> Any:
        block = few_checked_rows(self.__dict__, X, STEPS_PER_DECOMPOSITION)
        if block is not None and not (
            self._settings.whiten or "_steady_" in vars(self)
        ):
            state = self._state
            if type(count := state.n_components) is int:
                return state.scores(count, block)
        return super()._transformed(X)

    def _scored_and_learnt(
        self, rows: Rows, weights: Weights | None, n_scores: int
    ) -> Array:
        size = self.n_features_in_
        is_short = self._state.is_short and max(rows.shape[0], n_scores) < size / 2
        if self._can_step(rows) and not (is_short and self._settings.tol):
            return self._step(rows, weights, n_scores)

        whiten = self._settings.whiten

        def step(block: Array, counts: Array) -> Array:
            scores = np.empty((len(block), n_scores))
            for index, row in enumerate(block[:, None]):
                model = self._state.subspace(n_scores)
                seen = self._state.moments.expected().weight > 0
                scores[index] = seen * model.scores(row, whiten)
                self._update(LocalRows(row, WITH_GAPS), counts[index : index + 1])
            return scores

        return rows.collect(step, ones(rows.shape[0]) if weights is None else weights)

    def _step(self, rows: Rows, weights: Weights | None, n_scores: int) -> Array:
        decay = self._decay()
        settings = self._settings

        def step(block: Array, block_weights: Weights | None = None) -> Array:
            scores = np.empty((len(block), n_scores))
            self._state = self._state.updated_row_by_row(
                block,
                block_weights,
                decay,
                settings.tol,
                self._modified,
                scores,
                settings.whiten,
            )
            return scores

        rows = rows.in_order()
        scores = rows.collect(step) if weights is None else rows.collect(step, weights)
        if self._settings.tol is None:
            self._warn_once_if_skewed()
        return scores

    def _warn_once_if_skewed(self) -> None:
        state = self._state
        if state.warned or state.drift < _LOST_ORTHOGONALITY / 4:
            return
        error = state.orthogonality_error()
        if error > _LOST_ORTHOGONALITY:
            warn(
                "The printed recursion (tol=None) has lost orthogonality by "
                f"{error:.2g}: it needs well separated eigenvalues and a large first "
                "fit. Set tol to a number to keep the result accurate.",
                RuntimeWarning,
            )
            state.warned = True

    @in_turn
    def partial_fit_transform(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Score each row under the model as it stood before that row, then learn it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, oldest first.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores. The first row of a stream meets no model and scores zero.
        """
        draft, rows = self._next_draft(X)
        weights = check_weights(sample_weight, rows.in_order())
        count = draft._state.n_components
        width = count if isinstance(count, int) else draft.n_features_in_
        scores = draft._scored_and_learnt(rows, weights, width)
        if isinstance(count, float | str):
            scores = scores[:, : draft.n_components_].copy()
        if rows.dtype == np.float32:
            scores = scores.astype(np.float32)
        library = configured_library(self)
        if library != "default":
            scores = as_frame(library, scores, draft.get_feature_names_out(), X)
        self._commit(draft, rows.shape[0])
        return scores

    @property
    def drift_(self) -> float:
        """The error allowed to build up since the last full decomposition."""
        return self._fitted._state.drift

    @property
    def n_perturbation_steps_(self) -> int:
        """The number of rows learnt by the paper's first-order step."""
        return self._fitted._state.counts[0]

    @property
    def n_rank_one_steps_(self) -> int:
        """The number of rows learnt by the exact rank-one step."""
        return self._fitted._state.counts[1]

    @property
    def n_decompositions_(self) -> int:
        """The number of full decompositions so far."""
        return self._fitted._state.counts[2]


class RecursivePCA(_RecursiveTransformer):
    """Recursive PCA (Erdogmus et al. 2004): eigenvectors updated row by row.

    Each row turns the eigenvectors by a first-order perturbation, and adds its squared
    scores to the eigenvalues. Where that would be less accurate than ``tol``, an exact
    rank-one step or a full decomposition takes its place. Also exported as ``RPCA``.

    Read more in :doc:`/recursive_pca`.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count, a share of the variance in (0, 1), or None for one per feature. All
        eigenvectors are carried in any case, so X may have at most 2,048 features.
    tol : float or None, default=1e-4
        The most drift that may build up, in orthogonality and in relative eigenvalues.
        None runs the printed recursion on every row after the first chunk.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    center : bool, default=True
        Whether to subtract the running mean. The papers do not.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    missing : {"raise", "impute"}, default="raise"
        Whether to refuse missing cells, or to learn from the observed ones by EM.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes, by falling variance.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis, and its share of the total.
    correlation_loadings_ : ndarray of shape (n_components, n_features)
        Each column's correlation with each score.
    singular_values_ : ndarray of shape (n_components,)
        Those of the centred, weighted rows.
    mean_, scale_ : ndarray of shape (n_features,)
        The centre, and what each column is divided by.
    noise_variance_ : float
        The mean variance of the directions left out.
    n_components_ : int
        The number of components.
    drift_ : float
        The error that has built up since the last full decomposition.
    n_perturbation_steps_, n_rank_one_steps_, n_decompositions_ : int
        How often each route has been taken.
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    ModifiedRecursivePCA : The same turn, with more accurate eigenvalues.
    StreamingPCA : For chunks of rows, and for over 2,048 features.

    References
    ----------
    Kim, Kim and Kim (2011). A study of modified recursive PCA (in Korean), whose
    account of Erdogmus, Rao, Peddaneni, Hegde and Principe (2004) is followed here.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import RecursivePCA
    >>> pca = RecursivePCA(2)
    >>> pca.partial_fit_transform(load_iris().data).shape
    (150, 2)
    >>> pca.explained_variance_.round(3)
    array([4.228, 0.243])
    """

    _modified = False


class ModifiedRecursivePCA(_RecursiveTransformer):
    """Modified recursive PCA (Kim, Kim and Kim 2011).

    It turns the eigenvectors Q as :class:`RecursivePCA` does, then takes the
    eigenvalues from the running covariance R, as the diagonal of Q'RQ. That costs one
    more matrix product and makes them far more accurate. Also exported as ``MRPCA``.

    Read more in :doc:`/recursive_pca`.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count, a share of the variance in (0, 1), or None for one per feature. X may
        have at most 2,048 features.
    tol : float or None, default=1e-4
        The most drift that may build up. None runs table 2.1 of the paper on every row
        after the first chunk.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    center : bool, default=True
        Whether to subtract the running mean. The paper does not.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    missing : {"raise", "impute"}, default="raise"
        Whether to refuse missing cells, or to learn from the observed ones by EM.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes, by falling variance.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis, and its share of the total.
    correlation_loadings_ : ndarray of shape (n_components, n_features)
        Each column's correlation with each score.
    singular_values_ : ndarray of shape (n_components,)
        Those of the centred, weighted rows.
    mean_, scale_ : ndarray of shape (n_features,)
        The centre, and what each column is divided by.
    noise_variance_ : float
        The mean variance of the directions left out.
    n_components_ : int
        The number of components.
    drift_ : float
        The error that has built up since the last full decomposition.
    n_perturbation_steps_, n_rank_one_steps_, n_decompositions_ : int
        How often each route has been taken.
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    RecursivePCA : The recursion that this one modifies.
    StreamingPCA : For chunks of rows, and for over 2,048 features.

    References
    ----------
    Kim, Kim and Kim (2011). A study of modified recursive PCA (in Korean), table 2.1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import ModifiedRecursivePCA
    >>> pca = ModifiedRecursivePCA(2)
    >>> for row in load_iris().data:
    ...     _ = pca.partial_fit([row])
    >>> pca.explained_variance_.round(3)
    array([4.228, 0.243])
    """

    _modified = True
