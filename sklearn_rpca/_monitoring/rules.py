"""The settings that a monitor works under."""

from dataclasses import dataclass
from typing import Any

from .._numerics.records import record


@record("monitor_rules")
@dataclass(slots=True)
class Rules:
    """A monitor's parameters, with the ``n_components`` asked of its model."""

    n_components: Any
    alpha: float
    scale: bool
    lags: int = 0
    smoothing: float = 1.0
    inputs: tuple[int, ...] = ()
    keeps_history: bool = False

    @property
    def regresses(self) -> bool:
        """Whether a regression comes in front of the model."""
        return bool(self.lags or self.inputs)
