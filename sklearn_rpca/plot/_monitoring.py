"""Charts of what a monitor sees."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._base.steps import column_labels, last_step
from .._data.frames import row_labels
from ._display import ALARM, LIMIT, NORMAL, Display, name_ticks

_TITLES = {
    "q": "Contribution to Q",
    "t2": "Contribution to T²",
    None: "Times by which mending it lowers the distance",
}
# A step in time is a hole if it is this many usual ones, and this share of the chart.
_HOLE_STEPS = 5
_HOLE_SHARE = 0.005


def _holes(along: Any) -> Any:
    """Return the places of the rows after which a long time has none."""
    values = np.asarray(getattr(along, "values", along))
    if values.dtype.kind not in "Mfiu" or len(values) < 3:
        return np.empty(0, int)
    steps = np.diff(values).astype(float)
    return np.flatnonzero(
        steps > max(_HOLE_STEPS * np.median(steps), _HOLE_SHARE * steps.sum())
    )


def _usable(index: Any) -> Any:
    """Return a frame's index if it can be a horizontal axis, and otherwise None."""
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    usable = (
        hasattr(index, "dtype")
        and index.dtype.kind in "Mfiu"
        and index.is_monotonic_increasing
    )
    return index if usable else None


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
    index : array-like of shape (n_samples,), default=None
        Times or numbers for the horizontal axis. None takes the index of ``t2``, or
        numbers the rows from 0.
    episodes : sequence, default=()
        Records whose ``start`` and ``end``, on that axis, are shaded.

    See Also
    --------
    ContributionDisplay : The variables behind an alarm.
    """

    t2: Any
    q: Any
    t2_limit: Any
    q_limit: Any
    _: KW_ONLY
    index: Any = None
    episodes: Any = ()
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
            Raw rows, in order of time. A frame's rising index of times or numbers
            becomes the horizontal axis.
        ax : pair of matplotlib Axes, default=None
            Where to draw T² and Q.

        Returns
        -------
        display : ControlChartDisplay
            The drawn chart.
        """
        last, rows = last_step(monitor, X, "statistics")
        t2, q = last.statistics(rows)
        index = _usable(row_labels(X))
        limits = (last.t2_limit_, last.q_limit_)
        episodes = last._episodes(rows, index)
        return cls(t2, q, *limits, index=index, episodes=episodes).plot(ax)

    def _draw(self, ax: Any) -> None:
        if np.shape(ax) != (2,):
            raise ValueError("A control chart needs a pair of axes, for T² and Q.")
        panels = [("T²", self.t2, self.t2_limit), ("Q", self.q, self.q_limit)]
        along = (
            _usable(getattr(self.t2, "index", None))
            if self.index is None
            else self.index
        )
        along = np.arange(len(self.t2)) if along is None else along
        # A line ends at each hole, where the row before it comes again without a value.
        holes = _holes(along)
        places = np.insert(np.arange(len(along)), holes + 1, holes)
        is_drawn = np.insert(np.ones(len(along), bool), holes + 1, False)
        for panel, (name, values, limit) in zip(ax, panels):
            values, limit = np.broadcast_arrays(values, limit)
            if name == "Q" and np.nanmax(values, initial=0) < 1e-9 * limit.min():
                note = "The model keeps every component, so Q is zero."
                panel.text(0.5, 0.5, note, ha="center", transform=panel.transAxes)
                panel.set(yticks=[], ylabel=name)
                continue
            alarms = np.flatnonzero(values > limit)
            line = np.where(is_drawn, values[places], np.nan)
            panel.plot(np.take(along, places), line, color=NORMAL, linewidth=0.6)
            panel.plot(
                np.take(along, alarms),
                values[alarms],
                ".",
                color=ALARM,
                markersize=4,
                label="alarm",
            )
            panel.plot(along, limit, "--", color=LIMIT, label="limit")
            for number, episode in enumerate(self.episodes):
                style = {
                    "color": ALARM,
                    "alpha": 0.15,
                    "label": None if number else "episode",
                }
                panel.axvspan(episode["start"], episode["end"], **style)
            panel.set_ylabel(name)
            if (values > 0).any():
                # Values near zero mean nothing, and would squeeze the part that does.
                panel.set_yscale("log")
                panel.set_ylim(bottom=np.quantile(values[values > 0], 0.05) / 2)
        ax[0].legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
        timed = getattr(getattr(along, "dtype", None), "kind", "") == "M"
        if timed:
            from matplotlib.dates import ConciseDateFormatter

            axis = ax[1].xaxis
            zone = getattr(along, "tz", None)
            axis.set_major_formatter(
                ConciseDateFormatter(axis.get_major_locator(), zone)
            )
        name = getattr(along, "name", None) or ("Time" if timed else "Row")
        ax[1].set_xlabel(str(name), parse_math=False)


@dataclass(eq=False)
class ContributionDisplay(Display):
    """The variables that are most to blame for an alarm, or contribute most to it.

    Parameters
    ----------
    contributions : array-like of shape (n_features,)
        Each variable's part.
    names : sequence of shape (n_features,)
        The variables' names, drawn as plain text.
    statistic : {"q", "t2", None}, default="q"
        Which statistic they are parts of. With None they are each variable's blame.
    max_features : int, default=15
        How many of the largest to show.

    See Also
    --------
    ControlChartDisplay : When the alarms came.
    """

    contributions: Any
    names: Any
    statistic: str | None = "q"
    max_features: int = 15

    @classmethod
    def from_estimator(
        cls,
        monitor: Any,
        X: Any,
        *,
        statistic: str | None = None,
        max_features: int = 15,
        ax: Any = None,
    ) -> "ContributionDisplay":
        """Plot the blame for some rows, or their mean contributions to a statistic.

        Parameters
        ----------
        monitor : PCAMonitor, or Pipeline that ends in one
            A monitor fitted around a linear estimator.
        X : array-like of shape (n_samples, n_features)
            The rows to explain.
        statistic : {"q", "t2"}, default=None
            The statistic to split. None draws the blame at the rows' peak, as an
            episode ranks it: the factor by which mending a variable lowers their
            distance.
        max_features : int, default=15
            How many variables to show.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : ContributionDisplay
            The drawn chart.
        """
        if statistic not in ("q", "t2", None):
            raise ValueError(f"statistic must be 'q' or 't2', not {statistic!r}.")
        last, rows = last_step(monitor, X, "statistics")
        if statistic is None:
            parts = last._blame(rows)
        else:
            each = last.contributions(rows)[statistic == "q"]
            parts = np.nanmean(np.asarray(each), axis=0)
        return cls(parts, column_labels(monitor), statistic, max_features).plot(ax)

    def _draw(self, ax: Any) -> None:
        parts = np.asarray(self.contributions)
        shown = np.argsort(np.nan_to_num(parts, nan=-1))[-self.max_features :]
        shown = shown[~np.isnan(parts[shown])]
        places = np.arange(len(shown))
        names = list(self.names)
        ax.barh(places, parts[shown], color=NORMAL)
        name_ticks(ax.yaxis, places, [names[index] for index in shown])
        ax.set_xlabel(_TITLES[self.statistic])
