"""Process monitoring with T² and Q."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils import Bunch

from .._base.calls import in_turn
from .._base.estimator import StreamEstimator
from .._base.inner import check_template, local_kernel, reading_of, setting
from .._base.parameters import is_unchanged
from .._base.training import adjusted, started
from .._data.constraints import (
    COUNT,
    FRACTION,
    MISSING,
    TRANSFORMER,
    WHOLE,
    Interval,
    check_parameters,
)
from .._data.frames import (
    column_keys,
    indexed_like,
    input_names,
    labelled_like,
    listed,
    positions_of,
    row_labels,
)
from .._data.validation import Table, check_rows, is_empty
from .._numerics.arrays import WIDE, Array
from .._numerics.records import override
from .._numerics.rows import WITH_GAPS, LocalRows, Reading, Report, Rows
from .._numerics.weights import Weights
from .._streaming.estimator import StreamingPCA
from ..exceptions import warn
from . import runs
from .calibration import LEAST_ROWS, left_out_message, lifts, usual_limits
from .episodes import Episode, Tracker, ranked
from .lags import lagged
from .limits import Limits, RunningLimit
from .new_normal import alarmed_rows, kept_references, least_rows
from .process_model import ProcessModel, Rules
from .references import ratios
from .steps import MonitorState

# The share of the variance that the default model keeps.
_USUAL_SHARE = 0.99
_STATISTICS = "t2", "q"


class PCAMonitor(OutlierMixin, StreamEstimator):
    """Raise an alarm when a row's T² or Q exceeds its control limit.

    T² is the squared Mahalanobis distance within the components, and Q the squared
    distance from them. The limits are set on rows that the model has not seen.

    Read more in :doc:`/monitoring`.

    Parameters
    ----------
    estimator : transformer, default=None
        The model of normal operation; it is cloned. Give it a ``half_life`` to follow
        drift. None is ``StreamingPCA(0.99)``. A share of variance is turned into a
        count at the start, and always leaves a residual.
    alpha : float, default=0.01
        The total false-alarm rate, split evenly between T² and Q. T² gets all of it if
        the components leave no residual.
    scale : bool, default=True
        Whether to give each column unit variance. Around ``StreamingPCA``, ``RPCA`` and
        ``MRPCA`` the scales follow the stream; around the others they are fixed.
    delay : int, default=20
        In :meth:`partial_fit_predict`, a row is learnt only if it raised no alarm, and
        under a quarter of the ``delay`` rows after it, and of those before it, alarmed.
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
    inputs : list of str or int, default=None
        The names or positions of columns that are given, such as set points or the
        weather. The other columns are regressed on them, their squares and their
        ``lags``. They are never blamed, and their own values raise no alarm.
    keep_history : bool, default=False
        Whether to keep the fitted history as a frozen reference beside the live model.
        A row is normal if either accepts it, so a plant may return to an operating
        point that the live model has forgotten.
    missing : {"raise", "impute"}, default="raise"
        "impute" is handed on to the model. One that takes gaps anyway still does.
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
    calibration_ : list of Bunch
        For each held-out block of the history: its first and last row, ``start`` and
        ``end``; the ``t2_limit`` and ``q_limit`` that it alone would set, before any
        smoothing; ``statistics``, the pairs of T² and Q of up to 100 of its rows;
        ``blame``, the columns ranked by their part in its highest values; and
        ``left_out``, the first and last row of each far stretch that was not learnt.
    n_references_ : int
        The number of frozen normals beside the live model, at most 16.
    episode_ : Bunch or None
        The open episode of :meth:`partial_fit_predict`, as in :meth:`episodes`.
        Positions count the rows given to that method since the last ``fit``.
    episodes_ : list of Bunch
        The episodes of that method that have closed: the latest 100, oldest first.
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

    See Also
    --------
    OutlierDetector : For a table that holds its outliers, in any order.
    SIMCAClassifier : A model with a limit for each of several classes.
    sklearn_rpca.plot.ControlChartDisplay : Draws the statistics and their limits.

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

    _state: MonitorState
    offset_: float
    _adjustable = ("verbose", "on_delay", "off_delay")
    _parameter_constraints = {
        "estimator": TRANSFORMER,
        "alpha": [FRACTION],
        "scale": ["boolean"],
        "delay": [WHOLE],
        "lags": [WHOLE],
        "smoothing": [Interval(Real, 0, 1, closed="right"), None],
        "on_delay": [COUNT],
        "off_delay": [COUNT],
        "inputs": ["array-like", None],
        "keep_history": ["boolean"],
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
        inputs: Any = None,
        keep_history: bool = False,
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
        self.inputs = inputs
        self.keep_history = keep_history
        self.missing = missing
        self.verbose = verbose

    @override
    def _default(self, name: str) -> Any:
        return StreamingPCA(_USUAL_SHARE)

    @override
    def _reading(self) -> Reading:
        takes_gaps = reading_of(self._settings.estimator).gaps
        return WITH_GAPS if takes_gaps else super()._reading()

    @override
    def _start(self) -> None:
        settings = self._settings
        size = self.n_features_in_
        template = self._template()
        lags = int(settings.lags)
        inputs = positions_of(self, settings.inputs, "inputs")
        if len(inputs) == size:
            raise ValueError(
                "Every column is among the inputs, so none is left to watch."
            )
        if (lags or inputs) and (lags + 1) * size > WIDE:
            raise ValueError(
                f"lags={lags} stacks {(lags + 1) * size} columns; the most is {WIDE}."
            )
        changes = {"missing": "impute"} if settings.missing == "impute" else {}
        model = started(
            check_template(template), size, **changes, **local_kernel(template)
        )
        if changes and not reading_of(model).gaps:
            raise ValueError(
                'missing="impute" needs a model that takes gaps, but '
                f"{type(model).__name__} needs complete rows."
            )
        self._template_settings_ = template.get_params()
        self.offset_ = -1.0
        rules = Rules(
            setting(model, "n_components"),
            float(settings.alpha),
            bool(settings.scale),
            lags,
            float(settings.smoothing or 1),
            inputs,
            bool(settings.keep_history),
            getattr(self, "_single_", False),
        )
        self._state = MonitorState.empty(rules, model, size, int(settings.delay))

    def _follow_template(self) -> None:
        """Take a state of its own, with any changed ``estimator__half_life``, say."""
        self._state = replace(self._state)
        template = self._settings.estimator
        if template is not None and not is_unchanged(
            template, self._template_settings_
        ):
            model = adjusted(self.estimator_, template, self._template_settings_)
            self._state.process = replace(self._state.process, model=model)
            self._template_settings_ = template.get_params()

    def _live_draft(
        self, X: Table, learn: bool | None = True
    ) -> tuple["PCAMonitor", Rows, bool]:
        """Return a draft, the checked rows, and whether they are to be learnt."""
        draft, rows = self._next_draft(X)
        draft._follow_template()
        learn = draft._state.learns if learn is None else learn
        model = draft.estimator_
        ready = hasattr(model, "n_samples_seen_") and hasattr(model, "partial_fit")
        if not (ready if learn else hasattr(model, "n_features_in_")):
            raise ValueError(
                f"To learn a stream, {type(model).__name__} must have partial_fit and "
                "be fitted. Call fit, and then partial_fit_predict(X, learn=False)."
            )
        return draft, rows, learn

    @override
    def _check_table(self, rows: Rows) -> None:
        if (lags := self._settings.lags) and rows.shape[0] <= lags:
            raise ValueError(f"lags={lags} needs a history of more than {lags} rows.")

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        rows = lagged(rows, self._state.rules.lags)
        self._state = replace(self._state)
        self._state.fit(rows)
        self._state.keep_history(rows)
        report(f"limits: T2 {self.t2_limit_:.4g}, Q {self.q_limit_:.4g}")

    def _review(self, labels: Any) -> None:
        """Label the blocks of a history just fitted, and warn of doubtful parts."""
        state = self._state
        names = input_names(self)
        if labels is not None:
            for block in state.blocks:
                block.start = labels[block.start]
                block.end = labels[block.end]
                block.left_out = tuple(
                    (labels[first], labels[last]) for first, last in block.left_out
                )
        if message := left_out_message(
            state.blocks, state.n_left_out, state.n_calibrated
        ):
            warn(message)
        if state.process.unseen is not None:
            warn(
                f"The history has no value in {listed(names, state.process.unseen)}. "
                "Such columns are ignored until you fit again."
            )
        long = state.blocks and state.n_calibrated >= LEAST_ROWS
        if long and (messages := lifts(state.blocks, state.limits, names)):
            warn(" ".join(messages))

    def _checked(self, rows: Rows, learn: bool, labels: Any) -> Array:
        delays = self._settings.on_delay, self._settings.off_delay
        first = self._state.tracker.position
        names = range(first, first + rows.shape[0]) if labels is None else labels
        check = partial(self._state.check, learn, delays, self._warn_of_stuck)
        return rows.in_order().collect(check, names)

    def _warn_of_stuck(self, stuck: Array) -> None:
        warn(
            f"A sensor is stuck at one value: {listed(input_names(self), stuck)}. "
            "Its readings are still checked, but are not learnt until it moves again."
        )

    @in_turn
    def fit(self, X: Table, y: object = None) -> "PCAMonitor":  # type: ignore[override]
        """Forget everything, and learn normal operation and its limits from X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows in order of time. A few far stretches are left out, with a warning.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted monitor.
        """
        draft, n_rows = self._fitted_draft(X, y, None)
        draft._review(row_labels(X))
        return self._commit(draft, n_rows)

    @in_turn
    def partial_fit(self, X: Table, y: object = None) -> "PCAMonitor":  # type: ignore[override]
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
        draft, rows, _ = self._live_draft(X)
        rows.fold(lambda state, block, _: state.teach(block), draft._state, None)
        return self._commit(draft, rows.shape[0])

    @in_turn
    def partial_fit_predict(
        self,
        X: Table,
        y: object = None,
        *,
        return_statistics: bool = False,
        learn: bool | None = None,
    ) -> Any:
        """Check each row in turn, and perhaps learn it once it proves to be normal.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The next rows of the stream. There may be none.
        y : None
            Ignored.
        return_statistics : bool, default=False
            Whether to return the statistics too.
        learn : bool, default=None
            Whether to learn the rows, which takes a slow fault for drift. None learns
            if the model forgets, or if the monitor was started without ``fit``.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an alarm, otherwise 1.
        statistics : Bunch
            If asked for: arrays ``t2``, ``q``, ``t2_limit`` and ``q_limit``, with the
            limits as they stood for each row. For a pandas frame they are Series with
            its index.
        """
        if learn not in (None, True, False):
            raise ValueError(f"learn must be True, False or None, not {learn!r}.")
        if learn is not None and not learn:
            self = self._fitted
        results = np.empty((0, 4))
        if not is_empty(X, getattr(self, "n_features_in_", None)):
            draft, rows, learn = self._live_draft(X, learn)
            results = draft._checked(rows, learn, row_labels(X))
            self._commit(draft, rows.shape[0])
        t2, q, t2_limit, q_limit = results.T
        labels = np.where((t2 > t2_limit) | (q > q_limit), -1, 1)
        if return_statistics:
            found = {"t2": t2, "q": q, "t2_limit": t2_limit, "q_limit": q_limit}
            return labels, Bunch(
                **{name: indexed_like(X, one) for name, one in found.items()}
            )
        return labels

    @in_turn
    def accept_new_normal(
        self, n_rows: int | None = None, *, X: Table | None = None, keep: bool = False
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
        keep : bool, default=False
            Whether to keep the present normal as a frozen reference, so that its rows
            raise no alarm. Earlier references stay in any case; there may be 16.

        Returns
        -------
        self : object
            The refitted monitor.
        """
        earlier = self._fitted._state
        draft = self._copy()
        check_parameters(
            {
                "n_rows": [WHOLE, None],
                "keep": ["boolean"],
            },
            {"n_rows": n_rows, "keep": keep},
            "accept_new_normal",
        )
        references = kept_references(earlier) if keep else earlier.references
        if X is None:
            rows: Rows = LocalRows(alarmed_rows(earlier, n_rows), WITH_GAPS)
        elif n_rows is not None:
            raise ValueError("Pass either n_rows or X, not both.")
        else:
            rows = check_rows(self, X)
            least = least_rows(earlier) + earlier.rules.lags
            if rows.shape[0] < least:
                raise ValueError(
                    f"A new normal needs at least {least} rows, not {rows.shape[0]}."
                )
            rows = lagged(rows, earlier.rules.lags)
        draft._follow_template()
        draft._state = MonitorState.empty(
            earlier.rules, draft.estimator_, self.n_features_in_, earlier.buffer.delay
        )
        draft._state.fit(rows)
        draft._review(row_labels(X))
        tracker = earlier.tracker
        draft._state.tracker = Tracker(tracker.position, closed=tracker.episodes)
        draft._state.references = references
        draft._state.is_self_started = earlier.is_self_started
        return self._commit(draft, 0)

    def _record(self, episode: Episode, is_open: bool) -> Bunch:
        names = column_keys(self)
        places = ranked(episode.blame, range(len(names)))
        return Bunch(
            start=episode.start,
            end=episode.end,
            peak=episode.peak,
            statistic=_STATISTICS[episode.excess.argmax()],
            blame=[names[at] for at in places],
            # The last digits depend on the chunks.
            offsets={names[at]: float(f"{episode.offsets[at]:.6g}") for at in places},
            is_open=is_open,
        )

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
            reached, in limits, without the cap of ``smoothing``.
            ``statistic``, "t2" or "q", whichever was further over.
            ``blame``, the columns' names or positions, by how far the reconstruction of
            each would lower both statistics at the peak; empty for a kernel.
            ``offsets``, for each of those, how far it then lay above what the other
            columns predict, in its own units. ``is_open``, whether X ends before the
            episode has closed.
        """
        return self._episodes(X, row_labels(X))

    def _episodes(self, X: Table, labels: Any) -> list[Bunch]:
        state = self._fitted._state
        current = self._checked_parameters()
        delays = current.on_delay, current.off_delay
        tracker = runs.episodes(state, check_rows(self, X), labels, delays)
        return [self._record(one, one is tracker.latest) for one in tracker.episodes]

    def _blame(self, X: Table) -> Array:
        return runs.blame(self._fitted._state, check_rows(self, X))

    def _scores(self, X: Table) -> Array:
        return runs.scores(self._fitted._state, check_rows(self, X))

    def impute(self, X: Table) -> Any:
        """Fill each gap with its expected value, given its row and the ``lags`` before.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows. Their gaps are an error unless ``missing="impute"``.

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            A copy with the observed cells unchanged; a DataFrame if X is one.
        """
        filled = runs.imputed(self._fitted._state, check_rows(self, X))
        return labelled_like(X, filled)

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
        both = runs.statistics(self._fitted._state, check_rows(self, X))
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
        both = runs.contributions(self._fitted._state, check_rows(self, X))
        return labelled_like(X, both[:, 0]), labelled_like(X, both[:, 1])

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
        state = self._fitted._state

        def score(both: Array) -> Array:
            # Only the first rows of a run with lags are NaN.
            worst = ratios(both, state.in_force).max(axis=1)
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
        """Check rows without learning from them.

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
        return self._fitted._state.process.model

    @property
    def center_(self) -> NDArray[np.float64]:
        """What is subtracted from each column."""
        return self._fitted._state.process.center.copy()

    @property
    def scale_(self) -> NDArray[np.float64]:
        """What each column is then divided by."""
        return self._fitted._state.process.scale.copy()

    @property
    def t2_limit_(self) -> float:
        """The limit of T². One that is set by hand holds until rows are learnt."""
        return self._fitted._state.in_force[0]

    @t2_limit_.setter
    def t2_limit_(self, limit: float) -> None:
        self._state = replace(self._fitted._state, in_force=(limit, self.q_limit_))

    @property
    def q_limit_(self) -> float:
        """The limit of Q. One that is set by hand holds until rows are learnt."""
        return self._fitted._state.in_force[1]

    @q_limit_.setter
    def q_limit_(self, limit: float) -> None:
        self._state = replace(self._fitted._state, in_force=(self.t2_limit_, limit))

    @property
    def calibration_(self) -> list[Bunch]:
        """What each held-out block of the history says about the limits."""
        state = self._fitted._state
        names = column_keys(self)
        return [
            Bunch(
                start=block.start,
                end=block.end,
                left_out=list(block.left_out),
                t2_limit=float(block.limits[0]),
                q_limit=float(block.limits[1]),
                statistics=[]
                if block.statistics is None
                else block.statistics.tolist(),
                blame=ranked(
                    block.blame[
                        (
                            block.limits / usual_limits(state.blocks, state.process)
                        ).argmax()
                    ],
                    names,
                ),
            )
            for block in state.blocks
        ]

    @property
    def n_references_(self) -> int:
        """The number of frozen normals beside the live model."""
        return len(self._fitted._state.references)

    @property
    def stuck_(self) -> list[Any]:
        """The names or positions of the sensors that repeat one value now."""
        sensors = self._fitted._state.sensors
        names = column_keys(self)
        return [names[at] for at in np.flatnonzero(sensors.stuck)] if sensors else []

    @property
    def episode_(self) -> Bunch | None:
        """The live stream's open episode, or None."""
        tracker = self._fitted._state.tracker
        return (
            self._record(tracker.latest, True)
            if tracker.latest and tracker.is_open
            else None
        )

    @property
    def episodes_(self) -> list[Bunch]:
        """The live stream's latest closed episodes."""
        return [self._record(one, False) for one in self._fitted._state.tracker.closed]


def monitor_of(
    template: Any, rules: Rules, process: ProcessModel, statistics: Array
) -> PCAMonitor:
    """Return the monitor of a fitted model, given the statistics of held-out rows."""
    monitor = PCAMonitor(template, alpha=rules.alpha, scale=rules.scale)
    monitor._begin(len(process.center))
    monitor.n_samples_seen_ = process.model.n_samples_seen_
    limits = monitor._state.limits
    if len(statistics):
        t2, q = (RunningLimit.of(each, limits.t2.rate) for each in statistics.T)
        limits = Limits(t2, q)
    monitor._state = replace(
        monitor._state,
        process=process,
        limits=limits,
        in_force=limits.in_force(process),
        first_rows=None,
    )
    return monitor
