"""The parts that a model's state is made of, and the names they are saved under."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Builder = TypeVar("Builder", bound=Callable[..., Any])
Value = TypeVar("Value")

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
    from typing_extensions import override as override
else:

    def override(method: Builder) -> Builder:
        """Tell a type checker that a base class must have this method."""
        return method

    def dataclass_transform(**options: Any) -> Any:
        """Tell a type checker that a decorator makes dataclasses."""
        return override


# These names and the records' field names are the saved format.
RECORDS: dict[str, Callable[..., Any]] = {}
RECORD_NAMES: dict[object, str] = {}


def reader(name: str) -> Any:
    """Register a function that builds a value from the fields saved as ``name``."""
    return partial(RECORDS.setdefault, name)


@dataclass_transform(field_specifiers=(field,))
def record(name: str) -> Callable[[Any], Any]:
    """Make a class a dataclass with slots, to be saved as ``name`` and its fields."""

    def register(cls: type) -> type:
        RECORDS[name] = cls = dataclass(slots=True)(cls)
        RECORD_NAMES[cls] = name
        return cls

    return register


def unsaved() -> Any:
    """Declare a field that caches what the others imply: never saved, never copied."""
    return field(default=None, init=False, repr=False, compare=False)


@record("last_result")
class LastResult(Generic[Value]):
    """The result last read from a state, which lends the next one its signs."""

    value: Value | None = None
    stale: bool = True

    def outdated(self) -> LastResult[Value]:
        """Return the holder for a state that has moved on."""
        return LastResult(self.value)

    def read(self, compute: Callable[[Value | None], Value]) -> Value:
        """Return the result, computed afresh from the earlier one if it is stale."""
        if self.stale or self.value is None:
            self.value = compute(self.value)
            self.stale = False
        return self.value
