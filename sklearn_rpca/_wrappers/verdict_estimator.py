"""Estimators that carry a robust model's verdicts on to the next step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import (
    OneToOneFeatureMixin,
    OutlierMixin,
    TransformerMixin,
    clone,
    is_classifier,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_consistent_length,
    has_fit_parameter,
    validate_data,
)

from .._base.calls import in_turn
from .._base.estimator import StreamEstimator
from .._base.inner import (
    copied,
    half_life_of,
    last_step,
    model_of,
)
from .._base.transformer import refuse_eager_output
from .._cellwise.estimator import RobustCellwisePCA
from .._data.constraints import HasMethods, Interval, StrOptions
from .._data.tables import rows_at
from .._data.validation import Table, check_rows, loaded
from .._kernel.estimator import RobustKernelFuzzyPCA
from .._numerics.arrays import TINY, Array, ones
from .._numerics.records import LastResult, override, record
from .._numerics.rows import WITH_GAPS, LocalRows, Report, Rows
from .._numerics.weights import Weights, ageing, decay_per_row
from .._robust.estimator import RobustFuzzyPCA
from .._robust.sample import Sample, sample_size
from .._statistics.limits import REFUSED
from .._statistics.quantiles import quantile
from ..exceptions import quietly, warn
from .estimator import Holder, Holding, inner_attribute, inner_method, offered

# The default screen's components hold this share of the variance.
_SCREEN_SHARE = 0.8
# A class that keeps less than this share of its rows is screened by itself too.
_LEAST_KEPT = 0.75
# Refusing more than this share is worth a warning, in a chunk of at least so many rows.
_MOST_REFUSED = 0.2
_LEAST_CHUNK = 30


def _weighted(estimator: Any, weights: Array | None) -> dict[str, Any]:
    """Return the arguments that give weights to an estimator, or to its steps."""
    if weights is None:
        return {}
    if not isinstance(estimator, Pipeline):
        return (
            {"sample_weight": weights}
            if has_fit_parameter(estimator, "sample_weight")
            else {}
        )
    if get_config()["enable_metadata_routing"]:
        return {"sample_weight": weights}
    return {
        f"{name}__{key}": weights
        for name, step in estimator.steps
        if hasattr(step, "fit")
        for key in _weighted(step, weights)
    }


def _trusted_by(
    screen: Any, method: str, X: Any, weights: Array | None
) -> tuple[Any, Array]:
    """Return a copy of a screen that has learnt some rows, and those that it trusts."""
    screen = copied(screen)
    arguments = _weighted(screen, weights)
    with quietly():
        if method == "fit" and hasattr(screen, "fit_predict"):
            return screen, np.asarray(screen.fit_predict(X, **arguments) == 1)
        last, rows = last_step(getattr(screen, method)(X, **arguments), X)
        if hasattr(last, "membership"):
            return screen, np.asarray(last.membership(rows) >= REFUSED)
        return screen, np.asarray(last.predict(rows) == 1)


@record("screened")
class Screening:
    """The two parts, and each minority's label, rows seen and kept, and screen."""

    estimator: Any
    screen: Any
    classes: tuple[tuple[Any, int, int, Any], ...] = ()


class Screened(StreamEstimator):
    """Train an estimator on the rows that a robust screen trusts.

    It is a classifier, regressor or transformer as its estimator is, and drops no row
    when it predicts. A screen of the whole table can take a small class for a group of
    outliers. So a class that loses over a quarter of its rows is screened by itself
    too, and ``fit`` never loses a class. The default screen treats the ones of a 0/1
    column in the same way. See :doc:`/dirty_training_data`.

    Parameters
    ----------
    estimator : estimator
        What is trained, such as a whole ``Pipeline``; it is cloned.
    screen : estimator, default=None
        A robust estimator of this package, an outlier detector with ``fit_predict``, or
        a ``Pipeline`` that ends in either; it is cloned, and sees no targets. None is
        ``RFPCA2(0.8, standardize=True, missing="impute")``.

    Attributes
    ----------
    estimator_, screen_ : estimator
        The fitted parts.
    trusted_ : ndarray of bool, of shape (n_samples,)
        Which of the rows last given were trained on.
    classes_ : ndarray of shape (n_classes,)
        Those of a classifier.
    n_samples_seen_ : int
        The number of rows seen, trusted or not.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    CellRepairer : Mends bad cells, where this leaves out bad rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_rpca.pipeline import Screened
    >>> X, y = load_iris(return_X_y=True)
    >>> X[10] *= 100
    >>> model = Screened(LogisticRegression(max_iter=300)).fit(X, y)
    >>> bool(model.trusted_[10]), model.predict(X).shape
    (False, (150,))
    """

    _state: Screening
    trusted_: Array
    _own_constraints = {
        "estimator": [HasMethods("fit")],
        "screen": [HasMethods("fit"), None],
    }
    __metadata_request__fit = {"sample_weight": True}
    __metadata_request__partial_fit = {"sample_weight": True, "classes": True}

    def __init__(self, estimator: Any, *, screen: Any = None) -> None:
        self.estimator = estimator
        self.screen = screen

    @override
    def _default(self, name: str) -> Any:
        return RobustFuzzyPCA(_SCREEN_SHARE, standardize=True, missing="impute")

    @override
    def _start(self) -> None:
        screen = clone(self._template("screen"))
        last, _ = last_step(screen)
        if not (hasattr(last, "membership") or hasattr(last, "fit_predict")):
            raise TypeError(
                "screen must be a robust estimator or an outlier detector, not a "
                f"{type(last).__name__}."
            )
        self._state = Screening(clone(self.estimator), screen)

    def _minorities(self, screen: Any, X: Any, y: Any) -> Iterator[tuple[Any, Array]]:
        """Yield a label and the rows of each class, and of each 0/1 column's ones."""
        if is_classifier(self) and y is not None and np.size(y) == len(y):
            for label in np.unique(y).tolist():
                yield label, np.ravel(y) == label
        if self.screen is None and not issparse(X):
            cells = check_rows(screen, X).whole()
            binary = ((cells == 0) | (cells == 1) | np.isnan(cells)).all(axis=0)
            for column in np.flatnonzero(binary & (cells == 1).any(axis=0)).tolist():
                yield ("column", column), cells[:, column] == 1

    def _with_minorities(
        self,
        method: str,
        X: Any,
        minorities: Any,
        weights: Array | None,
        trusted: Array,
    ) -> Any:
        """Give back to each one that lost many rows those that it trusts itself."""
        classes = {entry[0]: entry for entry in self._state.classes}
        for label, own in minorities:
            _, n_seen, n_kept, screen = classes.get(label, (label, 0, 0, None))
            n_seen += int(own.sum())
            n_kept += int(trusted[own].sum())
            if n_kept < _LEAST_KEPT * n_seen:
                screen = clone(self._state.screen) if screen is None else screen
                more = np.zeros(own.sum(), dtype=bool)
                # Another library's detector may refuse so few rows.
                with suppress(ValueError):
                    screen, more = _trusted_by(
                        screen, method, rows_at(X, own), rows_at(weights, own)
                    )
                trusted[own] |= more | (n_kept == 0 and not more.any())
            classes[label] = label, n_seen, n_kept, screen
        return tuple(classes.values())

    def _screened(
        self, method: str, X: Table, y: Any, weights: Any, **arguments: Any
    ) -> Screened:
        """Screen a table, and give its trusted rows to a method of the estimator."""
        X, y, weights = loaded(X, y, weights)
        check_consistent_length(X, y, weights)
        fresh = method == "fit" or not self.__sklearn_is_fitted__()
        if fresh:
            draft = self._blank()
            draft._begin(0)
        else:
            draft = self._copy()
            draft._settings = self._compatible_settings()
        state = draft._state
        screen, trusted = _trusted_by(state.screen, method, X, weights)
        validate_data(draft, X, reset=fresh, skip_check_array=True)
        if method == "fit" and not trusted.any():
            raise ValueError(
                "The screen refused every row, so there is nothing to train on."
            )
        minorities = self._minorities(screen, X, y)
        classes = draft._with_minorities(method, X, minorities, weights, trusted)
        counts = ones(len(trusted)) if weights is None else weights
        refused = counts @ ~trusted / (counts.sum() or 1)
        if refused > _MOST_REFUSED and (
            method == "fit" or len(trusted) >= _LEAST_CHUNK
        ):
            warn(
                f"The screen refused {refused:.0%} of the rows; see trusted_. If they "
                "are good, choose another screen, or mend bad cells with CellRepairer."
            )
        estimator = copied(state.estimator)
        weighted = _weighted(estimator, rows_at(weights, trusted))
        if weights is not None and not weighted:
            raise TypeError(f"{type(estimator).__name__} takes no sample_weight.")
        if trusted.any():
            getattr(estimator, method)(
                rows_at(X, trusted), rows_at(y, trusted), **arguments, **weighted
            )
        draft._state = Screening(estimator, screen, classes)
        draft.trusted_ = trusted
        return self._commit(draft, len(trusted))

    @in_turn
    def fit(
        self, X: Table, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Screened:
        """Fit the screen, and then the estimator on the rows that it trusts.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows. A Dask collection is loaded.
        y : array-like of shape (n_samples,), default=None
            The estimator's targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the estimator, and for the screen if it takes any.

        Returns
        -------
        self : object
            The fitted estimator. A call that fails leaves it as it was.
        """
        return self._screened("fit", X, y, sample_weight)

    @available_if(
        lambda self: all(
            hasattr(self._template(part), "partial_fit")
            for part in ("estimator", "screen")
        )
    )
    @in_turn
    def partial_fit(
        self,
        X: Table,
        y: Any = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Screened:
        """Let the screen learn a chunk, and the estimator its trusted rows, if any.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.
        classes : array-like of shape (n_classes,), default=None
            All classes, for a classifier.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        arguments = {} if classes is None else {"classes": classes}
        return self._screened("partial_fit", X, y, sample_weight, **arguments)

    @offered("transform")
    def fit_transform(
        self, X: Table, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Call :meth:`fit`, and transform every row, trusted or not."""
        return self.fit(X, y, sample_weight).transform(X)

    @offered("score")
    def score(
        self, X: Table, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the fitted estimator's score on every row."""
        X, y, weights = loaded(X, y, sample_weight)
        arguments = {} if weights is None else {"sample_weight": weights}
        return float(self.estimator_.score(X, y, **arguments))

    @offered("get_feature_names_out")
    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the fitted estimator's output."""
        return self.estimator_.get_feature_names_out(input_features)

    @offered("set_output")
    def set_output(self, *, transform: str | None = None) -> Screened:
        """Choose the container of the estimator's output."""
        self.estimator.set_output(transform=transform)
        if self.__sklearn_is_fitted__():
            self.estimator_.set_output(transform=transform)
        return self

    def _handed(self, X: Table) -> Any:
        return loaded(X)[0]

    decision_function = inner_method("decision_function")
    inverse_transform = inner_method("inverse_transform")
    predict = inner_method("predict")
    predict_log_proba = inner_method("predict_log_proba")
    predict_proba = inner_method("predict_proba")
    score_samples = inner_method("score_samples")
    transform = inner_method("transform")
    classes_ = inner_attribute("classes_")

    @property
    def estimator_(self) -> Any:
        """The fitted estimator."""
        return self._fitted._state.estimator

    @property
    def screen_(self) -> Any:
        """The screen that was fitted to all rows."""
        return self._fitted._state.screen

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


class CellRepairer(OneToOneFeatureMixin, TransformerMixin, Holder):
    """Replace gaps and bad cells by what the rest of their row predicts, as a step.

    The columns keep their names and their units. See :doc:`/dirty_training_data`.

    Parameters
    ----------
    estimator : estimator with ``repair``, default=None
        The model; it is cloned. None is ``RobustCellwisePCA(standardize=True)``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model, whose ``bad_cells`` lists what is replaced.
    n_samples_seen_ : int
        The number of rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    Screened : Leaves out bad rows, where this mends bad cells.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca.pipeline import CellRepairer
    >>> X = load_iris().data
    >>> X[10, 1] *= 100
    >>> bool(CellRepairer().fit_transform(X)[10, 1] < 4)
    True
    """

    _own_constraints = {"estimator": [HasMethods("repair"), None]}

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    @override
    def _default(self, name: str) -> Any:
        return RobustCellwisePCA(standardize=True)

    def transform(self, X: Table) -> Any:
        """Repair rows, without learning from them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        repaired : ndarray of shape (n_samples, n_features)
            A copy with the trusted cells unchanged.
        """
        refuse_eager_output(self, X)
        return self.estimator_.repair(self._given(X))


class OutlierDetector(OutlierMixin, Holder):
    """Flag the outliers of a table that holds them, by a robust model of it.

    Rows are ranked by the model's ``score_samples``, or for a kernel by its
    ``reconstruction_error``, and by their distance where that has levelled off.
    See :doc:`/dirty_training_data`.

    Parameters
    ----------
    estimator : transformer, default=None
        The model; it is cloned. None is ``RKFPCA2()``, which wants scaled columns.
    contamination : float or "auto", default="auto"
        The share of the fitted rows to flag, up to 0.5. "auto" is the share that a
        robust model refuses.

    Attributes
    ----------
    estimator_ : transformer
        The fitted model.
    offset_ : float
        The value of :meth:`score_samples` under which a row is flagged. A stream sets
        it on a sample of 2,000 rows.
    n_samples_seen_ : int
        The number of rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    PCAMonitor : For new rows, after a history of normal ones.
    sklearn.ensemble.IsolationForest : The usual peer.

    Examples
    --------
    >>> from sklearn_rpca import OutlierDetector
    >>> from sklearn_rpca.datasets import make_three_clusters
    >>> X, _ = make_three_clusters(random_state=0)
    >>> OutlierDetector().fit(X).predict([[0.5, 0.0], [-1.0, 1.0]])
    array([ 1, -1])
    """

    _state: Holding
    _adjustable = ("contamination",)
    _own_constraints = {
        "contamination": [Interval(Real, 0, 0.5, closed="right"), StrOptions({"auto"})]
    }

    def __init__(
        self, estimator: Any = None, *, contamination: float | str = "auto"
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination

    @override
    def _default(self, name: str) -> Any:
        return RobustKernelFuzzyPCA()

    @override
    def _start(self) -> None:
        super()._start()
        model = self.estimator_
        if self.contamination == "auto" and not hasattr(model, "membership"):
            raise ValueError(
                f"{type(model).__name__} refuses no rows, so give a contamination."
            )

    def _sample(self, rows: Rows, weights: Weights | None) -> Array:
        """Offer rows to the sample, and return what each of them counts."""
        decay = decay_per_row(half_life_of(self.estimator_))
        weights = ones(rows.shape[0]) if weights is None else weights
        discounts = ageing(len(weights), decay)
        size = sample_size(rows.n_columns)
        more, _ = Sample.of_table(rows, weights, discounts, size, self.n_samples_seen_)
        earlier = self._state.sample.aged(-len(weights) * np.log(max(decay, TINY)))
        # A long chunk has left rows out already.
        earlier.threshold = min(earlier.threshold, more.threshold)
        self._state.sample = earlier.joined(more).trimmed(size)
        return weights * discounts

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        super()._fit_batch(rows, weights, report)
        counts = self._sample(rows, weights)
        self._state.last = LastResult(self._offset(rows, counts), stale=False)

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        super()._update(rows, weights)
        self._sample(rows, weights)

    def _offset(self, rows: Rows, weights: Array) -> float:
        share = self._settings.contamination
        if share == "auto":
            memberships = self.estimator_.membership(self._given(rows))
            share = np.average(np.asarray(memberships) < REFUSED, weights=weights)
        # The lowest score that is not flagged.
        scores = np.asarray(self.score_samples(rows))
        return quantile(scores, weights, float(share) + 1e-9)

    @property
    def offset_(self) -> float:
        """The value of :meth:`score_samples` under which a row is flagged."""
        sample = self._fitted._state.sample
        rows = LocalRows(sample.rows, WITH_GAPS)
        return self._state.last.read(
            lambda _: self._offset(rows, sample.weights * sample.fitting_discounts())
        )

    def score_samples(self, X: Table) -> Any:
        """Return how normal each row is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Lower is more abnormal.
        """
        model = self.estimator_
        if hasattr(model, "score_samples"):
            return model.score_samples(self._given(X))
        subspace: Any = model_of(model)
        return -check_rows(self, X).output(subspace.remoteness)

    def decision_function(self, X: Table) -> Any:
        """Return :meth:`score_samples` less ``offset_``: negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Table) -> Any:
        """Return -1 for each outlier among the rows, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)
