"""Labels that keep clear of one another. Imported only when a chart is drawn."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.transforms import IdentityTransform

# The distances, in points, at which a label is tried; from the second on it gets a
# line.
_DISTANCES = range(3, 200, 7)
_DIRECTIONS = [(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)]


class Arranger(Artist):
    """Moves labels clear of the points and one another, whenever the chart is drawn."""

    zorder = 2.5

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[Any] = []
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        """Place each label in turn, and hide one for which there is no room."""
        ax: Any = self.axes
        legend = ax.get_legend()
        scale = renderer.points_to_pixels(1)
        taken = [] if legend is None else [legend.get_window_extent(renderer)]
        shown = [
            one.get_offsets() for one in ax.collections if len(one.get_offsets()) > 1
        ]
        points = ax.transData.transform(np.vstack([np.empty((0, 2)), *shown]))
        for label in self.labels:
            label.set_visible(True)
            label.xyann = 0, 0
            box = label.get_window_extent(renderer)
            anchor = ax.transData.transform(label.xy)
            label.set_visible(False)
            # A label covers points only if there is no other room.
            for avoided, distance, way in product(
                [points, points[:0]], _DISTANCES, np.array(_DIRECTIONS)
            ):
                tip = anchor + way * distance * scale
                shift = tip + (way - 1) / 2 * box.size - box.p0
                moved = box.translated(*shift).padded(scale / 2)
                inside = ax.bbox.contains(*moved.p0) and ax.bbox.contains(*moved.p1)
                if (
                    inside
                    and not moved.count_overlaps(taken)
                    and not moved.padded(2 * scale).count_contains(avoided)
                ):
                    label.xyann = tuple(shift / scale)
                    label.set_visible(True)
                    taken.append(moved)
                    if distance > _DISTANCES[0]:
                        self._lead(renderer, anchor, tip)
                    break

    def _lead(self, renderer: Any, start: Any, end: Any) -> None:
        line = Line2D(*zip(start, end), color="0.6", linewidth=0.5)
        line.set(transform=IdentityTransform(), figure=self.figure)
        line.draw(renderer)


def arranger_of(ax: Any) -> Arranger:
    """Return the one arranger of some axes."""
    found = [artist for artist in ax.artists if isinstance(artist, Arranger)]
    return found[0] if found else ax.add_artist(Arranger())
