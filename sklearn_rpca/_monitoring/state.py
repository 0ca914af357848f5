"""What a monitor carries between calls, besides its model."""

from dataclasses import dataclass

from .._numerics.arrays import Array
from .._numerics.records import record
from .delay_buffer import DelayBuffer
from .limits import RunningLimit


@record("monitor_state")
@dataclass(slots=True)
class MonitorState:
    """Waiting rows, running limits, and what the last calibration rested on.

    ``first_rows`` holds every row learnt so far, until they are enough to settle the
    scales and limits; then it is None. ``gated`` is the share of the model's weight
    that came through the gate.
    """

    buffer: DelayBuffer
    t2_limit: RunningLimit
    q_limit: RunningLimit
    first_scale: Array
    first_rows: Array | None
    n_calibrated: int = 0
    gated: float = 0.0
