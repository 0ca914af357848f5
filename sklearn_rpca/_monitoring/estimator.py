"""Process monitoring with T² and Q."""

from typing import Any

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Bunch

from .._base.locking import in_turn
from .._base.transformer import StreamTransformer
from .._data.frames import as_frame, input_names, library_of
from .._data.validation import FRACTION, WHOLE, Table, check_rows
from .._numerics.arrays import Array
from .._numerics.rows import LocalRows
from .._numerics.subspace import Subspace
from .learning import LearningMonitor


class PCAMonitor(OutlierMixin, LearningMonitor):
    """Raise an alarm when a row's T² or Q passes its control limit.

    T² is the squared Mahalanobis distance within the components, and Q the squared
    distance from them. The limits are set on rows that the model has not seen.

    Parameters
    ----------
    estimator : transformer of this package, default=None
        The model of normal operation; it is cloned. Give it a ``half_life`` to follow
        drift. None is ``StreamingPCA(n_components=0.85)``. A share of variance is
        turned into a count at the start, and always leaves a residual.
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
    feature_names_in_ : ndarray of shape (n_features,)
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
        return self._commit(
            rows.fold(PCAMonitor._learn_trusted, draft, None), rows.shape[0]
        )

    @in_turn
    def partial_fit_predict(
        self, X: Table, y: object = None, *, return_statistics: bool = False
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
        self._commit(draft, rows.shape[0])
        labels = np.where((t2 > t2_limit) | (q > q_limit), -1, 1)
        if return_statistics:
            return labels, Bunch(t2=t2, q=q, t2_limit=t2_limit, q_limit=q_limit)
        return labels

    @in_turn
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
        buffer = self._fitted_state().buffer
        latest = np.concatenate([buffer.recent, buffer.rows])
        if n_rows is None:
            settled = buffer.n_refused - buffer.delay
            n_rows = min(settled + len(buffer.rows), len(latest)) if settled > 0 else 0
        least = 2 * self.estimator_.n_components_ + 10
        if not least <= n_rows <= len(latest):
            raise ValueError(
                f"A new normal needs from {least} to {len(latest)} rows, not {n_rows}. "
                "Let the alarm run on, pass n_rows, or call fit."
            )
        draft = self._copy()
        draft._follow_template()
        draft._start()
        draft._fit_batch(LocalRows(latest[-n_rows:]), None, lambda message: False)
        return self._commit(draft, 0)

    def statistics(self, X: Table) -> tuple[Any, Any]:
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
        self._fitted_state()
        scaling, model = self._scaling(), self.estimator_._model()
        if not isinstance(model, Subspace):
            raise ValueError(
                "A kernel model's T² and Q are not sums over variables, so there are "
                "no contributions. Use a linear estimator to find what is to blame."
            )
        both = check_rows(self, X).output(
            lambda block: model.contributions(scaling(block))
        )
        library, names = library_of(X), input_names(self)
        return as_frame(library, both[:, 0], names, X), as_frame(
            library, both[:, 1], names, X
        )

    def score_samples(self, X: Table) -> Any:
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
