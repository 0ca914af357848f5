"""What a monitor needs of its model, and the settings that it works under."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from .._base.contracts import Projection
from .._linear.subspace import Subspace
from .._numerics.arrays import Array
from .._numerics.records import record
from .._numerics.rows import Reading

Model = TypeVar("Model", bound="Monitored")


class Monitored(Protocol):
    """A transformer of this package; ``StreamTransformer`` documents each member."""

    _is_robust: bool
    _mends_cells: bool
    _settings: dict[str, Any]
    n_samples_seen_: int

    def fit(self: Model, X: Any, y: object = None, sample_weight: Any = None) -> Model:
        """Learn a table afresh."""

    def partial_fit(self: Model, X: Any, *, sample_weight: Any = None) -> Model:
        """Learn more rows."""

    def _copy(self: Model) -> Model: ...

    def _variant(self: Model, **changes: Any) -> Model: ...

    def _reading(self) -> Reading: ...

    def _model(self) -> Projection: ...

    def _linear_model(self) -> Subspace | None: ...

    def _trust(self, block: Array) -> Array: ...

    def _standardised(self, limit: Callable[[Array], Array]) -> Array | None: ...


@record("monitor_rules")
@dataclass(slots=True)
class Rules:
    """A monitor's parameters, with the ``n_components`` asked of its model."""

    n_components: Any
    alpha: float
    scale: bool
    lags: int = 0
    smoothing: float = 1.0
