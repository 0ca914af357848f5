"""Classification by a model of each class."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, column_or_1d

from .._base.calls import in_turn, reporting, with_callbacks
from .._base.estimator import StreamEstimator
from .._base.inner import copied, labelled, reading_of
from .._data.frames import labelled_like, listed
from .._data.validation import Table, check_rows
from .._monitoring.estimator import PCAMonitor
from .._numerics.arrays import Array
from .._numerics.records import override
from .._numerics.rows import LocalRows, Reading, Rows
from .._statistics.sampling import N_FOLDS
from .._streaming.estimator import StreamingPCA
from ..exceptions import quietly, warn


def _has_limits(monitor: PCAMonitor) -> bool:
    if not monitor.__sklearn_is_fitted__():
        return False
    varies = monitor.estimator_.explained_variance_.any()
    return bool(np.isfinite(monitor.t2_limit_ if varies else monitor.q_limit_))


class SIMCAClassifier(ClassifierMixin, StreamEstimator):
    """Soft independent modelling of class analogy: a PCA model with limits per class.

    Each class gets a :class:`PCAMonitor`, so a sample can fit one class, several or
    none. See :doc:`/wrappers`.

    Parameters
    ----------
    estimator : transformer of this package, default=None
        The model of a class; it is cloned. None is ``StreamingPCA(0.85)``. A robust one
        withstands wrong labels, and one that takes gaps lets this take them too.
    alpha : float, default=0.01
        The share of a class's new rows that it rejects.
    scale : bool, default=True
        Whether each class gives its columns unit variance. Use False for spectra or
        images, whose columns share one unit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    monitors_ : list of PCAMonitor
        The monitor of each class, for its statistics and contributions.
    n_samples_seen_ : int
        The number of rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import SIMCAClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> simca = SIMCAClassifier().fit(X, y)
    >>> simca.accepts([X[0], [9.0, 0.5, 1.0, 3.0]])
    array([[ True, False, False],
           [False, False, False]])
    """

    classes_: Array

    def __init__(
        self, estimator: Any = None, *, alpha: float = 0.01, scale: bool = True
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.scale = scale

    def _new_monitor(self) -> PCAMonitor:
        settings = self._settings
        monitor = PCAMonitor(
            self._template(), alpha=settings.alpha, scale=settings.scale
        )
        return clone(monitor)

    @override
    def _reading(self) -> Reading:
        return reading_of(self._settings.estimator)

    @override
    def _start(self) -> None:
        self._state = ()

    @override
    def _default(self, name: str) -> Any:
        return StreamingPCA(0.85)

    def _learn(
        self, rows: Rows, y: Any, classes: Any, method: str
    ) -> tuple[SIMCAClassifier, int]:
        """Return a copy whose monitors have learnt the rows of their classes."""
        self = self._copy()
        if y is None:
            raise ValueError(
                "SIMCAClassifier requires y to be passed, but the target y is None."
            )
        y = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
        )
        check_classification_targets(y)
        if len(y) != rows.shape[0]:
            raise ValueError(f"y has {len(y)} labels, but X has {rows.shape[0]} rows.")
        if classes is not None and (strange := ~np.isin(y, classes)).any():
            raise ValueError(
                f"y holds {y[strange].tolist()[0]!r}, which is not in classes."
            )
        rows.check()
        known = getattr(self, "classes_", y[:0])
        earlier = dict(zip(known.tolist(), self._state))
        self.classes_ = unique_labels(
            *(part for part in (known, y, classes) if part is not None and len(part))
        )
        monitors = []
        for label in self.classes_.tolist():
            monitor = (
                copied(earlier[label]) if label in earlier else self._new_monitor()
            )
            if len(places := np.flatnonzero(y == label)):
                monitor.estimator = self._new_monitor().estimator
                # A monitor's warnings speak of a history in order of time.
                with quietly():
                    getattr(monitor, method)(LocalRows(rows.take(places), rows.reading))
                labelled(monitor, self)
            monitors.append(monitor)
        self._state = tuple(monitors)
        return self, len(y)

    @with_callbacks
    def _fitted_classes(self, X: Table, y: ArrayLike) -> tuple[SIMCAClassifier, int]:
        draft, rows = self._fresh_draft(X)
        with reporting(self, draft, 1, X, y) as report:
            found = rows.together(partial(draft._learn, classes=None, method="fit"), y)
            vars(draft).update(vars(found[0]))
            report("classes fitted")
        return found

    def _too_small(self) -> str | None:
        """Return a message that names the classes without limits, if there are any."""
        lacking = [not _has_limits(monitor) for monitor in self._fitted._state]
        if not any(lacking):
            return None
        return (
            f"Class {listed(self.classes_.tolist(), lacking)} has too few rows to set "
            f"limits. A class needs at least {N_FOLDS}, and more than it has "
            "components."
        )

    @in_turn
    def fit(self, X: Table, y: ArrayLike) -> SIMCAClassifier:
        """Forget everything, and fit a model with limits to each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Those of one class are held in memory at a time.
        y : array-like of shape (n_samples,)
            Their classes. One that is too small for limits is refused, unless the mean
            class has under 20 rows; then only :meth:`accepts` refuses.

        Returns
        -------
        self : object
            The fitted classifier. A call that fails leaves it as it was.
        """
        draft, n_rows = self._fitted_classes(X, y)
        if message := draft._too_small():
            if n_rows >= 2 * N_FOLDS * len(draft.classes_):
                raise ValueError(message)
            warn(message)
        return self._commit(draft, n_rows)

    @in_turn
    def partial_fit(
        self, X: Table, y: ArrayLike, classes: ArrayLike | None = None
    ) -> SIMCAClassifier:
        """Learn from one more chunk. A class may first appear in any chunk.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        classes : array-like of shape (n_classes,), default=None
            All classes, if they are known beforehand.

        Returns
        -------
        self : object
            The updated classifier. A call that fails leaves it as it was.
        """
        draft, rows = self._next_draft(X)
        learn = partial(draft._learn, classes=classes, method="partial_fit")
        return self._commit(*rows.together(learn, y))

    def _distances(self, X: Table) -> Array:
        """Return how many limits each row lies from each class."""
        monitors = self._fitted._state
        rows = check_rows(self, X)
        ready = [_has_limits(monitor) for monitor in monitors]

        def distances(block: Array) -> Array:
            found = np.full((len(block), len(monitors)), np.finfo(float).max / 2)
            for at, monitor in enumerate(monitors):
                if ready[at]:
                    found[:, at] = -monitor.score_samples(
                        LocalRows(block, rows.reading)
                    )
                elif not any(ready) and monitor.__sklearn_is_fitted__():
                    # Until a class has limits, the nearest centre must do.
                    found[:, at] = np.nansum((block - monitor.center_) ** 2, axis=1)
            return found

        return rows.collect(distances)

    def decision_function(self, X: Table) -> Array:
        """Return each row's margin to the nearer limit of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        margins : ndarray of shape (n_samples, n_classes) or (n_samples,)
            At least 0 where a class accepts a row. For two classes it is the second
            one's margin less the first one's, as scikit-learn requires.
        """
        margins = 1 - self._distances(X)
        return margins[:, 1] - margins[:, 0] if margins.shape[1] == 2 else margins

    def predict(self, X: Table) -> Array:
        """Return the nearest class, whether or not it accepts the row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The class whose limits each row exceeds the least.
        """
        nearest = self._distances(X).argmin(axis=1)
        return self.classes_[nearest]

    def score(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the share of the rows whose nearest class is their own.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The accuracy of :meth:`predict`.
        """
        return check_rows(self._fitted, X).together(super().score, y, sample_weight)

    def accepts(self, X: Table) -> Any:
        """Tell for each class whether a row lies within its limits.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        accepted : ndarray of bool, of shape (n_samples, n_classes)
            A column for each of ``classes_``; a DataFrame if X is one.
        """
        if message := self._too_small():
            raise ValueError(message)
        return labelled_like(X, self._distances(X) <= 1, self.classes_)

    @property
    def monitors_(self) -> list[PCAMonitor]:
        """The monitor of each class."""
        return list(self._fitted._state)
