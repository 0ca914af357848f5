"""What a monitor carries between calls, besides its model."""

from dataclasses import dataclass

from .arrays import Array
from .limits import RunningLimit
from .waiting import WaitingRoom


@dataclass(slots=True)
class Watch:
    """Waiting rows, running limits, and what the last calibration rested on.

    ``first_rows`` holds every row learnt so far, until they are enough to settle the
    scales and limits; then it is None. ``gated`` is the share of the model's weight
    that came through the gate.
    """

    room: WaitingRoom
    t2_limit: RunningLimit
    q_limit: RunningLimit
    first_scale: Array
    first_rows: Array | None
    n_calibrated: int = 0
    gated: float = 0.0
