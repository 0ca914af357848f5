"""Charts with a point for each row."""

from dataclasses import KW_ONLY, dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from .._base.steps import column_labels, last_step
from .._base.transformer import StreamTransformer
from .._data.constraints import FRACTION, check_parameters
from .._data.frames import row_labels
from .._data.validation import loaded
from .._numerics.arrays import reciprocal
from .._wrappers.estimator import has_unit_scores
from ._display import (
    ALARM,
    LIMIT,
    NORMAL,
    Display,
    annotate,
    checked_components,
    label_columns,
    label_extremes,
    loadings_of,
    model_in,
    plain_legend,
)

# More arrows than this hide the points, and more numbers than this are no classes.
_MOST_ARROWS = 12
_MOST_CLASSES = 20
# Each marker goes with the ten colours.
_MARKERS = "o^sDv*"
# Distances beyond this many limits are drawn there.
_FURTHEST = 1e4


def _scatter_by_class(ax: Any, points: Any, classes: Any) -> None:
    values = np.asarray(classes)
    names, codes = np.unique(values.astype(str), return_inverse=True)
    if len(names) > _MOST_CLASSES and values.dtype.kind in "fiu":
        ax.figure.colorbar(ax.scatter(*points.T, s=14, c=values), ax=ax)
        return
    groups = [
        ax.scatter(*points[codes == at].T, s=14, c=f"C{at}", marker=marker)
        for at, marker in zip(range(len(names)), cycle(np.repeat([*_MARKERS], 10)))
    ]
    plain_legend(ax, groups, names.tolist(), ncols=1 + len(names) // 11)


@dataclass(eq=False)
class OutlierMapDisplay(Display):
    """Each row's distance along the components against its distance from them.

    Parameters
    ----------
    score_distances, orthogonal_distances : array-like of shape (n_samples,)
        The square roots of T² and Q.
    score_limit, orthogonal_limit : float, default=inf
        The cut-offs. The ten rows furthest beyond them are named.
    flagged : array-like of shape (n_samples,), default=None
        Rows to mark, besides those beyond a cut-off.
    labels : sequence of shape (n_samples,), default=None
        The rows' names. None numbers them from 0.

    See Also
    --------
    ScoreDisplay : Where the rows lie within the components.
    """

    score_distances: Any
    orthogonal_distances: Any
    score_limit: float = np.inf
    orthogonal_limit: float = np.inf
    _: KW_ONLY
    flagged: Any = None
    labels: Any = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, alpha: float = 0.025, ax: Any = None
    ) -> "OutlierMapDisplay":
        """Plot rows as a monitor or a transformer sees them.

        Parameters
        ----------
        estimator : PCAMonitor or transformer, or Pipeline that ends in one
            A fitted model. The cut-offs are a monitor's limits, or those of a
            transformer's ``diagnostics``.
        X : array-like of shape (n_samples, n_features)
            Raw rows. A frame's index names them.
        alpha : float, default=0.025
            For ``diagnostics``.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : OutlierMapDisplay
            The drawn chart.
        """
        estimator, rows = last_step(estimator, X)
        flagged = None
        if hasattr(estimator, "statistics"):
            along, off = np.sqrt(estimator.statistics(rows))
            limits = estimator.t2_limit_**0.5, estimator.q_limit_**0.5
        else:
            if hasattr(estimator, "diagnostics"):
                found = estimator.diagnostics(rows, alpha)
            else:
                # The drop-in IncrementalPCA keeps the method out of its interface.
                last_step(estimator, needs="reconstruction_error")
                found = StreamTransformer.diagnostics(estimator, rows, alpha)
            along = found.score_distance
            off = found.orthogonal_distance
            limits = found.score_cutoff, found.orthogonal_cutoff
            flagged = ~np.isin(found.kind, ["regular", "missing"])
        return cls(along, off, *limits, flagged=flagged, labels=row_labels(X)).plot(ax)

    def _draw(self, ax: Any) -> None:
        points = np.column_stack([self.score_distances, self.orthogonal_distances])
        excess = (points / (self.score_limit, self.orthogonal_limit)).max(axis=1)
        marked = excess > 1 if self.flagged is None else (excess > 1) | self.flagged
        ax.scatter(*points.T, s=14, c=np.where(marked, ALARM, NORMAL))
        if (inside := marked & (excess <= 1)).any():
            label = "Within the cut-offs, but refused by the model"
            ax.scatter(*points[inside].T, s=50, c="none", edgecolors=LIMIT, label=label)
            ax.legend()
        for line, limit in (
            (ax.axvline, self.score_limit),
            (ax.axhline, self.orthogonal_limit),
        ):
            if np.isfinite(limit):
                line(limit, linestyle="--", color=LIMIT)
        label_extremes(ax, points, excess, self.labels)
        ax.set(xlabel="Score distance", ylabel="Orthogonal distance")
        ax.margins(0.08)
        ax.set(xlim=(0, None), ylim=(0, None))


@dataclass(eq=False, kw_only=True)
class ScoreDisplay(Display):
    """The rows along two components, within a tolerance ellipse.

    Parameters
    ----------
    scores : array-like of shape (n_samples, 2)
        The scores.
    radii : pair of float
        The ellipse's half-axes. The ten rows furthest outside it are named.
    titles : pair of str
        The axes' labels.
    classes : array-like of shape (n_samples,), default=None
        Classes or numbers to colour by.
    memberships : array-like of shape (n_samples,), default=None
        What to colour by without ``classes``.
    labels : sequence of shape (n_samples,), default=None
        The rows' names. None numbers them from 0.
    arrows : array-like of shape (n_features, 2), default=None
        Loadings, of which the twelve longest are drawn.
    names : sequence of shape (n_features,), default=None
        The arrows' names.
    correlation : float, default=0.0
        That of the two scores, which tilts the ellipse after an oblique rotation.

    See Also
    --------
    OutlierMapDisplay : Also shows how far the rows lie from the components.
    """

    scores: Any
    radii: Any
    titles: Any
    classes: Any = None
    memberships: Any = None
    labels: Any = None
    arrows: Any = None
    names: Any = None
    correlation: float = field(default=0.0, kw_only=True)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        components: tuple[int, int] = (0, 1),
        biplot: bool = False,
        alpha: float = 0.025,
        ax: Any = None,
    ) -> "ScoreDisplay":
        """Plot the scores of some rows.

        Parameters
        ----------
        estimator : transformer or PCAMonitor, or Pipeline that ends in one
            A fitted model.
        X : array-like of shape (n_samples, n_features)
            Raw rows. A frame's index names them.
        y : array-like of shape (n_samples,), default=None
            Classes or numbers to colour by. None colours by a robust model's
            memberships.
        components : pair of int, default=(0, 1)
            The components along the two axes.
        biplot : bool, default=False
            Whether to draw a linear model's loadings as arrows.
        alpha : float, default=0.025
            The share of Gaussian rows that lie outside the ellipse.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ScoreDisplay
            The drawn chart.
        """
        check_parameters({"alpha": [FRACTION]}, {"alpha": alpha}, cls.__name__)
        last, rows = last_step(estimator, X)
        model = model_in(last)
        # A learner's features are turned, and the chart is of the components.
        project = getattr(model, "_transformed", model.transform)
        scores = np.asarray(project(rows) if model is last else last._scores(rows))
        pair = checked_components(components, scores.shape[1])
        if len(pair) != 2:
            raise ValueError(f"components must be a pair, not {components!r}.")
        if y is not None and np.shape(y) != (len(scores),):
            raise ValueError(
                f"y has shape {np.shape(y)}, but X has {len(scores)} rows."
            )
        variances = model.explained_variance_[pair]
        if has_unit_scores(model):
            variances = 1.0 * (variances > 0)
        shares = model.explained_variance_ratio_
        robust = hasattr(last, "membership")
        correlations = getattr(model, "factor_correlations_", np.eye(len(shares)))
        return cls(
            scores=scores[:, pair],
            # The chi-square quantile with two degrees of freedom.
            radii=np.sqrt(-2 * np.log(alpha) * variances),
            titles=[f"Component {at + 1} ({shares[at]:.0%})" for at in pair],
            classes=y,
            memberships=np.asarray(model.membership(rows)) if robust else None,
            labels=row_labels(X),
            arrows=loadings_of(model)[pair].T if biplot else None,
            names=column_labels(estimator),
            correlation=correlations[pair[0], pair[1]],
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        scores = np.asarray(self.scores)
        radii = np.asarray(self.radii, dtype=float)
        self._draw_points(ax, scores)
        turn = np.linspace(0, 2 * np.pi, 200)
        tilt = np.arcsin(self.correlation)
        heights = radii[1] * np.sin(turn + tilt)
        ax.plot(radii[0] * np.cos(turn), heights, "--", color=LIMIT)
        if self.arrows is not None:
            # An arrow is a loading times its score's deviation, as the ellipse is.
            lengths = np.hypot(*self.arrows.T)
            for column in np.argsort(-lengths)[:_MOST_ARROWS]:
                # One factor for all, at which the longest reaches the ellipse.
                tip = self.arrows[column] * radii / (lengths.max() or 1.0)
                ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->"})
                annotate(ax, self.names[column], tip, fontweight="bold")
        across, up = (scores * reciprocal(radii)).T
        excess = np.hypot(across, (up - across * np.sin(tilt)) / np.cos(tilt))
        label_extremes(ax, scores, excess, self.labels)
        ax.set(xlabel=self.titles[0], ylabel=self.titles[1])

    def _draw_points(self, ax: Any, scores: Any) -> None:
        if self.classes is None and self.memberships is None:
            ax.scatter(*scores.T, s=14, color=NORMAL)
            return
        if self.classes is None:
            style = {"cmap": "coolwarm_r", "vmin": 0, "vmax": 1}
            style |= {"edgecolors": LIMIT, "linewidths": 0.3}
            points = ax.scatter(*scores.T, s=14, c=self.memberships, **style)
            ax.figure.colorbar(points, ax=ax, label="Membership")
            return
        _scatter_by_class(ax, scores, self.classes)


@dataclass(eq=False)
class AcceptanceDisplay(Display):
    """Each sample's distance from each class, in limits: under the line it is accepted.

    Parameters
    ----------
    distances : array-like of shape (n_samples, n_classes)
        The distances.
    classes : sequence of shape (n_classes,)
        The classes' names.
    y : array-like of shape (n_samples,), default=None
        The samples' own classes, to colour by.

    See Also
    --------
    sklearn_rpca.metrics.acceptance_score : The same verdicts as one number.
    """

    distances: Any
    classes: Any
    y: Any = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, ax: Any = None
    ) -> "AcceptanceDisplay":
        """Plot samples against the limit of each class.

        Parameters
        ----------
        estimator : SIMCAClassifier, or Pipeline that ends in one
            A fitted model.
        X : array-like of shape (n_samples, n_features)
            Raw rows.
        y : array-like of shape (n_samples,), default=None
            Their classes, which may be foreign ones.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : AcceptanceDisplay
            The drawn chart.
        """
        X, y = loaded(X, y)
        check_consistent_length(X, y)
        model, rows = last_step(estimator, X, "accepts")
        return cls(model._distances(rows)[0], model.classes_, y).plot(ax)

    def _draw(self, ax: Any) -> None:
        distances = np.clip(self.distances, 1 / _FURTHEST, _FURTHEST)
        n_rows, count = distances.shape
        y = np.full(n_rows, "sample") if self.y is None else np.asarray(self.y, str)
        # Within a class's strip, the samples stand in the order of their own classes.
        ranks = np.argsort(np.argsort(y, kind="stable"))
        across = np.arange(count) + (0.8 * (ranks + 0.5) / n_rows - 0.4)[:, None]
        _scatter_by_class(
            ax, np.column_stack([across.ravel(), distances.ravel()]), y.repeat(count)
        )
        ax.axhline(1, linestyle="--", color=LIMIT)
        label_columns(ax, self.classes, count)
        ax.set(xlabel="Class model", ylabel="Distance, in limits", yscale="log")
