"""Process monitoring with T² and Q."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch, get_tags

from .._base.calls import in_turn
from .._base.inner import adjusted
from .._base.inner import started as started_twin
from .._base.parameters import is_unchanged
from .._base.transformer import StreamTransformer
from .._data.constraints import (
    WHOLE,
    check_parameters,
)
from .._data.frames import (
    input_names,
    listed,
    positions_of,
    row_labels,
)
from .._data.validation import Table, check_rows, is_empty
from .._numerics.arrays import WIDE, Array
from .._numerics.rows import WITH_GAPS, LocalRows, Reading, Report, Rows
from .._numerics.weights import Weights
from .._streaming.estimator import StreamingPCA
from ..exceptions import warn
from . import steps
from .doubts import doubts
from .dynamics import lagged
from .episodes import Tracker
from .fitted_estimator import FittedMonitor
from .new_normal import alarmed_rows, kept_references, least_rows
from .rules import Rules

# The share of the variance that the default model keeps, without lags.
_USUAL_SHARE = 0.85


def _takes_gaps(template: Any) -> bool:
    return (
        isinstance(template, StreamTransformer)
        and get_tags(template).input_tags.allow_nan
    )


class PCAMonitor(FittedMonitor):
    """Raise an alarm when a row's T² or Q passes its control limit.

    T² is the squared Mahalanobis distance within the components, and Q the squared
    distance from them. The limits are set on rows that the model has not seen.

    Read more in :doc:`/monitoring`.

    Parameters
    ----------
    estimator : transformer of this package, default=None
        The model of normal operation; it is cloned. Give it a ``half_life`` to follow
        drift. None is ``StreamingPCA(0.85)``, or every component with ``lags`` or
        ``inputs``. A share of variance is turned into a count at the start, and always
        leaves a residual.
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
    inputs : list of str or int, default=None
        The names or positions of columns that are given, such as set points or the
        weather. The other columns are regressed on them, their squares and their
        ``lags``. They are never blamed, and their own values raise no alarm.
    keep_history : bool, default=False
        Whether to keep the fitted history as a frozen reference beside the live model.
        A row passes if either accepts it, so a plant may return to an operating point
        that the live model has forgotten.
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
    calibration_ : list of Bunch
        For each held-out block of the history: its first and last row, ``start`` and
        ``end``; the ``t2_limit`` and ``q_limit`` that it alone would set, before any
        smoothing; and ``blame``, the columns ranked by their part in its highest
        values.
    n_references_ : int
        The number of frozen normals beside the live model, at most 16.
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

    def _default(self, name: str) -> Any:
        return StreamingPCA(
            None if self.lags or self.inputs is not None else _USUAL_SHARE
        )

    def _reading(self) -> Reading:
        takes_gaps = _takes_gaps(self._settings.estimator)
        return WITH_GAPS if takes_gaps else super()._reading()

    def _start(self) -> None:
        settings = self._settings
        size = self.n_features_in_
        template = settings.estimator
        lags = int(settings.lags)
        inputs = positions_of(self, settings.inputs, "inputs")
        if len(inputs) == size:
            raise ValueError(
                "Every column is among the inputs, so none is left to watch."
            )
        if template is None:
            template = StreamingPCA(None if lags or inputs else _USUAL_SHARE)
        if getattr(template, "kernel", None) == "precomputed":
            raise ValueError("PCAMonitor needs the rows, not a precomputed kernel.")
        if (lags or inputs) and (lags + 1) * size > WIDE:
            raise ValueError(
                f"lags={lags} stacks {(lags + 1) * size} columns; the most is {WIDE}."
            )
        changes = {"missing": "impute"} if settings.missing == "impute" else {}
        model = started_twin(template, size, **changes)
        if changes and not model._reading().gaps:
            raise ValueError(
                f'missing="impute" needs a model that takes gaps, which '
                f"{type(model).__name__} does not. {model._reading().remedy}"
            )
        self._template_settings_ = template.get_params()
        self.offset_ = -1.0
        rules = Rules(
            model._settings.n_components,
            float(settings.alpha),
            bool(settings.scale),
            lags,
            float(settings.smoothing or 1),
            inputs,
            bool(settings.keep_history),
        )
        self._state = steps.started(rules, model, size, int(settings.delay))

    def _follow_template(self) -> None:
        """Hand a changed ``estimator__half_life``, say, to the fitted model."""
        template = self._settings.estimator
        if template is None or is_unchanged(template, self._template_settings_):
            return
        model = adjusted(self.estimator_, template, self._template_settings_)
        current = template.get_params()
        self._state = replace(
            self._state, chain=replace(self._state.chain, model=model)
        )
        self._template_settings_ = current

    def _refuse_unfit(self, rows: Rows) -> None:
        if (lags := self._settings.lags) and rows.shape[0] <= lags:
            raise ValueError(f"lags={lags} needs a history of more than {lags} rows.")

    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        rows = lagged(rows, self._state.rules.lags)
        self._state = steps.with_history(steps.fitted(self._state, rows), rows)
        report(f"limits: T2 {self.t2_limit_:.4g}, Q {self.q_limit_:.4g}")

    def _review(self, n_rows: int, labels: Any) -> None:
        """Name the blocks of a history by its labels, and warn of what is doubtful."""
        state = self._state
        if labels is not None:
            blocks = tuple(
                replace(block, start=labels[block.start], end=labels[block.end])
                for block in state.blocks
            )
            self._state = state = replace(state, blocks=blocks)
        for message in doubts(state, n_rows, input_names(self)):
            warn(message)

    def _judged(self, rows: Rows, learn: bool, labels: Any) -> Array:
        delays = self._settings.on_delay, self._settings.off_delay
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
        draft, n_rows = self._fitted_draft(X, y, None)
        draft._review(n_rows, row_labels(X))
        return self._commit(draft, n_rows)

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
            self = self._fitted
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
            still pass. Earlier references stay in any case; there may be 16.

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
        draft._start()
        draft._state = steps.fitted(draft._state, rows)
        draft._review(rows.shape[0], row_labels(X))
        tracker = Tracker(earlier.tracker.position)
        draft._state = replace(draft._state, tracker=tracker, references=references)
        return self._commit(draft, 0)
