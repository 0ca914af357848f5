"""Estimators that carry a robust model's verdicts on to the next step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, validate_data

from .._base.arguments import handed_on
from .._base.calls import in_turn, reporting, with_callbacks
from .._base.carrying import moved_copy
from .._base.estimator import StreamEstimator
from .._base.inner import Inner, half_life_of, local_kernel
from .._base.steps import steps_of
from .._base.training import variant
from .._base.transformer import check_output_is_lazy
from .._cellwise.estimator import RobustCellwisePCA
from .._data.constraints import TRANSFORMER, HasMethods, Interval, StrOptions
from .._data.frames import check_labels, input_names, labelled_like
from .._data.validation import Table, check_rows, loaded
from .._numerics.arrays import Array, ones
from .._numerics.records import LastResult, override
from .._numerics.rows import Report, Rows
from .._numerics.units import UnitChange
from .._numerics.weights import Weights, ageing, decay_per_row
from .._robust.estimator import RobustFuzzyPCA
from .._robust.sample import Sample, sample_size
from ..exceptions import quietly
from .estimator import Holder, inner_attribute, inner_method, offered
from .outlier_measures import Extremes
from .outlier_scores import Detection, Scorer, offset_of
from .repair import Repairing, RepairRule
from .screening import Screening, check_width, trusted_by

# The default screen's components hold this share of the variance.
_SCREEN_SHARE = 0.8
# And those of the default detector's model this share.
_DETECTOR_SHARE = 0.9


class Screened(StreamEstimator):
    """Train an estimator on the rows that a robust screen trusts.

    It is a classifier, regressor or transformer as its estimator is, and drops no row
    when it predicts. A screen of the whole table can take a small class for a group of
    outliers. So a class that loses over a quarter of its rows is screened by itself
    too, and ``fit`` never loses a class. The default screen treats a rare category in
    the same way, and refuses no row for one long tail. See :doc:`/dirty_training_data`.

    Parameters
    ----------
    estimator : estimator
        What is trained, such as a ``Pipeline`` or a search; it is cloned.
    screen : estimator, default=None
        A robust estimator of this package, an outlier detector with ``fit_predict``, or
        a ``Pipeline`` that ends in either; it is cloned unless frozen, and sees no
        targets. None is ``RFPCA2(0.8, screen="ranks", standardize=True,
        missing="impute")``.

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
    _hands_on = True
    _stands_for_default = ("screen",)
    _parameter_constraints = {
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
        return RobustFuzzyPCA(
            _SCREEN_SHARE, screen="ranks", standardize=True, missing="impute"
        )

    @override
    def _offering(self) -> Any:
        return self._state.estimator if "_state" in vars(self) else self.estimator

    @override
    def _start(self) -> None:
        self._state = Screening.of(self.estimator, self._template("screen"))

    def _screened(
        self, method: str, X: Table, y: Any, weights: Any, params: dict[str, Any]
    ) -> tuple[Screened, Any]:
        """Return a draft that has learnt the trusted rows, and the method's result."""
        X, y, weights = loaded(X, y, weights)
        check_consistent_length(X, y, weights)
        if self.screen is None:
            check_width(X)
        own = "partial_fit" if method == "partial_fit" else "fit"
        fresh = own == "fit" or not self.__sklearn_is_fitted__()
        if fresh:
            draft = self._blank()
            draft._begin(0)
            state = draft._state
        else:
            draft = self._copy()
            draft._settings = self._compatible_settings()
            state = draft._state.following(self.estimator, self._template("screen"))
        screen, trusted = trusted_by(state.screen, own, X, weights)
        validate_data(draft, X, reset=fresh, skip_check_array=True)
        check_labels(draft, X, fresh)
        mends = isinstance(steps_of(self.estimator)[0], CellRepairer)
        state = replace(state, screen=screen)
        state, draft.trusted_ = state.reviewed(own, X, y, weights, trusted, mends)
        draft._state, result = state.trained(
            method, X, y, weights, draft.trusted_, params
        )
        return draft, result

    @with_callbacks
    def _fit(
        self, method: str, X: Table, y: Any, weights: Any, params: dict[str, Any]
    ) -> Any:
        draft, result = self._screened(method, X, y, weights, params)
        with reporting(self, draft, 0, X, y):
            self._commit(draft, len(draft.trusted_))
        return result

    @in_turn
    def fit(
        self,
        X: Table,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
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
        **params : dict
            The estimator's other arguments. One with an entry for each row, such as
            ``groups``, is cut to the trusted rows; a validation set stays whole.

        Returns
        -------
        self : object
            The fitted estimator. A call that fails leaves it as it was.
        """
        self._fit("fit", X, y, sample_weight, params)
        return self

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
        **params: Any,
    ) -> Screened:
        """Let the screen learn a chunk, and the estimator its trusted rows, if any.

        Parameters
        ----------
        X, y, sample_weight, **params
            As for :meth:`fit`.
        classes : array-like of shape (n_classes,), default=None
            All classes, for a classifier.

        Returns
        -------
        self : object
            The updated estimator. A call that fails leaves it as it was.
        """
        if classes is not None:
            params["classes"] = classes
        draft, _ = self._screened("partial_fit", X, y, sample_weight, params)
        return self._commit(draft, len(draft.trusted_))

    @offered("transform")
    @in_turn
    def fit_transform(
        self,
        X: Table,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Any:
        """Do as :meth:`fit`, and transform every row, trusted or not.

        The trusted rows get the result of the estimator's own ``fit_transform``.
        """
        if not hasattr(self.estimator, "fit_transform"):
            return self.fit(X, y, sample_weight, **params).transform(X)
        return self._fit("fit_transform", X, y, sample_weight, params)

    @offered("score")
    def score(
        self,
        X: Table,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> float:
        """Return the fitted estimator's score on every row."""
        X, y, weights = loaded(X, y, sample_weight)
        if weights is not None:
            params["sample_weight"] = weights
        return float(self.estimator_.score(self._handed(X), y, **params))

    def get_metadata_routing(self) -> Any:
        """Return the estimator's routing, with a standing request for the weights."""
        return handed_on(super().get_metadata_routing(), self.estimator)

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
        X = loaded(X)[0]
        # The estimator checks names by itself, and may take them in any order.
        if not hasattr(self._fitted, "feature_names_in_"):
            check_labels(self, X, reset=False)
        return X

    @offered("inverse_transform")
    def inverse_transform(self, X: Table, **params: Any) -> Any:
        """Call ``inverse_transform`` of the fitted estimator, if it has one."""
        return self.estimator_.inverse_transform(loaded(X)[0], **params)

    decision_function = inner_method("decision_function")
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
    """Fill gaps, and mend the cells that are far for their column and for their row.

    Such a cell is replaced by what the rest of its row predicts, if the targets show
    that those on its side of the column are dirt. Otherwise, and without targets, it is
    only drawn in to the column's fence, so that a real extreme keeps its rank. The
    columns keep their names and their units. See :doc:`/dirty_training_data`.

    Parameters
    ----------
    estimator : estimator with ``repair``, default=None
        The model; it is cloned. None is ``RobustCellwisePCA(standardize=True)``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model, whose ``bad_cells`` lists the cells that it doubts.
    fences_ : ndarray of shape (2, n_features)
        The least and the greatest value of each column that is never changed.
    is_dirt_ : ndarray of bool, of shape (2, n_features)
        Whether doubted cells under and over those are replaced, and not drawn in.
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
    >>> CellRepairer().fit_transform(X)[10].round(1)
    array([5.4, 4.8, 1.5, 0.2])
    """

    _state: Repairing
    _parameter_constraints = {
        "estimator": [HasMethods("repair"), None],
    }
    _stands_for_default = ("estimator",)
    _takes_targets = True
    _keeps_units = True

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    @override
    def _default(self, name: str) -> Any:
        return RobustCellwisePCA(standardize=True)

    @override
    def _start(self) -> None:
        nothing = Sample.empty(self.n_features_in_)
        self._state = Repairing(self._new_inner(), nothing)

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        # The model's warnings speak of a repair that is not made here.
        with quietly():
            super()._fit_batch(rows, weights, report)

    @override
    def _learn_targets(
        self, rows: Rows, y: Any, weights: Weights | None, whole: bool
    ) -> None:
        decay = decay_per_row(half_life_of(self.estimator_))
        weights = ones(rows.shape[0]) if weights is None else weights
        first = self.n_samples_seen_
        self._state = self._state.updated(rows, y, weights, decay, first)
        if whole:
            self._state.n_fitted = len(self._state.sample)
            self._state.warn_of_changes(input_names(self))

    @override
    def _move(self, change: UnitChange) -> None:
        super()._move(change)
        self._state = self._state.moved(change)

    @override
    def _saved_state(self) -> Repairing:
        return self._state.without_rows(self.n_features_in_)

    def _rule(self) -> RepairRule:
        return self._fitted._state.rule(self.n_features_in_)

    @property
    def fences_(self) -> Array:
        """The least and the greatest value of each column that is never changed."""
        return self._rule().fences.copy()

    @property
    def is_dirt_(self) -> Array:
        """Whether doubted cells under and over the fences are replaced."""
        return self._rule().dirt.copy()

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
        check_output_is_lazy(self, X)
        mend = partial(self._rule().applied, self.estimator_)
        return check_rows(self, X).output(mend)


class OutlierDetector(OutlierMixin, Holder):
    """Flag the outliers of a table that holds them, and of new rows.

    By default a row is an outlier if it lies far from a robust linear model, or from
    its neighbours. That needs no scaling, and takes gaps. A fitted row is scored as if
    it were new, so the same share of both is flagged. See :doc:`/outliers`.

    Parameters
    ----------
    estimator : transformer, default=None
        A model to rank the rows by, in place of the default; it is cloned. A linear one
        ranks them by T² and Q, and a kernel by its ``reconstruction_error``.
    contamination : float or "auto", default="auto"
        The share of the rows to flag, up to 0.5. "auto" flags those that stand clear of
        the others, or the share that a robust ``estimator`` refuses.

    Attributes
    ----------
    estimator_ : transformer
        The fitted model. The default is an ``RFPCA2`` of the scaled rows.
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
    >>> from sklearn.datasets import load_iris
    >>> detector = OutlierDetector().fit(load_iris().data)
    >>> detector.predict([[5.0, 3.4, 1.5, 0.2], [5.0, 3.4, 1.5, 2.5]])
    array([ 1, -1])
    """

    _state: Detection
    _adjustable = ("contamination",)
    _parameter_constraints = {
        "estimator": TRANSFORMER,
        "contamination": [Interval(Real, 0, 0.5, closed="right"), StrOptions({"auto"})],
    }

    def __init__(
        self, estimator: Any = None, *, contamination: float | str = "auto"
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination

    @override
    def _default(self, name: str) -> Any:
        return RobustFuzzyPCA(_DETECTOR_SHARE, standardize=True, missing="impute")

    @override
    def _checked_parameters(self) -> Any:
        settings = super()._checked_parameters()
        model = self._template()
        if settings.contamination == "auto" and not hasattr(model, "membership"):
            raise ValueError(
                f"{type(model).__name__} refuses no rows, so give a contamination."
            )
        return settings

    @override
    def _wanted(self) -> Any:
        template = self._template()
        changes = (
            {"standardize": False} if self.estimator is None else local_kernel(template)
        )
        return variant(template, **changes)

    @override
    def _start(self) -> None:
        nothing = Sample.empty(self.n_features_in_)
        self._state = Detection(
            self._new_inner(),
            nothing,
            is_default=self.estimator is None,
            is_frozen=self._is_frozen,
        )

    def _sample(self, rows: Rows, weights: Weights | None) -> Array:
        """Offer rows to the sample, and return what each of them counts."""
        decay = decay_per_row(half_life_of(self._state.model))
        weights = ones(rows.shape[0]) if weights is None else weights
        if self._state.is_default:
            found = rows.reduce(Extremes.of_block, Extremes.merged, weights)
            self._state = replace(
                self._state, extremes=found.merged(self._state.extremes)
            )
        sample = self._state.sample.updated(
            rows.take, weights, decay, self.n_samples_seen_, sample_size(rows.n_columns)
        )
        self._state = replace(self._state, sample=sample, last=LastResult())
        return weights * ageing(len(weights), decay)

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        if not self._state.is_default:
            super()._fit_batch(rows, weights, report)
        counts = self._sample(rows, weights)
        state = self._state
        share = self._settings.contamination
        scorer = state.scorer(share, len(counts))
        if (
            share != "auto"
            and len(counts) > len(state.sample)
            and (state.is_default or state.is_long(len(counts)))
        ):
            # All these scores are as good as new, so the share can be exact.
            scorer.offset = offset_of(rows.collect(scorer.scores), counts, float(share))

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        if not self._state.is_default:
            super()._update(rows, weights)
        self._sample(rows, weights)

    @override
    def _move(self, change: UnitChange) -> None:
        state = self._state
        model = state.model if state.is_frozen else moved_copy(state.model, change)
        sample = state.sample.moved(change)
        extremes = state.extremes and state.extremes.moved(change)
        self._state = replace(
            state, model=model, sample=sample, extremes=extremes, last=LastResult()
        )

    def _scorer(self) -> Scorer:
        return self._fitted._state.scorer(
            self._settings.contamination, self.n_samples_seen_
        )

    @property
    def estimator_(self) -> Inner:
        """The fitted model."""
        state = self._fitted._state
        return self._scorer().model if state.is_default else state.model

    @property
    def offset_(self) -> float:
        """The value of :meth:`score_samples` under which a row is flagged."""
        return self._scorer().offset

    def contributions(self, X: Table) -> Any:
        """Return each column's share of each row's score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        shares : ndarray of shape (n_samples, n_features)
            They sum to 1 in each row, and a gap has none. An outlier's largest is that
            of the cell which is most at odds with the others. A DataFrame if X is one.
        """
        contributions = self._scorer().contributions
        return labelled_like(X, check_rows(self, X).output(contributions))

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
        scores = self._scorer().scores
        return check_rows(self, X).output(scores)

    def decision_function(self, X: Table) -> Any:
        """Return :meth:`score_samples` less ``offset_``: negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Table) -> Any:
        """Return -1 for each outlier among the rows, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)
