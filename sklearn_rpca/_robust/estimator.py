"""Robust fuzzy PCA."""

import warnings
from numbers import Real

import numpy as np

from .._base.estimator import Report
from .._base.linear import LinearTransformer
from .._data.validation import Interval, Table
from .._numerics.arrays import Array, ones
from .._numerics.moments import ageing
from .._numerics.rows import Rows
from .._numerics.subspace import Subspace
from .._numerics.weighted import effective_count
from .fuzzy_estimator import FUZZY_CONSTRAINTS, FuzzyMixin
from .model import RobustFit, RobustModel, fit_robustly
from .stream import RobustStream


class RobustFuzzyPCA(FuzzyMixin[RobustModel], LinearTransformer[RobustStream]):
    """Robust fuzzy PCA (RF-PCA2; Heo, Kim and Woo 2010), behind an outlier screen.

    With e the squared distance of a row from the subspace, it minimises
    ``sum(w * g * (u * e + s * (u * log(u) - u)))`` over the subspace and the
    memberships u. The prior g is 0 for the rows that the screen rejects and otherwise
    1, and s is ``fuzziness * error_scale_``. Also exported as ``RFPCA2``.

    Parameters
    ----------
    n_components : int, float or None, default=None
        A count, a share of the trusted rows' variance in (0, 1), or None for one per
        feature. With over 2,048 features a share or None may be cut to 50 components.
    error_scale : float or "auto", default="auto"
        The squared distance at which a membership falls to 1/e. "auto" is four times
        the margin between the median error and its limit, and at least that median.
    fuzziness : float, default=1.0
        Multiplies the error scale. Smaller is stricter.
    screen : bool, default=True
        Whether to reject outliers before the descent. False, with a numeric
        ``error_scale``, is the paper's method, which a group of outliers can capture.
    support_fraction : float, default=0.75
        The share of rows assumed clean, from 0.5 to 1. Lower resists more outliers,
        but may discard a real minority.
    membership_power : {1, 2}, default=1
        2 weights the covariance by u² and the mean by u: a reconstruction of the
        earlier RF-PCA (Heo, Gader and Frigui 2009), whose objective can rise.
    tol : float, default=1e-3
        Stop when no membership moves by this much.
    max_iter : int, default=100
        The most iterations; reaching it raises a ``ConvergenceWarning``.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    memberships_ : ndarray of shape (n_samples,)
        Prior times membership for each row of the last :meth:`fit`.
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    Examples
    --------
    >>> from sklearn_rpca import RobustFuzzyPCA
    >>> from sklearn_rpca.datasets import make_contaminated
    >>> X, _, is_outlier = make_contaminated(contamination=0.2, random_state=0)
    >>> pca = RobustFuzzyPCA(3).fit(X)
    >>> float(pca.memberships_[is_outlier].max())
    0.0
    """

    _parameter_constraints = {
        **LinearTransformer._parameter_constraints,
        **FUZZY_CONSTRAINTS,
        "support_fraction": [Interval(Real, 0.5, 1, closed="both")],
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        error_scale: float | str = "auto",
        fuzziness: float = 1.0,
        screen: bool = True,
        support_fraction: float = 0.75,
        membership_power: int = 1,
        tol: float = 1e-3,
        max_iter: int = 100,
        half_life: float | None = None,
        whiten: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.error_scale = error_scale
        self.fuzziness = fuzziness
        self.screen = screen
        self.support_fraction = support_fraction
        self.membership_power = membership_power
        self.tol = tol
        self.max_iter = max_iter
        self.half_life = half_life
        self.whiten = whiten
        self.verbose = verbose

    def _start(self) -> None:
        self._state = RobustStream(
            self._requested_components(),
            self._rule(),
            float(self._settings["support_fraction"]),
            bool(self._settings["screen"]),
            np.empty((0, self.n_features_in_)),
        )

    def _fit_batch(self, rows: Rows, weights: Array | None, report: Report) -> None:
        state = self._state
        weights = ones(rows.shape[0]) if weights is None else weights
        discounts = ageing(rows.shape[0], self._decay())
        fit = fit_robustly(
            rows,
            weights,
            discounts,
            state.count,
            state.rule,
            state.support,
            state.screened,
            state.n_components,
            report,
        )
        self._state = state.started_from(fit)
        self.memberships_ = fit.prior * fit.descent.memberships
        self._warn_of_doubtful_screen(fit, weights * discounts)
        if not fit.descent.converged:
            self._warn_of_short_descent()

    def _warn_of_doubtful_screen(self, fit: RobustFit, weights: Array) -> None:
        # Among a handful of rows, a few rejections already reach the floor.
        if not self._settings["screen"] or effective_count(weights) < 30:
            return
        kept = weights @ fit.prior / weights.sum()
        if fit.model.region is None and fit.model.subspace.values.any():
            message = (
                "Most rows are duplicates of one another, so outliers cannot be told "
                "apart; the fit is close to plain PCA. Drop the duplicates first."
            )
        elif 1 - kept > 0.9 * (1 - self._settings["support_fraction"]) > 0:
            message = (
                f"The screen kept {kept:.0%} of the rows, near the least that "
                f"support_fraction={self._state.support} allows. Either there are "
                "more outliers (lower support_fraction), or many rows are duplicated, "
                "discrete or sparse (use screen=False)."
            )
        else:
            return
        warnings.warn(message, UserWarning, stacklevel=2)

    def _update(self, rows: Rows, weights: Array | None) -> None:
        decay, before = self._decay(), self._state
        self._state = rows.fold(
            lambda state, block, counts: state.extended(block, counts, decay),
            before,
            weights,
        )
        if before.converged and not self._state.converged:
            self._warn_of_short_descent()

    def _stream(self) -> RobustStream:
        return self._fitted_state()

    def _model(self) -> Subspace:
        return self._robust_model().subspace

    def score(self, X: Table, y: object = None) -> float:
        """Return the mean log-likelihood of the best ``support_fraction`` of the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Held-out rows, which may hold outliers too.
        y : None
            Ignored.

        Returns
        -------
        score : float
            Higher is better. Comparable between models of one ``support_fraction``.
        """
        likelihoods = np.sort(self._log_likelihoods(X))
        n_dropped = int((1 - self._state.support) * len(likelihoods) + 1e-9)
        return float(likelihoods[n_dropped:].mean())
