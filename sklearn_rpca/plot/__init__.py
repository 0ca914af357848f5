"""Charts in the style of scikit-learn's Display classes. They need matplotlib."""

from ._cells import CellMapDisplay
from ._model import (
    ComponentSelectionDisplay,
    ConvergenceDisplay,
    LoadingDisplay,
    ScreeDisplay,
)
from ._monitoring import ContributionDisplay, ControlChartDisplay
from ._rows import AcceptanceDisplay, OutlierMapDisplay, ScoreDisplay

__all__ = [
    "AcceptanceDisplay",
    "CellMapDisplay",
    "ComponentSelectionDisplay",
    "ContributionDisplay",
    "ControlChartDisplay",
    "ConvergenceDisplay",
    "LoadingDisplay",
    "OutlierMapDisplay",
    "ScoreDisplay",
    "ScreeDisplay",
]
