"""The parts that a model's state is made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass_transform(field_specifiers=(field,))
def record(cls: type[Value]) -> type[Value]:
    """Make a class a dataclass with slots, whose fields are saved by name."""
    return dataclass(slots=True)(cls)


def unsaved() -> Any:
    """Declare a field that caches what the others imply: never saved, never copied."""
    return field(default=None, init=False, repr=False, compare=False)


@record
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
