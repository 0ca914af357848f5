"""Charts of a fitted transformer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._display import LIMIT, NORMAL, Display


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
        estimator : transformer
            A fitted model.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ScreeDisplay
            The drawn chart.
        """
        return cls(estimator.explained_variance_ratio_).plot(ax)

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
            A fitted model.
        label : str, default=None
            A name for the legend.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ConvergenceDisplay
            The drawn chart.
        """
        return cls(estimator.objective_history_, label).plot(ax)

    def _draw(self, ax: Any) -> None:
        numbers = np.arange(1, len(self.objectives) + 1)
        ax.plot(numbers, self.objectives, "o-", label=self.label)
        ax.set(xlabel="Iteration", ylabel="Objective")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.ticklabel_format(axis="y", useOffset=False)
        if self.label is not None:
            for text in ax.legend().get_texts():
                text.set_parse_math(False)
