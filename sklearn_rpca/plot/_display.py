"""What the displays share."""

from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.steps import last_step
from .._monitoring.estimator import PCAMonitor

Self = TypeVar("Self", bound="Display")

NORMAL = "tab:blue"
ALARM = "tab:red"
LIMIT = "0.25"
# More labels than this cover one another.
_MOST_LABELS = 10


class Display:
    """Holds the numbers of a chart; :meth:`plot` sets ``ax_`` and ``figure_``."""

    _n_panels = 1
    # The size of a new figure in inches, if not the usual one.
    _inches: tuple[float, float] | None = None

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError

    def plot(self: Self, ax: Any = None) -> Self:
        """Draw the chart.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a pair for a control chart. None makes a new figure.

        Returns
        -------
        display : object
            This display, with the axes in ``ax_`` and the figure in ``figure_``.
        """
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError(
                    "Plots need matplotlib: install sklearn_rpca with its 'plot' extra."
                ) from error
            _, ax = plt.subplots(
                self._n_panels, sharex=True, figsize=self._inches, layout="constrained"
            )
        self._draw(ax)
        self.ax_ = ax
        self.figure_ = (ax if self._n_panels == 1 else ax[0]).figure
        return self


def text_of(label: Any) -> str:
    """Return a label as text, and a time without its zone and its trailing zeros."""
    if not isinstance(label, datetime):
        return str(label)
    return str(label.replace(tzinfo=None)).removesuffix(":00").removesuffix(" 00:00")


def annotate(ax: Any, label: Any, point: Any, **style: Any) -> None:
    """Write a user's label beside a point, as plain text and clear of the others."""
    from ._labels import arranger_of

    style.update(textcoords="offset points", fontsize="small", parse_math=False)
    text = ax.annotate(text_of(label), point, (3, 3), in_layout=False, **style)
    arranger_of(ax).labels.append(text)


def label_extremes(ax: Any, points: Any, excess: Any, labels: Any) -> None:
    """Name the few points whose ``excess`` is largest, if it is over 1."""
    for row in np.argsort(-excess)[: min(np.count_nonzero(excess > 1), _MOST_LABELS)]:
        annotate(ax, row if labels is None else labels[row], points[row])


def plain_legend(ax: Any, *entries: Any, **options: Any) -> None:
    """Draw a legend whose labels are plain text."""
    for text in ax.legend(*entries, **options).get_texts():
        text.set_parse_math(False)


def name_ticks(axis: Any, places: Any, names: Any, **style: Any) -> None:
    """Label an axis with users' names, which stay text on axes that share it too."""
    axis.set_ticks(places, [text_of(name) for name in names], **style)
    shared = getattr(axis.axes, f"get_shared_{axis.axis_name}_axes")()
    for other in shared.get_siblings(axis.axes):
        for tick in getattr(other, f"{axis.axis_name}axis").get_major_ticks():
            tick.label1.set_parse_math(False)
            tick.label2.set_parse_math(False)


def label_columns(ax: Any, names: Any, most: int) -> None:
    """Put up to ``most`` evenly spaced names along the horizontal axis."""
    places = range(0, len(names), -(-len(names) // most))
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    name_ticks(ax.xaxis, places, [names[at] for at in places], **style)


def loadings_of(estimator: Any) -> Any:
    """Return the components of a linear model, and refuse any other."""
    check_is_fitted(estimator)
    if not hasattr(estimator, "components_"):
        raise ValueError(
            f"{type(estimator).__name__} has no loadings. Use a linear transformer."
        )
    return getattr(estimator, "loadings_", estimator.components_)


def checked_components(components: Any, count: int) -> list[int]:
    """Return the numbers of components, if the model has them all."""
    if not len(components) or not set(components) <= set(range(count)):
        raise ValueError(
            f"components={components!r} must be numbers from 0 to {count - 1}: the "
            f"model has {count} components."
        )
    return [int(number) for number in components]


def model_in(estimator: Any) -> Any:
    """Return the transformer that ends a pipeline, or that a monitor there holds."""
    last, _ = last_step(estimator)
    return last.estimator_ if isinstance(last, PCAMonitor) else last
