"""What the displays share."""

from typing import Any, TypeVar

Self = TypeVar("Self", bound="Display")

NORMAL, ALARM, LIMIT = "tab:blue", "tab:red", "0.25"


class Display:
    """Holds the numbers of a chart; :meth:`plot` sets ``ax_`` and ``figure_``."""

    _n_panels = 1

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
            _, ax = plt.subplots(self._n_panels, sharex=True, layout="constrained")
        self._draw(ax)
        self.ax_, self.figure_ = ax, (ax if self._n_panels == 1 else ax[0]).figure
        return self
