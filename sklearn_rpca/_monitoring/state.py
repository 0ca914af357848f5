"""What a monitor carries between calls."""

from dataclasses import dataclass, field

from .._numerics.arrays import Array
from .._numerics.records import record
from .chain import Chain
from .delay_buffer import DelayBuffer
from .episodes import Tracker
from .held_out import Block
from .limits import Limits
from .normals import Normal, Normals
from .rules import Rules
from .stuck import StuckSensors


@record("monitor_state")
@dataclass(slots=True)
class MonitorState:
    """The chain, its limits, the rows that wait, and where the live stream stands.

    ``past`` holds the last raw rows, and ``levels`` the last moving averages. The other
    rows are stacked. ``pending`` ones have passed the gate, and wait for a model that
    is slow to refit. ``first_rows`` holds every row learnt so far, until they are
    enough to settle the scales and limits; then it is None. A monitor that had no
    history ``adopts`` a sensor that starts late, by collecting such rows again.

    ``blocks`` are the held-out blocks of the last calibration, and ``left_out`` is the
    share of its rows that a robust model refused. With ``references``, the averages
    that are reported are ``nearest_levels``, and ``levels`` steer the gate.
    """

    rules: Rules
    chain: Chain
    limits: Limits
    in_force: tuple[float, float]
    buffer: DelayBuffer
    past: Array
    levels: Array
    pending: Array
    first_rows: Array | None
    n_calibrated: int = 0
    sensors: StuckSensors | None = None
    tracker: Tracker = field(default_factory=Tracker)
    references: tuple[Normal, ...] = ()
    nearest_levels: Array | None = None
    blocks: tuple[Block, ...] = ()
    left_out: float = 0.0
    adopts: bool = False

    @property
    def normals(self) -> Normals:
        """The live model and the references."""
        return Normals(Normal(self.chain, self.in_force), self.references)
