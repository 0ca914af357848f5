"""Choosing the number of components, and reading their loadings."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from ._base.inner import core_of, setting
from ._base.linear import LinearTransformer
from ._base.steps import column_labels, last_step, steps_of
from ._base.training import variant
from ._base.transformer import StreamTransformer
from ._data.constraints import COUNT, HasMethods, Interval, StrOptions, validate_params
from ._data.frames import report_like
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
from ._statistics.sampling import Fold, even_places
from ._statistics.scales import plain_scaling
from .exceptions import quietly, warn

__all__ = ["loadings_table", "select_n_components"]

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
# Parallel analysis permutes the columns this often. An eigenvalue counts if it is as
# many deviations above theirs as a gain in Q² must be.
_N_PERMUTATIONS = 20
# Past this much work for each, fewer will do, since theory then gives their deviation.
_MOST_PRODUCTS = 2e8
_FEW_PERMUTATIONS = 5
# Q² assumes equal noise. Columns whose deviations differ by this factor may lack it.
_UNEQUAL = 2
# Among fewer rows, a correlation of 0.35 is still chance.
_FEW_GROUPS = 30


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any, bool]:
    """Return the last step, X as a fresh front gives it, and whether either scales."""
    *front, last = steps_of(estimator) or [estimator]
    if not isinstance(core_of(last), StreamTransformer):
        raise TypeError(
            "select_n_components needs a linear estimator of sklearn_rpca, or a "
            f"Pipeline that ends in one, not a {type(last).__name__}."
        )
    if not isinstance(core_of(last), LinearTransformer):
        raise ValueError(
            "A kernel model predicts no cells, so it has no Q². Search its "
            "n_components with GridSearchCV and scoring=neighborhood_score."
        )
    for step in (front := clone(front)):
        X = step.fit_transform(X)
    scales = any(getattr(step, "scale_", None) is not None for step in front)
    return last, X, setting(last, "standardize") or scales


def _sample(
    rows: Rows, groups: Any, decay: float, window: int
) -> tuple[Array, Array, Array]:
    """Return evenly spread rows that are not empty, with their discounts and groups."""
    groups = np.arange(rows.shape[0]) if groups is None else np.asarray(groups)
    if groups.shape != rows.shape[:1]:
        raise ValueError(
            f"groups has shape {groups.shape}, but X has shape {rows.shape}."
        )
    rows.check()
    discounts = ageing(rows.shape[0], decay)
    places = np.flatnonzero(discounts > _FORGOTTEN)[-window:]
    if len(places) > (size := affordable_rows(rows.n_columns, *_SAMPLE_ROWS)):
        places = places[even_places(len(places), size)]
    sample = rows.take(places)
    useful = ~np.isnan(sample).all(axis=1)
    return sample[useful], discounts[places][useful], groups[places][useful]


def _trusted(
    template: LinearTransformer, sample: Array, discounts: Array, most: int
) -> tuple[Array, Array]:
    """Scale the rows as the estimator does, and mark those that it trusts."""
    if not hasattr(template, "membership"):
        if getattr(template, "standardize", False):
            sample = sample / plain_scaling(LocalRows(sample, WITH_GAPS), discounts)[1]
        return sample, discounts > 0
    # Enough components for the structure, but few enough to leave a residual to judge.
    count = max(min(most, sample.shape[1] // 2, len(sample) // 10), 1)
    judge: Any = variant(template, n_components=count, half_life=None, verbose=0)
    kept = judge.fit(sample, sample_weight=discounts).memberships_ >= REFUSED
    if hasattr(judge, "cell_membership"):
        sample = np.where(judge.cell_membership(sample) < 0.5, np.nan, sample)
    return sample / judge.scale_, kept


def _fitted(rows: Array, discounts: Array, most: int, center: bool) -> Subspace:
    n_rows, size = rows.shape
    table = LocalRows(rows, WITH_GAPS)
    if not has_gaps(rows):
        origin = None if center else np.zeros(size)
        return weighted_pca(table, ones(n_rows), discounts, most, origin)[1]
    form = Moments.empty(size, center=center, max_rank=automatic_rank(size, most))
    moments = fit_em(form, table, ones(n_rows), discounts, exactly=False)
    return Subspace.of(moments.expected(), most)


def _folds(cv: Any, sample: Array, groups: Array, grouped: bool) -> list[Fold]:
    if not isinstance(cv, Integral):
        return list(check_cv(cv).split(sample, groups=groups if grouped else None))
    names, codes = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise ValueError("Cross-validation needs at least two groups.")
    # At random, so that no period in the rows can line up with the folds.
    turns = np.random.RandomState(0).permutation(len(names))[codes] % int(cv)
    return list(PredefinedSplit(turns).split())


def _by_q2(
    sample: Array,
    discounts: Array,
    folds: list[Fold],
    most: int,
    center: bool,
) -> tuple[int, Array]:
    """Return the count that Q² chooses, and Q² in shape (most + 1,)."""
    parts = []
    for train, test in folds:
        model = _fitted(sample[train], discounts[train], max(most, 1), center)
        errors = LocalRows(sample[test], WITH_GAPS).collect(
            partial(prediction_errors, model, most), width=most**2
        )
        parts.append(errors * discounts[test, None])
    errors = np.concatenate(parts)
    q2 = (errors[:, :1] - errors).sum(axis=0) / (errors[:, 0].sum() or 1.0)
    count = int(np.argmax(q2 >= _ENOUGH * q2.max()))
    # Relative gains, so that a few far rows do not make up the standard error.
    gains = (errors[:, 0] - errors[:, count]) * reciprocal(
        errors[:, 0] + errors[:, count]
    )
    return count * bool(
        gains.mean() * np.sqrt(len(gains)) > _STANDARD_ERRORS * gains.std()
    ), q2


def _permuted(standard: Array, gaps: Array, random: np.random.Generator) -> Array:
    """Shuffle the values of each column among the rows that have one."""
    if not gaps.any():
        return random.permuted(standard, axis=0)
    table = standard.copy()
    for column, seen in zip(table.T, ~gaps.T):
        column[seen] = random.permutation(column[seen])
    return table


def _tracy_widom_deviation(n_rows: int, size: int) -> float:
    """Return the deviation of the largest eigenvalue of noise (Johnstone 2001)."""
    roots = np.sqrt([n_rows, size])
    return float(1.27 * roots.sum() * np.cbrt((1 / roots).sum()) / n_rows)


def _by_permutation(
    standard: Array, discounts: Array, most: int
) -> tuple[int, Array, Array]:
    """Return Horn's count, the leading eigenvalues, and the bounds of noise on them.

    The gaps and the discounts stay with their rows, or they would pass for structure.
    """
    gaps = np.isnan(standard)
    standard = np.nan_to_num(standard)

    def spectrum(table: Array) -> Array:
        table = table * np.sqrt(discounts[:, None], dtype=table.dtype)
        table *= reciprocal(np.linalg.norm(table, axis=0))
        table = table if len(table) > table.shape[1] else table.T
        return np.linalg.eigvalsh(table.T @ table)[::-1][:most]

    random = np.random.default_rng(0)
    values = spectrum(standard)
    is_large = standard.size * min(standard.shape) > _MOST_PRODUCTS
    if is_large:
        standard = standard.astype(np.float32)
    count = _FEW_PERMUTATIONS if is_large else _N_PERMUTATIONS
    noise = np.array(
        [spectrum(_permuted(standard, gaps, random)) for _ in range(count)]
    )
    least = _tracy_widom_deviation(*standard.shape) * is_large
    bounds = noise.mean(axis=0) + _STANDARD_ERRORS * np.maximum(
        noise.std(axis=0), least
    )
    return int(np.argmin(np.append(values > bounds + 1e-9, False))), values, bounds


@validate_params(
    {
        "max_components": [COUNT, None],
        "cv": [Interval(Integral, 2, None, closed="left"), HasMethods("split")],
        "method": [StrOptions({"auto", "q2", "parallel"})],
    },
    prefer_skip_nested_validation=False,
)
def select_n_components(
    estimator: Any,
    X: Any,
    *,
    max_components: int | None = None,
    cv: Any = 5,
    method: str = "auto",
    groups: Any = None,
) -> Bunch:
    """Choose the number of components, by cross-validation or by parallel analysis.

    Q² is the share of the variance of held-out cells that the rest of their rows
    predicts; it chooses the fewest components that reach 98% of its best. Horn's
    parallel analysis counts the eigenvalues of the correlations that exceed those of
    permuted columns. See :doc:`/model_selection`.

    Parameters
    ----------
    estimator : linear estimator, or Pipeline that ends in one
        It is not changed, and need not be fitted. Its ``standardize``, ``center``,
        ``half_life``, ``window`` and ``missing`` are followed. The rows and cells that
        a robust estimator distrusts are left out.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. At most 5,000 are used, evenly spread.
    max_components : int, default=None
        The most components to try; None is 30. Fewer are tried where the columns or the
        rows allow no more.
    cv : int or cross-validation splitter, default=5
        A number of seeded random folds, or a splitter of the rows used.
    method : {"auto", "q2", "parallel"}, default="auto"
        Q² creeps up on tables of unlike columns, and parallel analysis fails where one
        component dominates, as in spectra. So "auto" is "parallel" if the estimator or
        a scaler before it standardises, and otherwise "q2".
    groups : array-like of shape (n_samples,), default=None
        Rows of one group, such as the repeats of a sample, stay in one fold, and count
        as one row in the parallel analysis.

    Returns
    -------
    selection : Bunch
        ``n_components``, which is 0 for a table without structure; the ``method`` that
        chose it; and the ``counts`` of both methods, by name. Entry k of ``q2`` is the
        Q² of k components. ``eigenvalues`` and ``noise_eigenvalues`` are the curves of
        the parallel analysis.

    Examples
    --------
    >>> from sklearn_rpca import RobustFuzzyPCA
    >>> from sklearn_rpca.datasets import make_contaminated
    >>> from sklearn_rpca.inspection import select_n_components
    >>> X = make_contaminated(600, 15, n_components=4, random_state=0)[0]
    >>> select_n_components(RobustFuzzyPCA(), X).n_components
    4
    """
    last, X, scales = _last_step(estimator, X)
    template = core_of(last)
    draft, rows = variant(template, n_components=1)._fresh_draft(X)
    take = partial(_sample, decay=draft._decay(), window=setting(last, "window", 0))
    sample, discounts, labels = rows.together(
        lambda rows, own: rows.repeatably(partial(take, groups=own)), groups
    )
    most = min(max_components or _USUAL_MOST, rows.n_columns - 1)
    if len(sample) >= _LEAST_ROWS:
        with quietly():
            sample, kept = _trusted(template, sample, discounts, most)
        sample, discounts, labels = (part[kept] for part in (sample, discounts, labels))
    if len(sample) < _LEAST_ROWS:
        raise ValueError(
            f"Choosing n_components needs at least {_LEAST_ROWS} usable rows, and X "
            f"has {len(sample)}."
        )
    folds = _folds(cv, sample, labels, groups is not None)
    most = max(min(most, min(len(train) for train, _ in folds) - 3), 0)
    by_q2, q2 = _by_q2(
        sample, discounts, folds, most, getattr(template, "center", True)
    )
    firsts = np.unique(labels, return_index=True)[1]
    centre, deviations = plain_scaling(LocalRows(sample, WITH_GAPS), discounts, np.nan)
    standard = (sample[firsts] - centre) / deviations
    by_horn, values, bounds = _by_permutation(standard, discounts[firsts], most)
    counts = {"q2": by_q2, "parallel": by_horn}
    if method == "auto":
        method = "parallel" if scales else "q2"
    if method == "parallel" and groups is not None and len(firsts) < _FEW_GROUPS:
        warn(
            f"Parallel analysis has one row of each of {len(firsts)} groups, which "
            'shows few components. Use method="q2".'
        )
    unequal = np.fmax.reduce(deviations) > _UNEQUAL * np.fmin.reduce(deviations)
    if method == "q2" and unequal and not by_horn / 2 <= by_q2 <= 1.5 * by_horn + 4:
        warn(
            f"Q² chooses {by_q2} components, but the correlations hold {by_horn}. The "
            "columns differ in scale, so standardise them unless they share one unit."
        )
    return Bunch(
        n_components=counts[method],
        q2=q2,
        method=method,
        counts=counts,
        eigenvalues=values,
        noise_eigenvalues=bounds,
    )


def loadings_table(model: Any) -> Any:
    """Return each column's correlation with each score, and its communality.

    Parameters
    ----------
    model : linear estimator of this package, or Pipeline that ends in one
        A fitted model. For promax the table holds the pattern loadings, which are the
        weights of the scores in each standardised column.

    Returns
    -------
    table : pandas.DataFrame
        A row for each column, and a column for each component. The last column,
        ``communality``, is the share of the row's variance that they hold together.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rpca import StreamingPCA
    >>> from sklearn_rpca.inspection import loadings_table
    >>> model = StreamingPCA(1, standardize=True).fit(load_iris(as_frame=True).data)
    >>> loadings_table(model).round(2).iloc[:2]
                       streamingpca0  communality
    sepal length (cm)           0.89         0.79
    sepal width (cm)           -0.46         0.21
    """
    last, _ = last_step(model)
    check_is_fitted(last)
    if not hasattr(last, "correlation_loadings_"):
        raise ValueError(
            f"{type(last).__name__} has no correlation_loadings_. Use a linear "
            "estimator of sklearn_rpca, also within a wrapper."
        )
    form = correlations = last.correlation_loadings_
    if hasattr(last, "factor_correlations_"):
        form = np.linalg.solve(last.factor_correlations_, correlations)
    fields = dict(zip(last.get_feature_names_out(), form))
    fields["communality"] = (form * correlations).sum(axis=0)
    return report_like(None, fields, column_labels(model))
