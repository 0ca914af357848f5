"""Process monitoring with T² and Q."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils import Bunch, get_tags

from .._base.estimator import StreamEstimator, reading_for
from .._base.locking import in_turn
from .._base.notices import warn
from .._base.parameters import is_unchanged, parameters_of
from .._base.settings import MonitorSettings
from .._base.transformer import StreamTransformer
from .._data.constraints import (
    COUNT,
    FRACTION,
    MISSING,
    WHOLE,
    Interval,
    check_parameters,
)
from .._data.frames import column_keys, input_names, labelled_like, listed, row_labels
from .._data.validation import Table, check_rows, is_empty
from .._numerics.arrays import WIDE, Array
from .._numerics.rows import WITH_GAPS, LocalRows, Reading, Report, Rows
from .._numerics.weights import Weights
from .._streaming.estimator import StreamingPCA
from . import runs, steps
from .dynamics import lagged
from .episodes import Episode, Tracker
from .new_normal import alarmed_rows, least_rows
from .rules import Rules
from .state import MonitorState

# The share of the variance that the default model keeps, without lags.
_USUAL_SHARE = 0.85
_STATISTICS = "t2", "q"


def _takes_gaps(template: Any) -> bool:
    return (
        isinstance(template, StreamTransformer)
        and get_tags(template).input_tags.allow_nan
    )


class PCAMonitor(OutlierMixin, StreamEstimator[MonitorState]):
    """Raise an alarm when a row's T² or Q passes its control limit.

    T² is the squared Mahalanobis distance within the components, and Q the squared
    distance from them. The limits are set on rows that the model has not seen.

    Parameters
    ----------
    estimator : transformer of this package, default=None
        The model of normal operation; it is cloned. Give it a ``half_life`` to follow
        drift. None is ``StreamingPCA(0.85)``, or every component with ``lags``. A share
        of variance is turned into a count at the start, and always leaves a residual.
    alpha : float, default=0.01
        The total false-alarm rate, split evenly between T² and Q. T² gets all of it if
        the components leave no residual.
    scale : bool, default=True
        Whether to give each column unit variance. Around a robust estimator the scales
        are robust and fixed; around the others they follow the stream.
    delay : int, default=20
        In :meth:`partial_fit_predict`, a row is learnt only if it passed and under a
        quarter of the ``delay`` rows after it, and of those before it, alarmed.
    lags : int, default=0
        How many earlier rows predict each row. What is left over is monitored.
        ``(lags + 1) * n_features`` may be at most 2,048.
    smoothing : float or None, default=None
        The newest row's weight in a moving average of each statistic, in (0, 1]. A
        value counts as at most five limits.
    on_delay : int, default=3
        An episode opens after this many alarms in a row, and dates from the first.
    off_delay : int, default=10
        It closes after this many quiet rows.
    missing : {"raise", "impute"}, default="raise"
        "impute" is passed on to the model. One that takes gaps anyway still does.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    estimator_ : transformer
        The fitted model, of ``(X - center_) / scale_``. With ``lags``, X is first rid
        of what its past predicts.
    center_, scale_ : ndarray of shape (n_features,)
        The autoscaling; 0 and 1 with ``scale=False``.
    t2_limit_, q_limit_ : float
        The control limits now in force. Infinite while there are too few rows.
    episode_ : Bunch or None
        The open episode of :meth:`partial_fit_predict`, as in :meth:`episodes`.
        Positions count the rows given to that method since the last ``fit``.
    stuck_ : list
        The live sensors that have repeated one value far longer than in the history.
    offset_ : float
        -1, the value of :meth:`score_samples` at a limit.
    n_samples_seen_ : int
        The number of rows seen, learnt or not.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    References
    ----------
    The manual's page on monitoring derives the limits. T² and Q are checked against
    the detection rates of Russell, Chiang and Braatz (2000), known at second hand.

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

    _adjustable = ("verbose", "on_delay", "off_delay")
    _settings: MonitorSettings
    _parameter_constraints = {
        "estimator": [StreamTransformer, None],
        "alpha": [FRACTION],
        "scale": ["boolean"],
        "delay": [WHOLE],
        "lags": [WHOLE],
        "smoothing": [Interval(Real, 0, 1, closed="right"), None],
        "on_delay": [COUNT],
        "off_delay": [COUNT],
        "missing": MISSING,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float = 0.01,
        scale: bool = True,
        delay: int = 20,
        lags: int = 0,
        smoothing: float | None = None,
        on_delay: int = 3,
        off_delay: int = 10,
        missing: str = "raise",
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.scale = scale
        self.delay = delay
        self.lags = lags
        self.smoothing = smoothing
        self.on_delay = on_delay
        self.off_delay = off_delay
        self.missing = missing
        self.verbose = verbose

    def _reading(self) -> Reading:
        if "_template_settings_" in self.__dict__:
            takes_gaps = self._state.chain.model._reading().gaps
        else:
            takes_gaps = _takes_gaps(self._settings["estimator"])
        return WITH_GAPS if takes_gaps else reading_for(self._settings["missing"])

    def _start(self) -> None:
        settings, size = self._settings, self.n_features_in_
        template, lags = settings["estimator"], int(settings["lags"])
        if template is None:
            template = StreamingPCA(None if lags else _USUAL_SHARE)
        if getattr(template, "kernel", None) == "precomputed":
            raise ValueError("PCAMonitor needs the rows, not a precomputed kernel.")
        if lags and (lags + 1) * size > WIDE:
            raise ValueError(
                f"lags={lags} stacks {(lags + 1) * size} columns; the most is {WIDE}."
            )
        changes = {"missing": "impute"} if settings["missing"] == "impute" else {}
        model = template._empty_twin(size, **changes)
        if changes and not model._reading().gaps:
            raise ValueError(
                f'missing="impute" needs a model that takes gaps, which '
                f"{type(model).__name__} does not. {model._reading().remedy}"
            )
        self._template_settings_, self.offset_ = parameters_of(template), -1.0
        rules = Rules(
            model._settings["n_components"],
            float(settings["alpha"]),
            bool(settings["scale"]),
            lags,
            float(settings["smoothing"] or 1),
        )
        self._state = steps.started(rules, model, size, int(settings["delay"]))

    def _follow_template(self) -> None:
        """Hand a changed ``estimator__half_life``, say, to the fitted model."""
        template = self._settings["estimator"]
        if template is None or is_unchanged(template, self._template_settings_):
            return
        current = template._compatible_settings(self._template_settings_)
        model = self.estimator_._copy()
        changes = {name: current[name] for name in template._adjustable}
        vars(model).update({k: v for k, v in changes.items() if k in vars(model)})
        model._settings = model._settings | changes
        self._state = replace(
            self._state, chain=replace(self._state.chain, model=model)
        )
        self._template_settings_ = current

    def _refuse_unfit(self, rows: Rows) -> None:
        if (lags := self._settings["lags"]) and rows.shape[0] <= lags:
            raise ValueError(f"lags={lags} needs a history of more than {lags} rows.")

    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        lags = self._state.rules.lags
        self._state = steps.fitted(self._state, lagged(rows, lags))
        varies = self.estimator_.explained_variance_.any()
        if self.t2_limit_ == np.inf and (varies or self.q_limit_ == np.inf):
            warn(
                f"A history of {rows.shape[0]} rows is too short to set limits, so "
                "faults will pass until the monitor has learnt more rows."
            )
        if (unseen := self._state.chain.unseen) is not None:
            warn(
                f"The history has no value in {listed(input_names(self), unseen)}. "
                "Such columns are ignored until you fit again."
            )
        report(f"limits: T2 {self.t2_limit_:.4g}, Q {self.q_limit_:.4g}")

    def _judged(self, rows: Rows, learn: bool, labels: Any) -> Array:
        delays = self._settings["on_delay"], self._settings["off_delay"]
        first = self._state.tracker.position

        def judge(block: Array) -> Array:
            start = self._state.tracker.position - first
            self._state, results = steps.judged(
                self._state,
                block,
                learn,
                None if labels is None else labels[start:],
                delays,
                self._warn_of_stuck,
            )
            return results

        return rows.in_order().collect(judge)

    def _warn_of_stuck(self, stuck: Array) -> None:
        warn(
            f"A sensor is stuck at one value: {listed(input_names(self), stuck)}. "
            "Its readings are still judged, but are not learnt until it moves again."
        )

    def _record(self, episode: Episode, is_open: bool) -> Bunch:
        names = column_keys(self)
        return Bunch(
            start=episode.start,
            end=episode.end,
            peak=episode.peak,
            statistic=_STATISTICS[episode.statistic],
            blame=[names[place] for place in episode.culprits()],
            is_open=is_open,
        )

    @in_turn
    def fit(self, X: Table, y: object = None) -> "PCAMonitor":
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
        return self._commit(*self._fitted_draft(X, y, None))

    @in_turn
    def partial_fit(self, X: Table, y: object = None) -> "PCAMonitor":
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
        draft._state = rows.fold(
            lambda state, block, _: steps.taught(state, block), draft._state, None
        )
        return self._commit(draft, rows.shape[0])

    @in_turn
    def partial_fit_predict(
        self,
        X: Table,
        y: object = None,
        *,
        return_statistics: bool = False,
        learn: bool = True,
    ) -> Any:
        """Judge each row in turn, and later learn it if it proves to be normal.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The next rows of the stream. There may be none.
        y : None
            Ignored.
        return_statistics : bool, default=False
            Whether to return the statistics too.
        learn : bool, default=True
            False judges the rows without learning them, or those that still wait.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an alarm, otherwise 1.
        statistics : Bunch
            If asked for: arrays ``t2``, ``q``, ``t2_limit`` and ``q_limit``, with the
            limits as they stood for each row.
        """
        if not learn:
            self._fitted_state()
        results = np.empty((0, 4))
        if not is_empty(X, getattr(self, "n_features_in_", None)):
            draft, rows = self._next_draft(X)
            draft._follow_template()
            results = draft._judged(rows, learn, row_labels(X))
            self._commit(draft, rows.shape[0])
        t2, q, t2_limit, q_limit = results.T
        labels = np.where((t2 > t2_limit) | (q > q_limit), -1, 1)
        if return_statistics:
            return labels, Bunch(t2=t2, q=q, t2_limit=t2_limit, q_limit=q_limit)
        return labels

    @in_turn
    def accept_new_normal(
        self, n_rows: int | None = None, *, X: Table | None = None
    ) -> "PCAMonitor":
        """Start afresh, when a long alarm proves to be a new operating point.

        Without X it takes the latest rows of the stream, and refuses if they are not
        those of an alarm that is still on.

        Parameters
        ----------
        n_rows : int, default=None
            How many rows to use, up to 500. None takes the rows of the present alarm,
            less the first ``delay``, which may predate the change.
        X : array-like or sparse matrix of shape (n_samples, n_features), default=None
            The rows of the new normal, in order of time, in place of ``n_rows``.

        Returns
        -------
        self : object
            The refitted monitor.
        """
        earlier, draft = self._fitted_state(), self._copy()
        check_parameters(
            {"n_rows": [WHOLE, None]}, {"n_rows": n_rows}, "accept_new_normal"
        )
        if X is None:
            rows: Rows = LocalRows(alarmed_rows(earlier, n_rows), WITH_GAPS)
        elif n_rows is not None:
            raise ValueError("Pass either n_rows or X, not both.")
        else:
            rows, least = check_rows(self, X), least_rows(earlier) + earlier.rules.lags
            if rows.shape[0] < least:
                raise ValueError(
                    f"A new normal needs at least {least} rows, not {rows.shape[0]}."
                )
            rows = lagged(rows, earlier.rules.lags)
        draft._follow_template()
        draft._start()
        state = steps.fitted(draft._state, rows)
        draft._state = replace(state, tracker=Tracker(earlier.tracker.position))
        return self._commit(draft, 0)

    def episodes(self, X: Table) -> list[Bunch]:
        """Gather the alarms on X into events, without learning.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows in order of time, taken as a run of their own.

        Returns
        -------
        episodes : list of Bunch
            ``start`` and ``end``, the first and last row that alarmed: index labels for
            a pandas frame, otherwise positions. ``peak``, the most that a statistic
            reached, in limits. ``statistic``, "t2" or "q", whichever was further over.
            ``blame``, the columns' names or positions, by how far the reconstruction of
            each would lower that statistic; empty for a kernel. ``is_open``, whether X
            ends before the episode has closed.
        """
        return self._episodes(X, row_labels(X))

    def _episodes(self, X: Table, labels: Any) -> list[Bunch]:
        state, current = self._fitted_state(), self._checked_parameters()
        delays = current["on_delay"], current["off_delay"]
        closed, last = runs.episodes(state, check_rows(self, X), labels, delays)
        records = [self._record(episode, False) for episode in closed]
        return records if last is None else [*records, self._record(last, True)]

    def impute(self, X: Table) -> Any:
        """Fill each gap with its expected value, given its row and the ``lags`` before.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows. Their gaps are refused unless ``missing="impute"``.

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            A copy with the observed cells unchanged; a DataFrame if X is one.
        """
        filled = runs.imputed(self._fitted_state(), check_rows(self, X))
        return labelled_like(X, filled, input_names(self))

    def statistics(self, X: Table) -> tuple[Any, Any]:
        """Return T² and Q for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        t2, q : ndarray of shape (n_samples,)
            The statistics, to compare with ``t2_limit_`` and ``q_limit_``. X is taken
            as a run of its own, so those of its first ``lags`` rows are NaN.
        """
        both = runs.statistics(self._fitted_state(), check_rows(self, X))
        return both[:, 0], both[:, 1]

    def contributions(self, X: Table) -> tuple[Any, Any]:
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
        both = runs.contributions(self._fitted_state(), check_rows(self, X))
        names = input_names(self)
        return labelled_like(X, both[:, 0], names), labelled_like(X, both[:, 1], names)

    def score_samples(self, X: Table) -> Any:
        """Return minus the larger of T² and Q, each over its limit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Lower is more abnormal; below -1 is an alarm. The first ``lags`` rows get 0.
        """
        state = self._fitted_state()

        def score(both: Array) -> Array:
            worst = steps.ratios(both, state.in_force).max(axis=1)
            return -np.fmax(worst, 0).astype(both.dtype)

        return runs.statistics(state, check_rows(self, X), score)

    def decision_function(self, X: Table) -> Any:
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

    def predict(self, X: Table) -> Any:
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

    @property
    def estimator_(self) -> Any:
        """The fitted model."""
        return self._fitted_state().chain.model

    @property
    def center_(self) -> NDArray[np.float64]:
        """What is subtracted from each column."""
        return self._fitted_state().chain.center.copy()

    @property
    def scale_(self) -> NDArray[np.float64]:
        """What each column is then divided by."""
        return self._fitted_state().chain.scale.copy()

    @property
    def t2_limit_(self) -> float:
        """The limit of T². One that is set by hand holds until rows are learnt."""
        return self._fitted_state().in_force[0]

    @t2_limit_.setter
    def t2_limit_(self, limit: float) -> None:
        self._state = replace(self._fitted_state(), in_force=(limit, self.q_limit_))

    @property
    def q_limit_(self) -> float:
        """The limit of Q. One that is set by hand holds until rows are learnt."""
        return self._fitted_state().in_force[1]

    @q_limit_.setter
    def q_limit_(self, limit: float) -> None:
        self._state = replace(self._fitted_state(), in_force=(self.t2_limit_, limit))

    @property
    def stuck_(self) -> list[Any]:
        """The names or positions of the sensors that repeat one value now."""
        sensors, names = self._fitted_state().sensors, column_keys(self)
        return [names[at] for at in np.flatnonzero(sensors.stuck)] if sensors else []

    @property
    def episode_(self) -> Bunch | None:
        """The live stream's open episode, or None."""
        tracker = self._fitted_state().tracker
        return (
            self._record(tracker.latest, True)
            if tracker.latest and tracker.is_open
            else None
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= _takes_gaps(getattr(self, "estimator", None))
        return tags
