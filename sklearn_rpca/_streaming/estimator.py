"""Exact PCA from running moments."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base.linear import LinearTransformer
from .._base.locking import in_turn
from .._data.frames import input_names
from .._data.validation import COUNT, StrOptions
from .._numerics.arrays import Array
from .._numerics.moments import Moments, automatic_rank
from .._numerics.rows import Rows
from .._numerics.subspace import Subspace
from .running import RunningPCA


class StreamingPCA(LinearTransformer[RunningPCA]):
    """PCA that gives the batch answer however the rows are chunked.

    It minimises the weighted sum of squared distances from an affine subspace. A chunk
    only updates the weight, mean and scatter, which are decomposed on reading.

    Parameters
    ----------
    n_components : int, float or None, default=None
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
        The number of directions kept between chunks. None keeps all. "auto" keeps
        ``3 * n_components + 10`` if there are over 2,048 features and ``n_components``
        is a count, and otherwise all.
    random_state : int, RandomState instance or None, default=None
        Seeds the "power" solver.
    verbose : int, default=0
        Whether to print progress.

    Attributes
    ----------
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import StreamingPCA
    >>> X = load_iris().data
    >>> pca = StreamingPCA(2).partial_fit(X[:1]).partial_fit(X[1:])
    >>> pca.explained_variance_.round(3)
    array([4.228, 0.243])
    """

    _adjustable = (*LinearTransformer._adjustable, "random_state")
    _parameter_constraints = {
        **LinearTransformer._parameter_constraints,
        "solver": [StrOptions({"auto", "eigh", "svd", "power"})],
        "center": ["boolean"],
        "standardize": ["boolean"],
        "max_rank": [COUNT, StrOptions({"auto"}), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        solver: str = "auto",
        half_life: float | None = None,
        center: bool = True,
        standardize: bool = False,
        whiten: bool = False,
        max_rank: int | str | None = "auto",
        random_state: Any = None,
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
        self.verbose = verbose

    def _start(self) -> None:
        count, seed = self._requested_components(), None
        if self._settings["max_rank"] == "auto":
            rank = automatic_rank(self.n_features_in_, count)
        else:
            rank = (
                None
                if self._settings["max_rank"] is None
                else int(self._settings["max_rank"])
            )
        if isinstance(count, int) and rank is not None and rank < count:
            raise ValueError(f"max_rank={rank} must be at least n_components={count}.")
        if self._settings["solver"] == "power":
            seed = int(
                check_random_state(self._settings["random_state"]).randint(2**31 - 1)
            )
        moments = Moments.empty(
            self.n_features_in_,
            center=bool(self._settings["center"]),
            max_rank=rank,
            stable=self._settings["solver"] == "svd",
            standardize=bool(self._settings["standardize"]),
        )
        self._state = RunningPCA(
            moments, count, bool(self._settings["standardize"]), seed
        )

    def _update(self, rows: Rows, weights: Array | None) -> None:
        decay = self._decay()
        moments = self._state.moments.followed_by(rows, weights, decay)
        self._state = self._state.holding(moments)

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
        theirs, draft = other._fitted_state(), self._copy()
        if self.__sklearn_is_fitted__():
            draft._settings = self._compatible_settings(self._settings)
        else:
            draft.__dict__.update(
                {k: v for k, v in vars(other).items() if k.endswith("_")}
            )
            draft._settings, draft.n_samples_seen_ = self._checked_parameters(), 0
            draft._start()
        draft._refuse_mismatch(other)
        ours = draft._state.moments.faded(draft._decay() ** other.n_samples_seen_)
        draft._state = draft._state.holding(ours.merged(theirs.moments))
        return self._commit(draft, other.n_samples_seen_)

    def _refuse_mismatch(self, other: "StreamingPCA") -> None:
        ours, theirs = (
            {
                **model._settings,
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

    def _model(self) -> Subspace:
        state = self._fitted_state()
        stale, subspace = state.last.stale, state.subspace()
        if stale and not state.converged:
            warnings.warn(
                "Power iteration did not converge: the eigenvalues around n_components "
                "are too close. Use solver='eigh'.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return subspace

    @property
    def is_exact_(self) -> bool:
        """Whether no variance has been dropped to stay within ``max_rank``."""
        return self._fitted_state().moments.scatter.exact
