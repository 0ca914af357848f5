from .arrays import Array

def is_bounded(rows: Array, limit: float) -> bool: ...
def add_square(matrix: Array, vector: Array, gain: float = 1) -> None: ...
def exponentiate(exponents: Array) -> None: ...
def centre(rows: Array, weights: Array, mean: Array, deviations: Array) -> None: ...
def expect(rows: Array, weights: Array, precision: Array) -> Array: ...
def merge_products(
    rows: Array,
    products: Array,
    earlier: Array,
    weight: float,
    shift: Array,
    most_cancelled: float,
    largest: float,
) -> bool: ...
def merge_narrow(
    rows: Array,
    earlier: Array,
    weight: float,
    mean: Array,
    most_cancelled: float,
    largest: float,
) -> tuple[Array, Array] | None: ...
