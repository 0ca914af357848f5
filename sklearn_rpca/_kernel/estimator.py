"""Robust kernel fuzzy PCA."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.utils import check_random_state

from .._base.calls import in_turn
from .._base.transformer import StreamTransformer
from .._data.constraints import (
    COUNT,
    ERROR_SCALE,
    HALF_LIFE,
    MEMBERSHIP_POWER,
    NON_NEGATIVE,
    POSITIVE,
    Interval,
    StrOptions,
)
from .._data.frames import is_lazy
from .._data.validation import Table, check_rows
from .._numerics.arrays import Array, RowMap, ones
from .._numerics.records import override
from .._numerics.rows import LocalRows, Reading, Report, Rows
from .._numerics.weights import Weights
from .._robust.fuzzy_estimator import FuzzyTransformer
from .._statistics.limits import REFUSED, LimitPair
from .._statistics.sampling import WeightedRows, representative_sample
from .coreset import Coreset
from .cutoffs import cutoffs
from .functions import NAMES, Kernel
from .model import KernelModel
from .rkf_pca2 import KernelMethod, sample_size
from .score import by_neighbourhoods
from .stream import KernelStream
from .subspace import KernelSubspace, fit_preimage

# This many stored rows tell how the axes have turned.
_N_PROBES = 256


class RobustKernelFuzzyPCA(FuzzyTransformer):
    """Robust kernel fuzzy PCA (RKF-PCA2; Heo, Seo and Lee 2011).

    It minimises the objective of :class:`RobustFuzzyPCA` in a kernel's feature space,
    where the prior is 0 for rows that are alone or in a small, tight, distant clump.
    Also exported as ``RKFPCA2``.

    Read more in :doc:`/robust_kernel_fuzzy_pca`.

    Parameters
    ----------
    n_components : int or None, default=8
        The number of components. None keeps all with a positive eigenvalue, which
        leaves no error to tell outliers by.
    kernel : str or callable, default="rbf"
        "rbf", "laplacian", "linear", "poly", "sigmoid", "cosine", "precomputed", a
        function of two rows, or a kernel of ``sklearn.gaussian_process``. Negative
        eigenvalues of an indefinite kernel count as 0.
    gamma : float, "scale" or None, default=None
        ``KernelPCA``'s kernel coefficient. "scale" is 1 over the mean squared distance
        between the trusted rows. For "rbf", None is the same, or 0.5 if
        ``kernel_width`` is given; otherwise it is ``1 / n_features``.
    kernel_width : float or array-like of shape (n_features,), default=None
        Divides the rows before the kernel sees them.
    degree : float, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant of "poly" and "sigmoid".
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.
    n_landmarks : int, "auto" or None, default="auto"
        The most rows whose span holds the components. None is exact, and holds an
        n_samples x n_samples array. "auto" is exact up to 5,000 rows, then 512.
    error_scale : float or "auto", default="auto"
        The error at which a membership falls to 1/e. "auto" is 16 times the total
        variance in feature space, or twice that variance without the screen.
    fuzziness : float, default=1.0
        Multiplies the error scale. Smaller is stricter.
    screen : bool, default=True
        Whether to refuse such rows first. False, with a numeric ``error_scale``, is the
        paper's method.
    membership_power : {1, 2}, default=1
        2 is a reconstruction of the earlier RKF-PCA, whose objective can rise.
    tol : float, default=1e-3
        Stop when no membership moves by this much.
    max_iter : int, default=100
        The most iterations; reaching it raises a ``ConvergenceWarning``.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    n_jobs : int, default=None
        The number of joblib threads that work on blocks of rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the landmarks and the stream's thinning. None is the same as 0.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis in feature space, and its share of the total.
    gamma_ : float
        The kernel coefficient in use.
    n_components_ : int
        The number of components.
    error_scale_ : float
        The error at which a membership is 1/e, if ``fuzziness`` is 1.
    objective_history_ : ndarray of shape (n_iterations,)
        The objective after each iteration of the latest descent.
    n_iter_ : int
        The number of those iterations.
    memberships_ : ndarray of shape (n_samples,)
        Prior times membership for each row of the last :meth:`fit`.
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    RobustFuzzyPCA : The linear form, which also refuses loose groups of outliers.
    OutlierDetector : Flags outliers, by this model or by a quicker one.
    sklearn.decomposition.KernelPCA : The same components when no row is distrusted.

    References
    ----------
    Heo, Seo and Lee (2011). A Non-linear Variant of Improved Robust Fuzzy PCA.

    Examples
    --------
    >>> from sklearn_rpca import RobustKernelFuzzyPCA
    >>> from sklearn_rpca.datasets import make_three_clusters
    >>> X, _ = make_three_clusters(random_state=0)
    >>> pca = RobustKernelFuzzyPCA(8, gamma=10).fit(X)
    >>> pca.membership([[0.5, 0.0], [-1.0, 1.0]]).round(1)
    array([1., 0.])
    """

    _state: KernelStream
    _parameter_constraints = {
        "n_components": [COUNT, None],
        "kernel": [StrOptions(set(NAMES)), callable],
        "gamma": [POSITIVE, StrOptions({"scale"}), None],
        "kernel_width": [POSITIVE, "array-like", None],
        "degree": [NON_NEGATIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "kernel_params": [dict, None],
        "n_landmarks": [COUNT, StrOptions({"auto"}), None],
        "error_scale": ERROR_SCALE,
        "fuzziness": [POSITIVE],
        "screen": ["boolean"],
        "membership_power": MEMBERSHIP_POWER,
        "tol": [NON_NEGATIVE],
        "max_iter": [COUNT],
        "half_life": HALF_LIFE,
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _adjustable = (*StreamTransformer._adjustable, "n_jobs", "random_state")

    def __init__(
        self,
        n_components: int | None = 8,
        *,
        kernel: Any = "rbf",
        gamma: float | str | None = None,
        kernel_width: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | str | None = "auto",
        error_scale: float | str = "auto",
        fuzziness: float = 1.0,
        screen: bool = True,
        membership_power: int = 1,
        tol: float = 1e-3,
        max_iter: int = 100,
        half_life: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.kernel_width = kernel_width
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.error_scale = error_scale
        self.fuzziness = fuzziness
        self.screen = screen
        self.membership_power = membership_power
        self.tol = tol
        self.max_iter = max_iter
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @override
    def _reading(self) -> Reading:
        return Reading(
            remedy="A kernel needs complete rows: fill them first, as with the impute "
            'method of RobustFuzzyPCA(missing="impute").'
        )

    def _checked_width(self) -> Array | None:
        given = self._settings.kernel_width
        if given is None:
            return None
        width = np.array(given, dtype=np.float64, ndmin=1)
        usable = ((width > 0) & np.isfinite(width)).all()
        if not usable or width.shape not in ((1,), (self.n_features_in_,)):
            raise ValueError(
                "kernel_width must be one positive number, or one for each of the "
                f"{self.n_features_in_} features; got {given!r}."
            )
        return width

    @override
    def _start(self) -> None:
        settings = self._settings
        width = self._checked_width()
        landmarks = (
            None
            if settings.n_landmarks in ("auto", None)
            else int(settings.n_landmarks or 0)
        )
        count = None if settings.n_components is None else int(settings.n_components)
        if settings.kernel == "precomputed" and (landmarks or width is not None):
            raise ValueError(
                "A precomputed kernel takes no n_landmarks or kernel_width."
            )
        if landmarks and count and count > landmarks:
            raise ValueError(
                f"n_components={count} must be at most n_landmarks={landmarks}."
            )
        function = settings.kernel
        kernel = Kernel(
            # A Gaussian process kernel has parameters that set_params changes in place.
            deepcopy(function) if hasattr(function, "diag") else function,
            None if settings.gamma in (None, "scale") else float(settings.gamma or 0),
            width,
            float(settings.degree),
            float(settings.coef0),
            dict(settings.kernel_params or {}),
            scales=settings.gamma == "scale",
        )
        seed = int(check_random_state(settings.random_state or 0).randint(2**31 - 1))
        rule = self._rule(settings.error_scale, settings.membership_power)
        method = KernelMethod(kernel, count, rule, bool(settings.screen), seed)
        size = sample_size(self.n_features_in_, landmarks)
        nothing = ones(0)
        rows = np.empty((0, self.n_features_in_))
        coreset = Coreset(rows, nothing, nothing, size, width, seed)
        self._state = KernelStream(
            method, landmarks, coreset, automatic=settings.n_landmarks == "auto"
        )

    def _in_parallel(self, rows: Rows) -> Rows:
        if (
            not isinstance(rows, LocalRows)
            or effective_n_jobs(self._settings.n_jobs) == 1
        ):
            return rows

        n_jobs = self._settings.n_jobs

        def mapper(function: Callable[[int], Any], starts: range) -> Iterable[Any]:
            pool = Parallel(
                n_jobs,
                prefer="threads",
                require="sharedmem",
                return_as="generator",
            )
            return pool(map(delayed(function), starts))

        return LocalRows(rows.table, rows.reading, mapper)

    @override
    def _per_row(self, X: Table, function: RowMap) -> Any:
        rows = self._in_parallel(check_rows(self, X))
        model = self._robust_model()
        stored = (
            model.subspace.basis if model.screen is None else model.screen.reference
        )
        return rows.output(function, len(stored))

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        super()._fit_batch(self._in_parallel(rows), weights, report)

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        self._check_has_rows("partial_fit")
        super()._update(rows, weights)

    @in_turn
    def fit_transform(self, X: Table, y: object = None, **fit_params: Any) -> Any:
        """Call :meth:`fit` and :meth:`transform`, building the kernel only once."""
        scores = self.fit(X, y, **fit_params)._state.scores
        if scores is None or is_lazy(X):
            return self.transform(X)
        self._state.scores = None
        return scores.astype(np.float32) if check_rows(self, X).dtype == "f" else scores

    if TYPE_CHECKING:

        def _robust_model(self) -> KernelModel: ...

        def _model(self) -> KernelSubspace: ...

    def _check_has_rows(self, method: str) -> None:
        if self._settings.kernel == "precomputed":
            raise ValueError(
                f"{method} needs the rows, which a precomputed kernel hides. "
                "Pass the kernel as a name or a callable."
            )

    def _stored_rows(self, method: str) -> WeightedRows:
        held = self._fitted._state.coreset
        self._check_has_rows(method)
        counted = held.weights * held.discounts
        if not counted.any():
            raise ValueError(f"{method} needs a row with a positive sample_weight.")
        if len(counted) < 2 * held.size:
            return held.rows[counted > 0], counted[counted > 0]
        return representative_sample(LocalRows(held.rows), counted, 2 * held.size)

    @override
    def _probes(self) -> WeightedRows:
        return self._state.coreset.probes(_N_PROBES)

    @override
    def _most_components(self) -> int:
        return self._settings.n_components or 2 * max(self.n_components_, _N_PROBES)

    @override
    def _cutoffs(self, alpha: float) -> LimitPair:
        model = self._robust_model()
        held = self._state.coreset
        if not (held.weights * held.discounts).any():
            # A precomputed kernel has left no rows to calibrate on.
            return np.inf, np.inf
        return cutoffs(model, *self._stored_rows("diagnostics"), REFUSED, alpha)

    @override
    def _restoration(self) -> RowMap:
        model = self._robust_model()
        if model.preimage is None:
            rows, weights = self._stored_rows("inverse_transform")
            trust = weights * LocalRows(rows).collect(model.memberships)
            scores = LocalRows(rows).collect(model.subspace.scores)
            linear = self._settings.kernel == "linear"
            model.preimage = fit_preimage(scores, rows, trust, linear)
        return model.preimage

    def score(self, X: Table, y: object = None) -> float:
        """Return how well the scores keep each row beside its neighbours.

        A row's neighbours are the nearest fifth of the fitted rows. The score is the
        correlation between being such a neighbour and the product of the two rows'
        scores. Search ``gamma`` by it when there are no labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Held-out rows; one is enough.
        y : None
            Ignored.

        Returns
        -------
        score : float
            At most 1, and about 0 for scores that say nothing of the neighbours.
        """
        stored = self._stored_rows("score")
        rows = self._in_parallel(check_rows(self, X))
        return by_neighbourhoods(self._model(), *stored, rows)

    @property
    def gamma_(self) -> float | None:
        """The kernel coefficient in use, on rows divided by ``kernel_width``."""
        return self._model().kernel.gamma

    @property
    def eigenvalues_(self) -> Array:
        """The eigenvalues of the centred, weighted kernel matrix."""
        return self._model().values.copy()

    @property
    def basis_(self) -> Array:
        """The rows that the components are sums over, such as the landmarks."""
        return self._model().basis.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags
