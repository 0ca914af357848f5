"""A chart with a tile for each cell."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._base.steps import column_labels, last_step
from .._data.frames import row_labels
from .._numerics.arrays import Array
from .._statistics.limits import REFUSED
from ._display import Display, label_columns, name_ticks

# More tiles than this, down or across, would be thinner than a pixel or two.
_MOST_TILES = 150
_MOST_ROW_LABELS = 25
_MOST_COLUMN_LABELS = 60
# The colour is full at this many cutoffs.
_FULL_COLOUR = 3
_ORDERED = "RangeIndex", "DatetimeIndex", "PeriodIndex", "TimedeltaIndex"
_GAP = (0.6, 0.6, 0.6)


def _tile_means(values: Array, height: int, width: int) -> Array:
    for axis, size in enumerate((height, width)):
        starts = np.arange(0, values.shape[axis], size)
        sizes = np.diff(starts, append=values.shape[axis])
        values = np.add.reduceat(values, starts, axis) / np.expand_dims(sizes, 1 - axis)
    return values


def _chosen(rows: Any, labels: Any, badness: Array) -> Array:
    """Return the positions of the rows to draw."""
    places = np.arange(len(badness))
    if rows is None:
        # Neighbours in time or in number belong together, and may share a tile.
        named = labels is not None and type(labels).__name__ not in _ORDERED
        if named and len(places) > _MOST_TILES:
            count = min(np.count_nonzero(badness) or len(places), _MOST_ROW_LABELS)
            return np.sort(np.argsort(-badness, kind="stable")[:count])
        return places
    if labels is None or isinstance(rows, slice) or np.asarray(rows).dtype == bool:
        chosen = places[rows if isinstance(rows, slice) else np.asarray(rows)]
    elif ((chosen := labels.get_indexer_for(rows)) < 0).any():
        absent = [row for row in rows if row not in labels]
        raise ValueError(f"rows holds {absent[0]!r}, which is not in the index of X.")
    if not len(chosen):
        raise ValueError("rows selects no row of X.")
    return chosen


@dataclass(eq=False)
class CellMapDisplay(Display):
    """Bad cells in red (too high) or blue (too low), gaps in grey, bad rows in black.

    Beyond 150 rows or columns a tile holds several cells. Its colour then grows with
    the root of the share of bad ones, so that a lone cell shows and a run stands out.

    Parameters
    ----------
    residuals : array-like of shape (n_samples, n_features)
        Standardised residuals, with NaN at the gaps.
    flagged : array-like of shape (n_samples,), default=None
        The bad rows, which are marked in a strip on the right.
    cutoff : float, default=3.0
        Cells within it are white.
    labels : sequence of shape (n_samples,), default=None
        The rows' names. None numbers them from 0.
    names : sequence of shape (n_features,), default=None
        The columns' names. None numbers them from 0.

    See Also
    --------
    sklearn_rpca.RobustCellwisePCA : Finds the bad cells.
    """

    residuals: Any
    flagged: Any = None
    _: KW_ONLY
    cutoff: float = 3.0
    labels: Any = None
    names: Any = None
    _inches = 6.4, 6.4

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, rows: Any = None, ax: Any = None
    ) -> "CellMapDisplay":
        """Plot ``cell_residuals(X)``, and the rows whose membership is under 0.1.

        Parameters
        ----------
        estimator : RobustCellwisePCA, or Pipeline that ends in one
            A fitted model.
        X : array-like of shape (n_samples, n_features)
            Raw rows. A frame's index names them.
        rows : sequence, default=None
            The rows to draw: index labels for a pandas frame and otherwise positions,
            or a boolean mask. None draws all rows, but of over 150 that have labels
            other than times it draws those with the worst cells, up to 25.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        display : CellMapDisplay
            The drawn chart.
        """
        model, table = last_step(estimator, X)
        if not hasattr(model, "cell_residuals"):
            raise ValueError(
                f"{type(model).__name__} does not judge cells. Use RobustCellwisePCA."
            )
        residuals = np.asarray(model.cell_residuals(table))
        labels = row_labels(X)
        flagged = np.asarray(model.membership(table)) < REFUSED
        sizes = np.abs(residuals)
        badness = np.nanmax(sizes * (sizes > model.cutoff), axis=1, initial=0)
        chosen = _chosen(rows, labels, badness)
        return cls(
            residuals[chosen],
            flagged[chosen],
            cutoff=model.cutoff,
            labels=chosen if labels is None else labels[chosen],
            names=column_labels(estimator),
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        from matplotlib import colormaps
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        residuals = np.asarray(self.residuals, float)
        colours = colormaps["bwr"]
        n_rows, n_columns = residuals.shape
        full = _FULL_COLOUR * self.cutoff
        height, width = (-(-size // _MOST_TILES) for size in residuals.shape)
        strengths = np.where(np.abs(residuals) > self.cutoff, residuals / full, 0)
        high, low = (
            np.sqrt(_tile_means(np.clip(side, 0, 1) ** 2, height, width))
            for side in (strengths, -strengths)
        )
        tiles = 1 - np.stack([low, np.maximum(high, low), high], axis=2)
        gaps = _tile_means(1.0 * np.isnan(residuals), height, width)[:, :, None]
        bottom = len(tiles) * height - 0.5
        right = tiles.shape[1] * width - 0.5
        style = {"aspect": "auto", "interpolation": "nearest"}
        ax.imshow(
            tiles + gaps * (_GAP - tiles), extent=(-0.5, right, bottom, -0.5), **style
        )
        if self.flagged is not None:
            flagged = _tile_means(np.asarray(self.flagged, float)[:, None], height, 1)
            strip = ax.inset_axes((1.01, 0, 0.025, 1), xticks=[], yticks=[])
            shades = {"cmap": "gray_r", "vmin": 0, "vmax": 1, **style}
            strip.imshow(np.sqrt(flagged), extent=(0, 1, bottom, -0.5), **shades)
            strip.set_ylim(n_rows - 0.5, -0.5)
            strip.set_title("Bad\nrows", fontsize="small")
        ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
        places = range(0, n_rows, -(-n_rows // _MOST_ROW_LABELS))
        labels = range(n_rows) if self.labels is None else self.labels
        name_ticks(ax.yaxis, places, [labels[at] for at in places])
        names = range(n_columns) if self.names is None else self.names
        label_columns(ax, names, _MOST_COLUMN_LABELS)
        ax.tick_params(labelsize="small")
        if n_columns > _MOST_ROW_LABELS:
            ax.tick_params("x", labelsize="xx-small", labelrotation=90)
        scale = ScalarMappable(Normalize(-full, full), colours)
        label = "Residual, in deviations (grey: missing)"
        ax.figure.colorbar(scale, ax=ax, label=label, extend="both", pad=0.06)
