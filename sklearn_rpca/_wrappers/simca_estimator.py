"""Classification by a model of each class."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, column_or_1d

from .._base.calls import in_turn, reporting, with_callbacks
from .._base.estimator import StreamEstimator
from .._base.inner import local_kernel, reading_of
from .._base.training import adjusted, labelled, variant
from .._data.constraints import FRACTION, TRANSFORMER
from .._data.frames import labelled_like, listed
from .._data.validation import Table, check_rows
from .._monitoring.calibration import LEAST_HELD_OUT
from .._monitoring.estimator import PCAMonitor, monitor_of
from .._numerics.arrays import Array
from .._numerics.records import override
from .._numerics.rows import Reading, Rows
from .._numerics.units import UnitChange
from .._statistics.sampling import N_FOLDS
from .._streaming.estimator import StreamingPCA
from ..exceptions import quietly, warn
from .class_model import ClassModel

# The distance and margin of an empty row, and from a class without a limit.
_UNKNOWN = 1e300, -1e300


class SIMCAClassifier(ClassifierMixin, StreamEstimator):
    """Soft independent modelling of class analogy: a PCA model with limits per class.

    Each class gets a model, and a limit on the sum of its T² and Q, so a sample can fit
    one class, several or none. See :doc:`/wrappers`.

    Parameters
    ----------
    estimator : transformer, or dict from class to transformer, default=None
        The model of a class; it is cloned. None is ``StreamingPCA(0.85)``. A robust one
        withstands wrong labels, and one that takes gaps lets this take them too.
    alpha : float, default=0.01
        The share of a class's new rows that it should reject. On real tables it rejects
        more; see the manual.
    scale : bool, default=True
        Whether each class gives its columns unit variance. Use False for spectra or
        images, whose columns share one unit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    monitors_ : list of PCAMonitor
        The monitor of each class, for its statistics and contributions. Its own two
        limits are not those of the class.
    n_samples_seen_ : int
        The number of rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    PCAMonitor : The model of one class, for rows in order of time.
    sklearn_rpca.metrics.acceptance_score : Scores what the classes accept.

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

    _parameter_constraints = {
        "estimator": [*TRANSFORMER, dict],
        "alpha": [FRACTION],
        "scale": ["boolean"],
    }
    _state: tuple[ClassModel, ...]
    classes_: Array

    def __init__(
        self, estimator: Any = None, *, alpha: float = 0.01, scale: bool = True
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.scale = scale

    def _template_of(self, label: Any) -> Any:
        model = self._template()
        if not isinstance(model, dict):
            return model
        if label not in model:
            raise ValueError(f"estimator has no model for the class {label!r}.")
        return model[label]

    def _class_model(self, label: Any, earlier: ClassModel | None) -> ClassModel:
        """Return a class's model so far, with any changed ``half_life``, say."""
        template = self._template_of(label)
        if earlier is None:
            settings = self._settings
            alpha = float(settings.alpha)
            size = self.n_features_in_
            single = getattr(self, "_single_", False)
            return ClassModel.empty(template, size, alpha, bool(settings.scale), single)
        # The class has turned a share of the variance into a count.
        asked = variant(earlier.process.model, n_components=earlier.rules.n_components)
        wanted = variant(template, **local_kernel(template))
        model = adjusted(earlier.process.model, wanted, asked.get_params())
        if model is earlier.process.model:
            return earlier
        return replace(earlier, process=replace(earlier.process, model=model))

    @override
    def _reading(self) -> Reading:
        given = self._settings.estimator
        return min(
            map(
                reading_of,
                given.values() if isinstance(given, dict) and given else [given],
            )
        )

    @override
    def _start(self) -> None:
        self._state = ()

    @override
    def _default(self, name: str) -> Any:
        return StreamingPCA(0.85)

    def _learn(self, method: str, rows: Rows, y: Any, classes: Any = None) -> int:
        """Let each model learn the rows of its class, and return their number."""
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
        labels = unique_labels(
            *(part for part in (known, y, classes) if part is not None and len(part))
        )
        models = []
        for label in labels.tolist():
            model = self._class_model(label, earlier.get(label))
            if len(places := np.flatnonzero(y == label)):
                own = rows.take(places)
                # The warnings would speak of a history in order of time.
                with quietly():
                    model = model.fitted(own) if method == "fit" else model.updated(own)
            models.append(model)
        # Only now, since a job on lazy rows may be run again from its start.
        self.classes_ = labels
        self._state = tuple(models)
        return len(y)

    @override
    def _move(self, change: UnitChange) -> None:
        self._state = tuple(model.moved(change) for model in self._state)

    def _too_small(self) -> str | None:
        """Return a message that names the classes without a limit, if there are any."""
        if not any(lacking := [not len(one.held_out) for one in self._fitted._state]):
            return None
        return (
            f"Class {listed(self.classes_.tolist(), lacking)} has too few rows to set "
            f"a limit. A class needs at least {LEAST_HELD_OUT}."
        )

    @in_turn
    @with_callbacks
    def fit(self, X: Table, y: ArrayLike) -> SIMCAClassifier:
        """Forget everything, and fit a model with limits to each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Those of one class are held in memory at a time.
        y : array-like of shape (n_samples,)
            Their classes. One that is too small for limits is an error, unless the mean
            class has under 20 rows; then only :meth:`accepts` raises.

        Returns
        -------
        self : object
            The fitted classifier. A call that fails leaves it as it was.
        """
        draft, rows = self._fresh_draft(X)
        with reporting(self, draft, 0, X, y):
            n_rows = rows.together(partial(draft._learn, "fit"), y)
        if message := draft._too_small():
            if n_rows >= 2 * N_FOLDS * len(draft.classes_):
                raise ValueError(message)
            warn(message)
        return self._commit(draft, n_rows)

    @in_turn
    def partial_fit(  # type: ignore[override]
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
        learn = partial(draft._learn, "partial_fit", classes=classes)
        return self._commit(draft, rows.together(learn, y))

    def _distances(self, X: Table) -> Array:
        """Return distances in limits, and margins, in shape (2, rows, classes)."""
        models = self._fitted._state
        rows = check_rows(self, X)
        has_limits = any(len(model.held_out) for model in models)

        def distances(block: Array) -> Array:
            found = np.tile(_UNKNOWN, (len(block), len(models), 1))
            for at, model in enumerate(models):
                if len(model.held_out):
                    found[:, at] = model.distances(block)
                elif model.n_calibrated and not has_limits:
                    # Until a class has a limit, the nearest centre must do.
                    offsets = block - model.process.center
                    found[:, at, 1] = -np.nansum(offsets**2, axis=1)
            found[np.isnan(block).all(axis=1)] = _UNKNOWN
            return found

        return rows.collect(distances).transpose(2, 0, 1)

    def decision_function(self, X: Table) -> Array:
        """Return each row's margin to the limit of each class.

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
        margins = self._distances(X)[1]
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
            The nearest of the classes that accept each row, or else of all.
        """
        nearest = self._distances(X)[1].argmax(axis=1)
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
        """Tell for each class whether a row lies within its limit.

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
        return labelled_like(X, self._distances(X)[0] <= 1, self.classes_)

    @property
    def monitors_(self) -> list[PCAMonitor]:
        """The monitor of each class."""
        monitors = []
        for label, model in zip(self._fitted.classes_.tolist(), self._state):
            template = clone(self._template_of(label))
            monitor = (
                monitor_of(template, model.rules, model.process, model.held_out)
                if model.n_calibrated
                else PCAMonitor(template, alpha=self.alpha, scale=self.scale)
            )
            monitors.append(labelled(monitor, self))
        return monitors
