"""Choosing the number of components."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch

from ._base.inner import core_of, steps_of, variant
from ._base.linear import LinearTransformer
from ._base.transformer import StreamTransformer
from ._data.constraints import COUNT, HasMethods, Interval, validate_params
from ._gaps.moments import fit_em
from ._linear.likelihood import prediction_errors
from ._linear.moments import Moments
from ._linear.scatter import automatic_rank
from ._linear.subspace import Subspace
from ._linear.weighted_pca import weighted_pca
from ._numerics.arrays import Array, affordable_rows, ones, reciprocal
from ._numerics.rows import WITH_GAPS, LocalRows, Rows, has_gaps
from ._numerics.weights import ageing
from ._statistics.limits import REFUSED
from ._statistics.sampling import even_places
from ._statistics.scales import plain_scaling
from .exceptions import quietly

__all__ = ["select_n_components"]

# The least and most rows that stand for a long table.
_SAMPLE_ROWS = 500, 5000
# The fewest rows that leave a component to try.
_LEAST_ROWS = 6
# The components that are tried by default.
_USUAL_MOST = 30
# The choice is the fewest components that reach this share of the best Q².
_ENOUGH = 0.98
# A table has structure if its rows are predicted better by this many standard errors.
_STANDARD_ERRORS = 3
# Rows that have aged to less than this weight are left out.
_FORGOTTEN = 1e-2


def _last_step(estimator: Any, X: Any) -> tuple[LinearTransformer, Any]:
    """Return the linear estimator at the end, and X as a fresh front would pass it."""
    *front, last = steps_of(estimator) or [estimator]
    last = core_of(last)
    if not isinstance(last, StreamTransformer):
        raise TypeError(
            "select_n_components needs a linear estimator of sklearn_rpca, or a "
            f"Pipeline that ends in one, not a {type(last).__name__}."
        )
    if not isinstance(last, LinearTransformer):
        raise ValueError(
            "A kernel model predicts no cells, so it has no Q². Search its "
            "n_components with GridSearchCV and scoring=neighborhood_score."
        )
    for step in front:
        X = clone(step).fit_transform(X)
    return last, X


def _sample(rows: Rows, decay: float) -> tuple[Array, Array]:
    """Return evenly spread rows that are not empty, with their discounts."""
    rows.check()
    discounts = ageing(rows.shape[0], decay)
    places = np.flatnonzero(discounts > _FORGOTTEN)
    if len(places) > (size := affordable_rows(rows.n_columns, *_SAMPLE_ROWS)):
        places = places[even_places(len(places), size)]
    sample = rows.take(places)
    useful = ~np.isnan(sample).all(axis=1)
    return sample[useful], discounts[places][useful]


def _trusted(
    template: LinearTransformer, sample: Array, discounts: Array, most: int
) -> tuple[Array, Array]:
    """Scale the rows as the estimator does, and leave out what it distrusts."""
    if not hasattr(template, "membership"):
        if getattr(template, "standardize", False):
            sample = sample / plain_scaling(LocalRows(sample, WITH_GAPS), discounts)[1]
        return sample, discounts
    # Enough components for the structure, but few enough to leave a residual to judge.
    count = max(min(most, sample.shape[1] // 2, len(sample) // 10), 1)
    judge: Any = variant(template, n_components=count, half_life=None, verbose=0)
    kept = judge.fit(sample, sample_weight=discounts).memberships_ >= REFUSED
    if hasattr(judge, "cell_membership"):
        sample = np.where(judge.cell_membership(sample) < 0.5, np.nan, sample)
    return sample[kept] / judge.scale_, discounts[kept]


def _fitted(rows: Array, discounts: Array, most: int, center: bool) -> Subspace:
    n_rows, size = rows.shape
    table = LocalRows(rows, WITH_GAPS)
    if not has_gaps(rows):
        origin = None if center else np.zeros(size)
        return weighted_pca(table, ones(n_rows), discounts, most, origin)[1]
    pattern = Moments.empty(size, center=center, max_rank=automatic_rank(size, most))
    moments = fit_em(pattern, table, ones(n_rows), discounts, exactly=False)
    return Subspace.of(moments.expected(), most)


def _folds(cv: Any, sample: Array) -> list[tuple[Array, Array]]:
    if not isinstance(cv, Integral):
        return list(check_cv(cv).split(sample))
    turns = np.arange(len(sample)) % int(cv)
    return [
        (np.flatnonzero(turns != turn), np.flatnonzero(turns == turn))
        for turn in np.unique(turns)
    ]


@validate_params(
    {
        "max_components": [COUNT, None],
        "cv": [Interval(Integral, 2, None, closed="left"), HasMethods("split")],
    },
    prefer_skip_nested_validation=False,
)
def select_n_components(
    estimator: Any, X: Any, *, max_components: int | None = None, cv: Any = 5
) -> Bunch:
    """Choose the number of components by how well they predict held-out cells.

    Each cell of a held-out row is predicted from the rest of that row. Q² is the share
    of the cells' variance that is predicted. The choice is the fewest components that
    reach 98% of the best Q². See :doc:`/model_selection`.

    Parameters
    ----------
    estimator : linear estimator, or Pipeline that ends in one
        It is not changed, and need not be fitted. Its ``standardize``, ``center``,
        ``half_life`` and ``missing`` are followed. The rows and cells that a robust
        estimator distrusts are left out.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. At most 5,000 are used, evenly spread.
    max_components : int, default=None
        The most components to try; None is 30. Fewer are tried where the columns or the
        rows allow no more.
    cv : int or cross-validation splitter, default=5
        A number of folds, which take the rows in turn, or a splitter of the rows used.

    Returns
    -------
    selection : Bunch
        ``n_components``, which is 0 for a table without structure, and ``q2``, whose
        entry k is the Q² of k components.

    Examples
    --------
    >>> from sklearn_rpca import RobustFuzzyPCA
    >>> from sklearn_rpca.datasets import make_contaminated
    >>> from sklearn_rpca.inspection import select_n_components
    >>> X = make_contaminated(600, 15, n_components=4, random_state=0)[0]
    >>> select_n_components(RobustFuzzyPCA(), X).n_components
    4
    """
    template, X = _last_step(estimator, X)
    draft, rows = variant(template, n_components=1)._fresh_draft(X)
    sample, discounts = rows.repeatably(partial(_sample, decay=draft._decay()))
    most = min(max_components or _USUAL_MOST, rows.n_columns - 1)
    if len(sample) >= _LEAST_ROWS:
        with quietly():
            sample, discounts = _trusted(template, sample, discounts, most)
    if len(sample) < _LEAST_ROWS:
        raise ValueError(
            f"Choosing n_components needs at least {_LEAST_ROWS} usable rows, and X "
            f"has {len(sample)}."
        )
    folds = _folds(cv, sample)
    parts = []
    most = max(min(most, min(len(train) for train, _ in folds) - 3), 0)
    center = getattr(template, "center", True)
    for train, test in folds:
        model = _fitted(sample[train], discounts[train], max(most, 1), center)
        errors = LocalRows(sample[test], WITH_GAPS).collect(
            partial(prediction_errors, model, most), width=most**2
        )
        parts.append(errors * discounts[test, None])
    errors = np.concatenate(parts)
    q2 = (errors[:, :1] - errors).sum(axis=0) / (errors[:, 0].sum() or 1.0)
    count = np.argmax(q2 >= _ENOUGH * q2.max())
    # Relative gains, so that a few far rows do not make up the standard error.
    none = errors[:, 0]
    some = errors[:, count]
    gains = (none - some) * reciprocal(none + some)
    count *= gains.mean() * np.sqrt(len(gains)) > _STANDARD_ERRORS * gains.std()
    return Bunch(n_components=int(count), q2=q2)
