"""Exact PCA from running moments."""

from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base.calls import in_turn
from .._base.linear import LinearTransformer
from .._data.constraints import COUNT, HALF_LIFE, MISSING, N_COMPONENTS, StrOptions
from .._data.frames import input_names
from .._gaps.moments import AnyMoments, merged_moments
from .._linear.moments import Moments
from .._linear.scatter import ScatterMatrix, ShortScatter, Sketch, automatic_rank
from .._linear.subspace import Subspace
from .._linear.tables import of_sparse
from .._numerics.arrays import WIDE, check_memory, ones
from .._numerics.records import override
from .._numerics.rows import Report, Rows
from .._numerics.shortcuts import single_scatter
from .._numerics.weights import Weights, ageing
from ..exceptions import warn
from .exact_estimator import ExactTransformer
from .running import RunningPCA


class StreamingPCA(ExactTransformer):
    """PCA that gives the batch answer however the rows are chunked.

    It minimises the weighted sum of squared distances from an affine subspace. A chunk
    only updates the weight, mean and scatter, which are decomposed on reading.

    Read more in :doc:`/streaming_pca`.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count, a share of the variance in (0, 1), or None for one per feature. Where
        a factor narrower than the features is kept, None means its rank.
    solver : {"auto", "eigh", "svd", "power"}, default="auto"
        "eigh" decomposes the covariance; "auto" is "eigh". "svd" keeps a factor of the
        rows: slower, but it resolves variances below 1e-14 of the largest. "power" is
        block power iteration, started from the last components.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    center : bool, default=True
        Whether to subtract the mean.
    standardize : bool, default=False
        Whether to divide each feature by its running standard deviation, as
        ``StandardScaler`` would.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    max_rank : int, "auto" or None, default="auto"
        The number of directions kept between chunks. None keeps all. "auto" keeps all
        of up to 2,048 features. Beyond that it keeps ``3 * n_components + 10`` for a
        count, and for a share 8 MB of them, or as many as ``fit`` had rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the "power" solver.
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
    is_exact_ : bool
        Whether no variance has been dropped to stay within ``max_rank``.
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    IncrementalPCA : The same under scikit-learn's constructor.
    ModifiedRecursivePCA : Quicker where the model is read after every row.
    RobustFuzzyPCA : For rows among which there are outliers.

    References
    ----------
    The manual's page on streaming PCA derives the update. Attributes, signs and the
    likelihood are those of ``sklearn.decomposition.PCA``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import StreamingPCA
    >>> X = load_iris().data
    >>> pca = StreamingPCA(2).partial_fit(X[:1]).partial_fit(X[1:])
    >>> pca.explained_variance_.round(3)
    array([4.228, 0.243])
    """

    _state: RunningPCA
    _adjustable = (*LinearTransformer._adjustable, "random_state")
    _parameter_constraints = {
        "n_components": N_COMPONENTS,
        "solver": [StrOptions({"auto", "eigh", "svd", "power"})],
        "half_life": HALF_LIFE,
        "center": ["boolean"],
        "standardize": ["boolean"],
        "whiten": ["boolean"],
        "max_rank": [COUNT, StrOptions({"auto"}), None],
        "random_state": ["random_state"],
        "missing": MISSING,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        solver: str = "auto",
        half_life: float | None = None,
        center: bool = True,
        standardize: bool = False,
        whiten: bool = False,
        max_rank: int | str | None = "auto",
        random_state: Any = None,
        missing: str = "raise",
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.half_life = half_life
        self.center = center
        self.standardize = standardize
        self.whiten = whiten
        self.max_rank = max_rank
        self.random_state = random_state
        self.missing = missing
        self.verbose = verbose

    @override
    def _start(self, n_rows: int = 0) -> None:
        settings = self._settings
        n_features = self.n_features_in_
        count = self._requested_components()
        rank: Any = settings.max_rank
        seed = None
        if rank == "auto":
            rank = automatic_rank(n_features, count, n_rows)
        if isinstance(count, int) and rank is not None and rank < count:
            raise ValueError(f"max_rank={rank} must be at least n_components={count}.")
        if count == "mle" and rank is not None and rank < n_features:
            raise ValueError(
                f'n_components="mle" needs the whole spectrum; max_rank={rank} cuts it.'
            )
        if settings.solver == "power":
            seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
        standardize = bool(settings.standardize)
        moments = Moments.empty(
            n_features,
            center=bool(settings.center),
            max_rank=None if rank is None else int(rank),
            stable=settings.solver == "svd",
            standardize=standardize,
        )
        self._state = RunningPCA(
            moments, count, standardize, seed, imputes=self._reading().gaps
        )

    @override
    def _check_table(self, rows: Rows) -> None:
        super()._check_table(rows)
        scatter = self._state.moments.expected().scatter
        if isinstance(scatter, Sketch) and rows.stored() is not None:
            rank = min(scatter.max_rank, rows.shape[0])
            check_memory(
                3 * rank * rows.n_columns,
                f"Keeping {rank} directions of {rows.n_columns} columns",
                "Give n_components a count, or lower max_rank.",
            )

    @override
    def _fit_batch(self, rows: Rows, weights: Weights | None, report: Report) -> None:
        if isinstance(self._state.n_components, float) and rows.n_columns > WIDE:
            self._start(rows.shape[0])
        if moments := self._of_wide_sparse(rows, weights) or self._of_single(
            rows, weights
        ):
            self._hold(moments)
            self._model()
        else:
            super()._fit_batch(rows, weights, report)

    @override
    def _update(self, rows: Rows, weights: Weights | None) -> None:
        if moments := self._of_single(rows, weights):
            self._hold(merged_moments(self._state.moments, moments))
        else:
            super()._update(rows, weights)

    def _of_single(self, rows: Rows, weights: Weights | None) -> Moments | None:
        """Multiply float32 rows as they are, where only some components are wanted."""
        state = self._state
        count = state.n_components
        plain = weights is None and self._decay() == 1 and not state.imputes
        if not (plain and isinstance(count, int) and self._takes_moments()):
            return None
        is_short = isinstance(state.moments.expected().scatter, ShortScatter)
        if (
            is_short
            and rows.stored() is not None
            and 2 * rows.shape[0] < rows.n_columns
        ):
            return None
        found = self._settings.center and single_scatter(rows, count, state.standardize)
        if not found:
            return None
        return Moments(float(rows.shape[0]), 1.0, found[0], ScatterMatrix(found[1]))

    @override
    def _hold(self, moments: AnyMoments) -> None:
        super()._hold(moments)
        self._state.single = self._single_

    def _of_wide_sparse(self, rows: Rows, weights: Weights | None) -> Moments | None:
        """Find the components by Lanczos, where a sketch would only approach them."""
        count = self._state.n_components
        nothing = self._state.moments.expected()
        sketch = nothing.scatter
        n_rows = rows.shape[0]
        if (
            not isinstance(count, int)
            or not isinstance(sketch, Sketch)
            or sketch.stable
        ):
            return None
        if not rows.is_sparse or sketch.max_rank + 1 >= min(rows.shape):
            return None
        weights = ones(n_rows) if weights is None else weights
        return of_sparse(nothing, rows, weights, ageing(n_rows, self._decay()), count)

    @in_turn
    def merge(self, other: "StreamingPCA") -> "StreamingPCA":
        """Add the rows that another model has seen, as if they came after ours.

        The result is exact unless ``max_rank`` truncates it.

        Parameters
        ----------
        other : StreamingPCA
            A fitted model with the same parameters and columns. It is not changed.

        Returns
        -------
        self : object
            The combined model.
        """
        if not isinstance(other, StreamingPCA):
            raise TypeError(
                f"Can only merge a StreamingPCA, not {type(other).__name__}."
            )
        theirs = other._fitted._state
        draft = self._copy()
        if self.__sklearn_is_fitted__():
            draft._settings = self._compatible_settings()
        else:
            draft.__dict__.update(
                {k: v for k, v in vars(other).items() if k.endswith("_")}
            )
            draft._begin(other.n_features_in_)
        draft._check_match(other)
        ours = draft._state.moments.decayed(draft._decay() ** other.n_samples_seen_)
        draft._single_ = theirs.single & (
            not draft.n_samples_seen_ or draft._state.single
        )
        draft._hold(merged_moments(ours, theirs.moments))
        return self._commit(draft, other.n_samples_seen_)

    def _check_match(self, other: "StreamingPCA") -> None:
        ours, theirs = (
            {
                **vars(model._settings),
                "n_features": model.n_features_in_,
                "the column names": input_names(model),
            }
            for model in (self, other)
        )
        for name, value in ours.items():
            if name not in ("verbose", "random_state") and value != theirs[name]:
                raise ValueError(
                    f"Cannot merge models that differ in {name}: {value!r} and "
                    f"{theirs[name]!r}."
                )

    @override
    def _model(self) -> Subspace:
        state = self._fitted._state
        stale = state.last.stale
        subspace = super()._model()
        if stale and not state.converged:
            warn(
                "Power iteration did not converge: the eigenvalues around n_components "
                "are too close. Use solver='eigh'.",
                ConvergenceWarning,
            )
        share = state.n_components
        if (
            stale
            and isinstance(share, float)
            and 0 < subspace.shares.sum() < share - 1e-9
        ):
            warn(
                f"n_components={share} is out of reach: the {len(subspace.axes)} "
                f"directions that are kept hold {subspace.shares.sum():.0%} of the "
                "variance. Raise max_rank, or give a count."
            )
        return subspace

    @property
    def is_exact_(self) -> bool:
        """Whether no variance has been dropped to stay within ``max_rank``."""
        return self._fitted._state.moments.expected().scatter.exact
