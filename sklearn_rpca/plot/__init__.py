"""Charts in the style of scikit-learn's Display classes. They need matplotlib."""

from ._cells import CellMapDisplay
from ._model import ConvergenceDisplay, LoadingDisplay, ScreeDisplay
from ._monitoring import ContributionDisplay, ControlChartDisplay
from ._rows import OutlierMapDisplay, ScoreDisplay

__all__ = [
    "CellMapDisplay",
    "ContributionDisplay",
    "ControlChartDisplay",
    "ConvergenceDisplay",
    "LoadingDisplay",
    "OutlierMapDisplay",
    "ScoreDisplay",
    "ScreeDisplay",
]
