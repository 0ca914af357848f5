"""Charts of a fitted transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._base.steps import column_labels
from ..inspection import select_n_components
from ._display import (
    LIMIT,
    NORMAL,
    Display,
    annotate,
    checked_components,
    label_columns,
    loadings_of,
    model_in,
    plain_legend,
)

# Up to this many columns get a bar and a name each; more are drawn as a curve.
_MOST_BARS = 30


@dataclass(eq=False)
class ScreeDisplay(Display):
    """The share of variance of each component, and its running total.

    Parameters
    ----------
    shares : array-like of shape (n_components,)
        The share of each component.

    See Also
    --------
    ComponentSelectionDisplay : Evidence for the number of components.
    """

    shares: Any

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> "ScreeDisplay":
        """Plot ``explained_variance_ratio_``.

        Parameters
        ----------
        estimator : transformer, or Pipeline that ends in one
            A fitted model.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ScreeDisplay
            The drawn chart.
        """
        return cls(model_in(estimator).explained_variance_ratio_).plot(ax)

    def _draw(self, ax: Any) -> None:
        numbers = np.arange(1, len(self.shares) + 1)
        ax.bar(numbers, self.shares, color=NORMAL, label="each")
        ax.plot(numbers, np.cumsum(self.shares), ".-", color=LIMIT, label="cumulative")
        ax.set(xlabel="Component", ylabel="Share of variance", ylim=(0, 1.03))
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.legend()


@dataclass(eq=False)
class ConvergenceDisplay(Display):
    """The objective of a robust fit after each iteration.

    Parameters
    ----------
    objectives : array-like of shape (n_iterations,)
        The objective values.
    label : str, default=None
        A name for the legend.

    See Also
    --------
    sklearn_rpca.RobustFuzzyPCA : The descent whose objective this is.
    """

    objectives: Any
    label: str | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, label: str | None = None, ax: Any = None
    ) -> "ConvergenceDisplay":
        """Plot ``objective_history_``.

        Parameters
        ----------
        estimator : RobustFuzzyPCA or RobustKernelFuzzyPCA
            A fitted model, or a Pipeline that ends in one.
        label : str, default=None
            A name for the legend.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ConvergenceDisplay
            The drawn chart.
        """
        return cls(model_in(estimator).objective_history_, label).plot(ax)

    def _draw(self, ax: Any) -> None:
        numbers = np.arange(1, len(self.objectives) + 1)
        ax.plot(numbers, self.objectives, "o-", label=self.label)
        ax.set(xlabel="Iteration", ylabel="Objective")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.ticklabel_format(axis="y", useOffset=False)
        if self.label is not None:
            plain_legend(ax)


@dataclass(eq=False)
class LoadingDisplay(Display):
    """Each column's part in the components: bars for a few, curves for spectra.

    It can also draw a correlation circle, in which each column is an arrow.

    Parameters
    ----------
    loadings : array-like of shape (n_components, n_features)
        The components to draw.
    names : sequence of shape (n_features,)
        The columns' names. Numbers, such as wavelengths, become a curve's axis.
    components : sequence of int
        The components' numbers, from 0.
    kind : {"weights", "circle"}, default="weights"
        "circle" takes the two rows of ``loadings`` for correlations.

    See Also
    --------
    sklearn_rpca.inspection.loadings_table : The loadings as numbers.
    """

    loadings: Any
    names: Any
    components: Any
    _: KW_ONLY
    kind: str = "weights"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        components: Any = None,
        kind: str = "weights",
        ax: Any = None,
    ) -> "LoadingDisplay":
        """Plot ``components_``, or ``correlation_loadings_`` in a circle.

        Parameters
        ----------
        estimator : linear transformer or PCAMonitor, or Pipeline that ends in one
            A fitted model.
        components : sequence of int, default=None
            Which to draw, from 0. None draws the first three, or two in a circle.
        kind : {"weights", "circle"}, default="weights"
            "circle" draws each column's correlation with two scores. The 30 longest
            arrows are drawn and named, and the other columns are dots.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : LoadingDisplay
            The drawn chart.
        """
        if kind not in ("weights", "circle"):
            raise ValueError(f"kind must be 'weights' or 'circle', not {kind!r}.")
        model = model_in(estimator)
        loadings = loadings_of(model)
        usual = range(3)
        if kind == "circle":
            loadings = model.correlation_loadings_
            usual = range(2)
        chosen = usual[: len(loadings)] if components is None else components
        chosen = checked_components(chosen, len(loadings))
        if kind == "circle" and len(chosen) != 2:
            raise ValueError(f"A circle needs a pair of components, not {chosen!r}.")
        return cls(loadings[chosen], column_labels(estimator), chosen, kind=kind).plot(
            ax
        )

    def _draw_circle(self, ax: Any) -> None:
        tips = np.transpose(self.loadings)
        turn = np.linspace(0, 2 * np.pi, 200)
        # Within the inner circle, the two components hold under half of a column.
        for radius, style in (1, "-"), (0.5**0.5, ":"):
            ax.plot(
                radius * np.cos(turn), radius * np.sin(turn), style, color=LIMIT, lw=0.8
            )
        ax.scatter(*tips.T, s=8, color=NORMAL)
        arrow = {"arrowstyle": "->", "color": NORMAL, "shrinkA": 0, "shrinkB": 0}
        for column in np.argsort(-np.hypot(*tips.T))[:_MOST_BARS]:
            ax.annotate("", tips[column], (0, 0), arrowprops=arrow)
            annotate(ax, self.names[column], tips[column])
        across, up = (f"Correlation with component {at + 1}" for at in self.components)
        ax.set(xlabel=across, ylabel=up, xlim=(-1.5, 1.5), ylim=(-1.15, 1.15), aspect=1)

    def _draw(self, ax: Any) -> None:
        if self.kind == "circle":
            self._draw_circle(ax)
            return
        names = [str(name) for name in self.names]
        places = np.arange(len(self.names))
        bars = len(names) <= _MOST_BARS
        width = 0.8 / len(self.loadings)
        try:
            along = np.array(names, dtype=float)
        except ValueError:
            along = places
        for order, (number, values) in enumerate(zip(self.components, self.loadings)):
            label = f"Component {number + 1}"
            if bars:
                ax.bar(places - 0.4 + (order + 0.5) * width, values, width, label=label)
            else:
                ax.plot(along, values, label=label)
        if bars or along is places:
            label_columns(ax, names, _MOST_BARS if bars else 8)
        ax.axhline(0, color=LIMIT, linewidth=0.6)
        ax.set_ylabel("Loading")
        ax.legend()


@dataclass(eq=False)
class ComponentSelectionDisplay(Display):
    """Cross-validated Q² and the parallel analysis, with the number chosen.

    ``ComponentSelectionDisplay(**selection).plot()`` draws what
    :func:`~sklearn_rpca.inspection.select_n_components` returns.

    Parameters
    ----------
    q2 : array-like of shape (max_components + 1,)
        Entry k is the Q² of k components.
    n_components : int
        The number to mark.
    method, counts, eigenvalues, noise_eigenvalues
        As that function returns them. The eigenvalues are drawn on a second axis.

    See Also
    --------
    ScreeDisplay : The variances of a fitted model.
    """

    q2: Any
    n_components: int
    _: KW_ONLY
    method: str = "q2"
    counts: Any = None
    eigenvalues: Any = None
    noise_eigenvalues: Any = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        max_components: int | None = None,
        cv: Any = 5,
        method: str = "auto",
        groups: Any = None,
        ax: Any = None,
    ) -> "ComponentSelectionDisplay":
        """Choose the number of components, and plot the evidence.

        Parameters
        ----------
        estimator : linear estimator, or Pipeline that ends in one
            It need not be fitted.
        X : array-like of shape (n_samples, n_features)
            Raw rows.
        max_components, cv, method, groups
            As for :func:`~sklearn_rpca.inspection.select_n_components`.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ComponentSelectionDisplay
            The drawn chart.
        """
        found = select_n_components(
            estimator,
            X,
            max_components=max_components,
            cv=cv,
            method=method,
            groups=groups,
        )
        return cls(**found).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.plot(self.q2, ".-", color=NORMAL, label="Q²")
        label = f"Chosen: {self.n_components}"
        ax.axvline(self.n_components, linestyle="--", color=LIMIT, label=label)
        ax.set(xlabel="Number of components", ylabel="Cross-validated Q²")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        lines = list(ax.lines)
        if self.eigenvalues is not None:
            right = ax.twinx()
            numbers = np.arange(1, len(self.eigenvalues) + 1)
            right.plot(numbers, self.eigenvalues, ".-", color="C1", label="Eigenvalue")
            right.plot(
                numbers, self.noise_eigenvalues, ":", color="C1", label="of noise"
            )
            right.set(ylabel="Eigenvalue of the correlations", ylim=(0, None))
            lines += right.lines
        ax.legend(
            handles=lines,
            ncols=4,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            frameon=False,
        )
