"""Charts of a fitted transformer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.pipelines import last_step
from ._display import (
    LIMIT,
    NORMAL,
    Display,
    checked_components,
    column_labels,
    label_columns,
    loadings_of,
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
        return cls(last_step(estimator)[0].explained_variance_ratio_).plot(ax)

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
        return cls(last_step(estimator)[0].objective_history_, label).plot(ax)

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

    Parameters
    ----------
    loadings : array-like of shape (n_components, n_features)
        The components to draw.
    names : sequence of shape (n_features,)
        The columns' names. Numbers, such as wavelengths, become a curve's axis.
    components : sequence of int
        The components' numbers, from 0.
    """

    loadings: Any
    names: Any
    components: Any

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, components: Any = None, ax: Any = None
    ) -> "LoadingDisplay":
        """Plot ``components_``.

        Parameters
        ----------
        estimator : linear transformer, or Pipeline that ends in one
            A fitted model.
        components : sequence of int, default=None
            Which to draw, from 0. None draws the first three.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : LoadingDisplay
            The drawn chart.
        """
        loadings = loadings_of(last_step(estimator)[0])
        chosen = range(len(loadings))[:3] if components is None else components
        chosen = checked_components(chosen, len(loadings))
        return cls(loadings[chosen], column_labels(estimator), chosen).plot(ax)

    def _draw(self, ax: Any) -> None:
        names, places = [str(name) for name in self.names], np.arange(len(self.names))
        bars, width = len(names) <= _MOST_BARS, 0.8 / len(self.loadings)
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
