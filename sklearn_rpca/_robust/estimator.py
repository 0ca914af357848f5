"""Robust fuzzy PCA."""

from .._base.linear import LinearTransformer
from .._data.constraints import (
    COUNT,
    ERROR_SCALE,
    HALF_LIFE,
    MEMBERSHIP_POWER,
    MISSING,
    N_COMPONENTS,
    NON_NEGATIVE,
    POSITIVE,
    SUPPORT_FRACTION,
    StrOptions,
)
from .._numerics.records import override
from ..exceptions import warn
from .fuzzy_estimator import FuzzyTransformer
from .model import RobustModel
from .refusals import LEAST_ROWS
from .rf_pca2 import RowwiseMethod
from .stream import RobustStream

# Two clusters of nearly equal size are the table's structure; neither is a minority.
_MOST_MINORITY = 0.45


class RobustFuzzyPCA(FuzzyTransformer, LinearTransformer):
    """Robust fuzzy PCA (RF-PCA2; Heo, Kim and Woo 2010), behind an outlier screen.

    With e the squared distance of a row from the subspace, it minimises
    ``sum(w * g * (u * e + s * (u * log(u) - u)))`` over the subspace and the
    memberships u. The prior g is 0 for the rows that the screen rejects and otherwise
    1, and s is ``fuzziness * error_scale_``. Also exported as ``RFPCA2``.

    Read more in :doc:`/robust_fuzzy_pca`.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count, a share of the trusted rows' variance in (0, 1), or None for one per
        feature. With over 2,048 features a share or None may be cut to 50 components.
    error_scale : float or "auto", default="auto"
        The squared distance at which a membership falls to 1/e. "auto" is four times
        the margin between the median error and its limit, and at least that median.
    fuzziness : float, default=1.0
        Multiplies the error scale. Smaller is stricter.
    screen : bool or "ranks", default=True
        Whether to refuse outliers before the descent. "ranks" screens and weighs the
        rows by their normal scores, so that no long tail costs a row. False, with a
        numeric ``error_scale``, is the paper's method, which a group can capture.
    support_fraction : float, default=0.75
        The share of rows assumed clean, from 0.5 to 1. Lower resists more outliers,
        but may discard a real minority. ``fit`` warns when it refuses over about an
        eighth of the rows, or a group of over a tenth.
    membership_power : {1, 2}, default=1
        2 weights the covariance by u² and the mean by u: a reconstruction of the
        earlier RF-PCA (Heo, Gader and Frigui 2009), whose objective can rise.
    tol : float, default=1e-3
        Stop when no membership moves by this much.
    max_iter : int, default=100
        The most iterations; reaching it raises a ``ConvergenceWarning``.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    standardize : bool, default=False
        Whether to divide each column by a robust scale first. ``error_scale`` is then
        in those units.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    missing : {"raise", "impute"}, default="raise"
        Whether to refuse missing cells, or to learn from the observed ones by EM.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes, by falling variance.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis, and its share of the total.
    correlation_loadings_ : ndarray of shape (n_components, n_features)
        Each column's correlation with each score.
    singular_values_ : ndarray of shape (n_components,)
        Those of the centred, weighted rows.
    mean_, scale_ : ndarray of shape (n_features,)
        The centre, and what each column is divided by.
    noise_variance_ : float
        The mean variance of the directions left out.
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
    RobustCellwisePCA : For bad cells, where this refuses whole rows.
    RobustKernelFuzzyPCA : For rows that lie near a curved surface.
    OutlierDetector : Flags rows by a robust model.

    Notes
    -----
    Two things differ from R's rrcov. Its ``scale=TRUE`` is the plain standard
    deviation, where ``standardize`` is a robust one. Its score cut-off comes from
    chi-square, and that of :meth:`diagnostics` from Hotelling's law.

    References
    ----------
    Heo, Seo and Lee (2011). A Non-linear Variant of Improved Robust Fuzzy PCA. Its
    account of RF-PCA2 is followed here.

    Examples
    --------
    >>> from sklearn_rpca import RobustFuzzyPCA
    >>> from sklearn_rpca.datasets import make_contaminated
    >>> X, _, is_outlier = make_contaminated(contamination=0.08, random_state=0)
    >>> pca = RobustFuzzyPCA(3).fit(X)
    >>> float(pca.memberships_[is_outlier].max())
    0.0
    """

    _state: RobustStream[RobustModel]
    _parameter_constraints = {
        "n_components": N_COMPONENTS,
        "error_scale": ERROR_SCALE,
        "fuzziness": [POSITIVE],
        "screen": ["boolean", StrOptions({"ranks"})],
        "support_fraction": SUPPORT_FRACTION,
        "membership_power": MEMBERSHIP_POWER,
        "tol": [NON_NEGATIVE],
        "max_iter": [COUNT],
        "half_life": HALF_LIFE,
        "standardize": ["boolean"],
        "whiten": ["boolean"],
        "missing": MISSING,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        error_scale: float | str = "auto",
        fuzziness: float = 1.0,
        screen: bool | str = True,
        support_fraction: float = 0.75,
        membership_power: int = 1,
        tol: float = 1e-3,
        max_iter: int = 100,
        half_life: float | None = None,
        standardize: bool = False,
        whiten: bool = False,
        missing: str = "raise",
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
        self.standardize = standardize
        self.whiten = whiten
        self.missing = missing
        self.verbose = verbose

    @override
    def _start(self) -> None:
        settings = self._settings
        if self._reading().gaps and settings.membership_power != 1:
            raise ValueError('missing="impute" needs membership_power=1.')
        method = RowwiseMethod(
            self._requested_components(),
            self._rule(settings.error_scale, settings.membership_power),
            float(settings.support_fraction),
            bool(settings.screen),
            bool(settings.standardize),
            self._reading().gaps,
            by_ranks=settings.screen == "ranks",
        )
        self._state = RobustStream.empty(method, self.n_features_in_)

    @override
    def _warn_of_columns(self) -> None:
        model = self._state.model()
        if model.subspace.n_effective < LEAST_ROWS or not model.subspace.values.any():
            return
        if model.region is None:
            warn(
                "Every column has two values or mostly one, as when most rows are "
                "duplicates. So few outliers can be told apart, and the fit is close "
                "to plain PCA. Drop any duplicates first."
            )
        elif 0 < model.region.left_in < _MOST_MINORITY:
            warn(
                f"A far group of {model.region.left_in:.0%} of the rows is too large to"
                " be refused as a whole. If it is faulty, lower support_fraction."
            )
