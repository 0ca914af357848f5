"""Charts of what a monitor sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._display import ALARM, LIMIT, NORMAL, Display, column_labels, last_step


@dataclass(eq=False)
class ControlChartDisplay(Display):
    """T² and Q over time, with their limits.

    ``ControlChartDisplay(**statistics).plot()`` draws the statistics that
    ``PCAMonitor.partial_fit_predict`` returns.

    Parameters
    ----------
    t2, q : array-like of shape (n_samples,)
        The statistics.
    t2_limit, q_limit : float or array-like of shape (n_samples,)
        The limits.
    """

    t2: Any
    q: Any
    t2_limit: Any
    q_limit: Any
    _n_panels = 2

    @classmethod
    def from_estimator(
        cls, monitor: Any, X: Any, *, ax: Any = None
    ) -> "ControlChartDisplay":
        """Plot rows against a monitor's present limits, without learning them.

        Parameters
        ----------
        monitor : PCAMonitor, or Pipeline that ends in one
            A fitted monitor.
        X : array-like of shape (n_samples, n_features)
            Raw rows, in order of time.
        ax : pair of matplotlib Axes, default=None
            Where to draw T² and Q.

        Returns
        -------
        display : ControlChartDisplay
            The drawn chart.
        """
        monitor, rows = last_step(monitor, X)
        t2, q = monitor.statistics(rows)
        return cls(t2, q, monitor.t2_limit_, monitor.q_limit_).plot(ax)

    def _draw(self, ax: Any) -> None:
        if np.shape(ax) != (2,):
            raise ValueError("A control chart needs a pair of axes, for T² and Q.")
        panels = [("T²", self.t2, self.t2_limit), ("Q", self.q, self.q_limit)]
        for panel, (name, values, limit) in zip(ax, panels):
            values, limit = np.broadcast_arrays(values, limit)
            alarms = np.flatnonzero(values > limit)
            panel.plot(values, color=NORMAL, linewidth=0.6)
            panel.plot(
                alarms, values[alarms], ".", color=ALARM, markersize=4, label="alarm"
            )
            panel.plot(limit, "--", color=LIMIT, label="limit")
            panel.set_ylabel(name)
            if values.any():
                # Values near zero mean nothing, and would squeeze the part that does.
                panel.set_yscale("log")
                panel.set_ylim(bottom=np.quantile(values[values > 0], 0.05) / 2)
        ax[0].legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
        ax[1].set_xlabel("Row")


@dataclass(eq=False)
class ContributionDisplay(Display):
    """The variables that contribute most to T² or Q.

    Parameters
    ----------
    contributions : array-like of shape (n_features,)
        Each variable's part.
    names : sequence of shape (n_features,)
        The variables' names, drawn as plain text.
    statistic : {"q", "t2"}, default="q"
        Which statistic they are parts of.
    max_features : int, default=15
        How many of the largest to show.
    """

    contributions: Any
    names: Any
    statistic: str = "q"
    max_features: int = 15

    @classmethod
    def from_estimator(
        cls,
        monitor: Any,
        X: Any,
        *,
        statistic: str = "q",
        max_features: int = 15,
        ax: Any = None,
    ) -> "ContributionDisplay":
        """Plot the mean contributions of some rows.

        Parameters
        ----------
        monitor : PCAMonitor, or Pipeline that ends in one
            A monitor fitted around a linear estimator.
        X : array-like of shape (n_samples, n_features)
            The rows to explain.
        statistic : {"q", "t2"}, default="q"
            The statistic to split.
        max_features : int, default=15
            How many variables to show.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ContributionDisplay
            The drawn chart.
        """
        if statistic not in ("q", "t2"):
            raise ValueError(f"statistic must be 'q' or 't2', not {statistic!r}.")
        last, rows = last_step(monitor, X)
        parts = np.nanmean(
            np.asarray(last.contributions(rows)[statistic == "q"]), axis=0
        )
        return cls(parts, column_labels(monitor), statistic, max_features).plot(ax)

    def _draw(self, ax: Any) -> None:
        parts = np.asarray(self.contributions)
        shown = np.argsort(parts)[-self.max_features :]
        places, names = np.arange(len(shown)), list(self.names)
        ax.barh(places, parts[shown], color=NORMAL)
        ax.set_yticks(places, [str(names[index]) for index in shown], parse_math=False)
        ax.set_xlabel(f"Contribution to {'Q' if self.statistic == 'q' else 'T²'}")
