"""Charts in the style of scikit-learn's Display classes. They need matplotlib."""

from ._model import ConvergenceDisplay, ScreeDisplay
from ._monitoring import ContributionDisplay, ControlChartDisplay, OutlierMapDisplay

__all__ = [
    "ContributionDisplay",
    "ControlChartDisplay",
    "ConvergenceDisplay",
    "OutlierMapDisplay",
    "ScreeDisplay",
]
