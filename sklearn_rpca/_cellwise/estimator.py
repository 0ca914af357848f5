"""Robust cellwise PCA."""

from numbers import Real
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import Bunch

from .._base.linear import LinearTransformer
from .._data.constraints import (
    COUNT,
    HALF_LIFE,
    N_COMPONENTS,
    NON_NEGATIVE,
    POSITIVE,
    SUPPORT_FRACTION,
    Interval,
)
from .._data.frames import (
    column_labels_of,
    input_names,
    labels_at,
    listed,
    report_like,
    row_labels,
)
from .._data.validation import Table, check_rows
from .._numerics.arrays import RowMap
from .._numerics.records import override
from .._numerics.rows import WITH_GAPS, Reading
from .._robust.fuzzy_estimator import FuzzyTransformer
from .._robust.rf_pca2 import RowwiseMethod
from .._robust.stream import RobustStream
from ..exceptions import warn
from .factor_fit import LEAST_VALUES
from .model import CellwiseMethod, CellwiseModel


class RobustCellwisePCA(FuzzyTransformer, LinearTransformer):
    """PCA of a table with bad cells, gaps and bad rows at once.

    Each cell has a membership, which falls with its distance from what the rest of its
    row predicts. Bad and missing cells are replaced by those predictions, and RF-PCA2
    then screens the mended rows. NaN is always accepted, as a gap.

    Read more in :doc:`/cellwise`.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=0.8
        A count, a share of the mended table's variance in (0, 1), or None for one per
        feature.
    cutoff : float, default=3.0
        The standardised residual at which a cell's membership is one half, and beyond
        which the cell is bad. At least 2.
    support_fraction : float, default=0.75
        The share of rows assumed clean once their cells are mended, from 0.5 to 1.
    fuzziness : float, default=1.0
        Multiplies the error scale of the rows. Smaller is stricter.
    tol : float, default=1e-3
        Stop when no row's membership moves by this much.
    max_iter : int, default=100
        The most iterations over the rows; reaching it raises a ``ConvergenceWarning``.
    half_life : float, default=None
        The number of rows after which a row counts half. None forgets nothing.
    standardize : bool, default=False
        Whether to take the components of columns divided by a robust scale. Cells are
        checked alike in any units, whatever this is.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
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
        The membership of each row of the last :meth:`fit`.
    n_samples_seen_ : int
        The number of rows seen, whatever their weight.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    RobustFuzzyPCA : Quicker, where whole rows are bad.
    sklearn_rpca.pipeline.CellRepairer : The repair as a step of a pipeline.
    sklearn_rpca.plot.CellMapDisplay : Draws the bad cells.

    References
    ----------
    Heo, Seo and Lee (2011). A Non-linear Variant of Improved Robust Fuzzy PCA. Its
    membership is carried here from rows to cells; the manual has the derivation.

    Examples
    --------
    >>> from sklearn_rpca import RobustCellwisePCA
    >>> from sklearn_rpca.datasets import make_contaminated
    >>> X, _, _ = make_contaminated(contamination=0, random_state=0)
    >>> X[0, 4] += 100
    >>> pca = RobustCellwisePCA(3).fit(X)
    >>> (pca.cell_membership(X[:1]) < 0.5).nonzero()[1]
    array([4])
    >>> bool(pca.memberships_[0] > 0.5)
    True
    """

    _state: RobustStream[CellwiseModel]
    _parameter_constraints = {
        "n_components": N_COMPONENTS,
        "cutoff": [Interval(Real, 2, None, closed="left")],
        "support_fraction": SUPPORT_FRACTION,
        "fuzziness": [POSITIVE],
        "tol": [NON_NEGATIVE],
        "max_iter": [COUNT],
        "half_life": HALF_LIFE,
        "standardize": ["boolean"],
        "whiten": ["boolean"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_components: float | str | None = 0.8,
        *,
        cutoff: float = 3.0,
        support_fraction: float = 0.75,
        fuzziness: float = 1.0,
        tol: float = 1e-3,
        max_iter: int = 100,
        half_life: float | None = None,
        standardize: bool = False,
        whiten: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.cutoff = cutoff
        self.support_fraction = support_fraction
        self.fuzziness = fuzziness
        self.tol = tol
        self.max_iter = max_iter
        self.half_life = half_life
        self.standardize = standardize
        self.whiten = whiten
        self.verbose = verbose

    @override
    def _reading(self) -> Reading:
        return WITH_GAPS

    @override
    def _start(self) -> None:
        settings = self._settings
        rows = RowwiseMethod(
            self._requested_components(),
            self._rule(),
            float(settings.support_fraction),
            screened=True,
            standardize=bool(settings.standardize),
        )
        method = CellwiseMethod(rows, float(settings.cutoff))
        self._state = RobustStream.empty(method, self.n_features_in_)

    if TYPE_CHECKING:

        def _robust_model(self) -> CellwiseModel: ...

    @override
    def _warn_of_columns(self) -> None:
        cells = self._robust_model().cells
        names = input_names(self)
        if (short := np.isinf(cells.slack)).any():
            warn(
                f"Cells cannot be judged in a column with fewer than {LEAST_VALUES} "
                f"values, so all are trusted in {listed(names, short)}."
            )
        if cells.holds_groups.any():
            warn(
                "Over a third of the values lie apart from the rest in "
                f"{listed(names, cells.holds_groups)}, so they are trusted as a second "
                "group. If they are wrong, replace them by NaN."
            )
        if np.any(cells.crowded):
            warn(
                f"Far more cells are taken for bad in {listed(names, cells.crowded)} "
                "than in the other columns, and repair replaces them. If they are a "
                "real group of rows, fit that separately."
            )

    @override
    def _transformed(self, X: Table) -> Any:
        model = self._robust_model()
        whiten = self._settings.whiten
        return self._per_row(
            X,
            lambda block: model.components.scores(
                model.cells.for_scores(block), whiten
            ),
        )

    @override
    def _likelihood(self) -> RowMap:
        return self._robust_model().log_likelihood

    def cell_membership(self, X: Table) -> Any:
        """Return how far each cell is trusted, from 0 to 1. Under one half it is bad.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        memberships : ndarray of shape (n_samples, n_features)
            NaN at a gap; a DataFrame if X is one.
        """
        return self._per_cell(X, self._robust_model().cell_memberships)

    def cell_residuals(self, X: Table) -> Any:
        """Return each cell's distance from what the rest of its row predicts.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        residuals : ndarray of shape (n_samples, n_features)
            In standard deviations, positive for a cell that is too high. NaN at a gap;
            a DataFrame if X is one.
        """
        return self._per_cell(X, self._robust_model().cell_residuals)

    def bad_cells(self, X: Table, *, as_frame: bool = False) -> Any:
        """List the cells whose membership is under one half, worst first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        as_frame : bool, default=False
            Whether to return a DataFrame.

        Returns
        -------
        cells : Bunch or DataFrame
            For each bad cell its ``row`` and ``column``, which are labels if X is a
            frame and otherwise positions; the ``observed`` value; the ``expected`` one,
            which :meth:`repair` puts there; and the ``residual`` in deviations.
        """
        model = self._robust_model()
        rows = check_rows(self, X)
        numbers = np.arange(rows.shape[0])
        parts = rows.reduce(model.bad_cells, add, numbers, width=model.cells.width)
        found = np.concatenate(parts)
        found = found[np.argsort(-np.abs(found[:, 4]), kind="stable")]
        places, columns = found[:, :2].T.astype(int)
        cells = Bunch(
            row=labels_at(row_labels(X), places),
            column=labels_at(column_labels_of(X), columns),
            observed=found[:, 2],
            expected=found[:, 3],
            residual=found[:, 4],
        )
        return report_like(X, cells) if as_frame else cells

    def repair(self, X: Table) -> Any:
        """Replace each gap and each bad cell by what the rest of its row predicts.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        repaired : ndarray of shape (n_samples, n_features)
            A copy with the trusted cells unchanged; a DataFrame if X is one.
            ``X - repaired`` is the sparse part of a low-rank and sparse split.
        """
        return self._per_cell(X, self._model().imputed)
