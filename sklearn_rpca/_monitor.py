"""Process monitoring with T² and Q."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin, clone
from sklearn.utils import Bunch

from ._base import Report, StreamEstimator, is_unchanged
from ._calibration import TRUSTED, autoscaling, held_out_statistics
from ._core.arrays import Array
from ._core.limits import RunningLimit, censoring, hotelling_limit
from ._core.moments import decay_per_row
from ._core.rows import ConvertedRows, LocalRows, Rows
from ._core.subspace import Subspace
from ._core.waiting import WaitingRoom
from ._core.watch import Watch
from ._core.weighted_pca import DENSE_ENTRIES
from ._frames import as_frame, input_names, library_of
from ._fuzzy import FuzzyTransformer
from ._persistence import public
from ._streaming_pca import StreamingPCA
from ._transformer import StreamTransformer
from ._validation import FRACTION, WHOLE, check_rows

_RECENT_ROWS = 500
# Limits need more rows than a model does, so they forget no faster than this.
_LEAST_LIMIT_HALF_LIFE = 1000


@public
class PCAMonitor(OutlierMixin, StreamEstimator):
    """Raise an alarm when a row's T² or Q passes its control limit.

    T² is the squared Mahalanobis distance within the components, and Q the squared
    distance from them. The limits are set on rows that the model has not seen.

    Parameters
    ----------
    estimator : transformer of this package, default=None
        The model of normal operation; it is cloned. Give it a ``half_life`` to follow
        drift. None is ``StreamingPCA(n_components=0.85)``. A share of variance is
        turned into a count once, at the start.
    alpha : float, default=0.01
        The total false-alarm rate, split evenly between T² and Q. T² gets all of it if
        the components leave no residual.
    scale : bool, default=True
        Whether to give each column unit variance. Around a robust estimator the scales
        are robust and fixed; around the others they follow the stream.
    delay : int, default=20
        In :meth:`partial_fit_predict`, a row is learnt only if it passed and under a
        quarter of the ``delay`` rows after it, and of those before it, alarmed.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    estimator_ : transformer
        The fitted model, of ``(X - center_) / scale_``.
    center_, scale_ : ndarray of shape (n_features,)
        The autoscaling; 0 and 1 with ``scale=False``.
    t2_limit_, q_limit_ : float
        The control limits now in force. Infinite while there are too few rows.
    offset_ : float
        -1, the value of :meth:`score_samples` at a limit.
    n_samples_seen_ : int
        The number of rows seen, learnt or not.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    Examples
    --------
    >>> from sklearn_rpca import PCAMonitor, StreamingPCA
    >>> from sklearn_rpca.datasets import make_contaminated
    >>> X, _, _ = make_contaminated(contamination=0, random_state=0)
    >>> monitor = PCAMonitor(StreamingPCA(3)).fit(X)
    >>> faulty = X[:1].copy()
    >>> faulty[0, 4] += 10
    >>> monitor.predict(faulty)
    array([-1])
    >>> int(monitor.contributions(faulty)[1].argmax())
    4
    """

    _state: Watch
    _adjustable = ("verbose",)
    _parameter_constraints = {
        "estimator": [StreamTransformer, None],
        "alpha": [FRACTION],
        "scale": ["boolean"],
        "delay": [WHOLE],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float = 0.01,
        scale: bool = True,
        delay: int = 20,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.scale = scale
        self.delay = delay
        self.verbose = verbose

    def _template(self) -> Any:
        template = self._settings["estimator"]
        return StreamingPCA(0.85) if template is None else template

    def _start(self) -> None:
        template, n_features = self._template(), self.n_features_in_
        if getattr(template, "kernel", None) == "precomputed":
            raise ValueError("PCAMonitor needs the rows, not a precomputed kernel.")
        self._template_settings_ = template.get_params()
        self.estimator_ = clone(template).partial_fit(
            np.zeros((1, n_features)), sample_weight=[0]
        )
        self.center_, self.scale_ = np.zeros(n_features), np.ones(n_features)
        self.t2_limit_, self.q_limit_, self.offset_ = np.inf, np.inf, -1.0
        n_recent = max(min(_RECENT_ROWS, DENSE_ENTRIES // n_features), 100)
        room = WaitingRoom.empty(int(self._settings["delay"]), n_recent, n_features)
        limit = RunningLimit(self._settings["alpha"] / 2)
        self._state = Watch(room, limit, limit, self.scale_, room.rows)

    def _follow_template(self) -> None:
        """Hand a change of ``estimator__half_life`` and the like to the fitted model."""
        if self.estimator is None or is_unchanged(
            self.estimator, self._template_settings_
        ):
            return
        current = self.estimator._compatible_settings(self._template_settings_)
        adjustable = {name: current[name] for name in self.estimator._adjustable}
        self.estimator_ = self.estimator_._copy().set_params(**adjustable)
        self._template_settings_ = current

    def _calibrate(self, rows: Rows) -> None:
        """Fit the scaling, the model and the limits afresh."""
        model = clone(self.estimator_).set_params(
            n_components=self._template_settings_["n_components"]
        )
        if self._settings["scale"]:
            self.center_, self.scale_ = autoscaling(model, rows)
        scaled = ConvertedRows(rows, self._scaling())
        model.fit(scaled)
        if isinstance(model.n_components, float):
            model.set_params(n_components=model.n_components_).fit(scaled)
        t2, q = held_out_statistics(model, scaled).T
        # The model keeps no array with an entry for each row.
        vars(model).pop("memberships_", None)
        self.estimator_, linear = model, isinstance(model._model(), Subspace)
        no_residual = linear and model.n_components_ == self.n_features_in_
        rate = self._settings["alpha"] / (1 if no_residual else 2)
        self._state = replace(
            self._state,
            t2_limit=RunningLimit.of(t2, rate, empirical=not linear),
            q_limit=RunningLimit.of(q, rate, empirical=not linear),
            first_scale=self.scale_,
            n_calibrated=rows.shape[0],
            gated=0.0,
        )
        self._renew_limits()

    def _renew_limits(self) -> None:
        state, model = self._state, self.estimator_._model()
        # Where the components hold every row, Q is rounding error and must not alarm.
        floor = 1e-10 * float(model.variances.sum()) or 1e-300
        self.t2_limit_ = max(state.t2_limit.value, 1e-300)
        self.q_limit_ = max(state.q_limit.value, floor)
        if isinstance(model, Subspace) and state.t2_limit.weight:
            n_axes = int(np.count_nonzero(model.values))
            rate = state.t2_limit.rate
            # The gate hides the largest scores from the model, which shrinks its variances.
            shrinkage = 1 - state.gated * (1 - censoring(n_axes, rate))
            self.t2_limit_ = (
                hotelling_limit(n_axes, model.n_effective, rate) / shrinkage
            )

    def _learn(self, block: Array, statistics: Array, gated: bool) -> None:
        """Learn normal rows, and statistics taken before the model had seen them."""
        state = self._state
        if state.first_rows is not None:
            # A young model is redone as its rows grow: its scales and limits were guesses.
            first_rows = np.concatenate([state.first_rows, block])
            grown = len(first_rows) >= state.room.n_recent
            self._state = state = replace(
                state, first_rows=None if grown else first_rows
            )
            if len(block) and (grown or len(first_rows) >= 1.25 * state.n_calibrated):
                self._calibrate(LocalRows(first_rows))
                return
        half_life = self.estimator_.half_life
        decay = decay_per_row(half_life and max(half_life, _LEAST_LIMIT_HALF_LIFE))
        # About the share of the model's weight that these rows will have.
        share = len(block) / (
            min(self.estimator_.n_samples_seen_, (half_life or np.inf) / np.log(2))
            + len(block)
        )
        if state.q_limit.weight:
            self._state = replace(
                state,
                t2_limit=state.t2_limit.including(statistics[:, 0], decay),
                q_limit=state.q_limit.including(statistics[:, 1], decay),
                gated=state.gated + share * (gated - state.gated),
            )
        if len(block):
            self.estimator_ = self.estimator_._copy().partial_fit(
                self._scaling()(block)
            )
            if self._settings["scale"] and not isinstance(
                self.estimator_, FuzzyTransformer
            ):
                self._renew_scale()
        self._renew_limits()

    def _renew_scale(self) -> None:
        held = self.estimator_._state
        factors = np.sqrt(held.moments.spread.diagonal / held.moments.divisor)
        # The floor keeps the scale of a stuck sensor from fading to zero.
        least = 1e-6 * self._state.first_scale / self.scale_
        factors = np.where(factors > 0, np.maximum(factors, least), 1.0)
        self.estimator_._state = held.holding(held.moments.rescaled(factors))
        self.scale_ = self.scale_ * factors

    def _scaling(self) -> Callable[[Array], Array]:
        center, scale = self.center_, self.scale_
        return lambda block: (block - center) / scale

    def _measuring(self) -> Callable[[Array], Array]:
        self._fitted_state()
        scaling, model = self._scaling(), self.estimator_._model()
        return lambda block: model.distances(scaling(block))

    def _fit_batch(self, rows: Rows, weights: Array | None, report: Report) -> None:
        n_rows, room = rows.shape[0], self._state.room
        self._calibrate(rows)
        recent = rows.take(np.arange(max(n_rows - room.n_recent, 0), n_rows))
        self._state = replace(
            self._state,
            room=room.remembering(recent),
            first_rows=recent if n_rows < room.n_recent else None,
        )
        report(f"limits: T2 {self.t2_limit_:.4g}, Q {self.q_limit_:.4g}")

    def _learn_trusted(self, block: Array, weights: Array) -> "PCAMonitor":
        statistics = self._measuring()(block)
        if isinstance(self.estimator_, FuzzyTransformer):
            memberships = self.estimator_.membership(self._scaling()(block))
            statistics = statistics[memberships >= TRUSTED]
        self._learn(block, statistics, gated=False)
        self._state = replace(self._state, room=self._state.room.remembering(block))
        return self

    def _judge_and_learn(self, block: Array) -> Array:
        """Return each row's T², Q and the two limits that it met."""
        results, start = np.empty((len(block), 4)), 0
        while start < len(block):
            room = self._state.room
            span = slice(start, start + room.space)
            limits = self.t2_limit_, self.q_limit_
            statistics = self._measuring()(block[span])
            results[span, :2], results[span, 2:] = statistics, limits
            room = room.entered(
                block[span], statistics, (statistics > limits).any(axis=1)
            )
            if room.space:
                self._state = replace(self._state, room=room)
            else:
                room, accepted, quiet = room.released()
                self._state = replace(self._state, room=room)
                self._learn(accepted, quiet, gated=True)
            start = span.stop
        return results

    def fit(self, X: Any, y: Any = None) -> "PCAMonitor":
        """Forget everything, and learn normal operation and its limits from X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows in order of time. Only a robust estimator tolerates faulty ones.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted monitor.
        """
        return self._adopt(*self._fitted_draft(X, None))

    def partial_fit(self, X: Any, y: Any = None) -> "PCAMonitor":
        """Learn rows that are known to be normal, at once and without the gate.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows in order of time.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The updated monitor.
        """
        draft, rows = self._next_draft(X)
        draft._follow_template()
        return self._adopt(rows.fold(PCAMonitor._learn_trusted, draft, None), rows)

    def partial_fit_predict(
        self, X: Any, y: Any = None, *, return_statistics: bool = False
    ) -> Any:
        """Judge each row in turn, and later learn it if it proves to be normal.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows in order of time.
        y : None
            Ignored.
        return_statistics : bool, default=False
            Whether to return the statistics too.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an alarm, otherwise 1.
        statistics : Bunch
            If asked for: arrays ``t2``, ``q``, ``t2_limit`` and ``q_limit``, with the
            limits as they stood for each row.
        """
        draft, rows = self._next_draft(X)
        draft._follow_template()
        t2, q, t2_limit, q_limit = rows.in_order().collect(draft._judge_and_learn).T
        self._adopt(draft, rows)
        labels = np.where((t2 > t2_limit) | (q > q_limit), -1, 1)
        if return_statistics:
            return labels, Bunch(t2=t2, q=q, t2_limit=t2_limit, q_limit=q_limit)
        return labels

    def accept_new_normal(self, n_rows: int | None = None) -> "PCAMonitor":
        """Start afresh from the latest rows, which the monitor remembers.

        Use it when a long alarm proves to be a new operating point.

        Parameters
        ----------
        n_rows : int, default=None
            How many rows to use, up to 500. None takes the rows of the present alarm,
            less the first ``delay``, which may predate the change.

        Returns
        -------
        self : object
            The refitted monitor.
        """
        room = self._fitted_state().room
        latest = np.concatenate([room.recent, room.rows])
        if n_rows is None:
            n_rows = min(
                max(room.n_refused + len(room.rows) - room.delay, 0), len(latest)
            )
            n_rows *= room.n_refused > room.delay
        if not 2 * self.estimator_.n_components_ + 10 <= n_rows <= len(latest):
            raise ValueError(
                f"A new normal needs from {2 * self.estimator_.n_components_ + 10} to "
                f"{len(latest)} rows, not {n_rows}. Let the alarm run on, pass n_rows, "
                "or call fit."
            )
        draft = self._copy()
        draft._follow_template()
        draft._start()
        draft._fit_batch(LocalRows(latest[-n_rows:]), None, lambda message: False)
        self.__dict__ = draft.__dict__
        return self

    def statistics(self, X: Any) -> tuple[Any, Any]:
        """Return T² and Q for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        t2, q : ndarray of shape (n_samples,)
            The statistics, to compare with ``t2_limit_`` and ``q_limit_``.
        """
        measure = self._measuring()
        both = check_rows(self, X).output(measure)
        return both[:, 0], both[:, 1]

    def contributions(self, X: Any) -> tuple[Any, Any]:
        """Split T² and Q among the variables. Kernel models cannot do this.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        t2, q : ndarray of shape (n_samples, n_features)
            Non-negative parts whose rows sum to the statistics. DataFrames if X is one.
        """
        self._fitted_state()
        scaling, model = self._scaling(), self.estimator_._model()
        if not isinstance(model, Subspace):
            raise ValueError(
                "A kernel model's T² and Q are not sums over variables, so there are no "
                "contributions. Use a linear estimator to find the variable to blame."
            )
        both = check_rows(self, X).output(
            lambda block: model.contributions(scaling(block))
        )
        library, names = library_of(X), input_names(self)
        return as_frame(library, both[:, 0], names, X), as_frame(
            library, both[:, 1], names, X
        )

    def score_samples(self, X: Any) -> Any:
        """Return minus the larger of T² and Q, each over its limit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Lower is more abnormal; below -1 is an alarm.
        """
        measure, limits = self._measuring(), (self.t2_limit_, self.q_limit_)

        def score(block: Array) -> Array:
            with np.errstate(over="ignore"):
                return -(measure(block) / limits).max(axis=1)

        return check_rows(self, X).output(score)

    def decision_function(self, X: Any) -> Any:
        """Return each row's margin to the nearer limit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            ``score_samples(X) - offset_``: negative for an alarm.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """Judge rows without learning from them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an alarm, otherwise 1.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
