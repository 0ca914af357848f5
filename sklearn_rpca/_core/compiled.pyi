from .arrays import Array

def is_bounded(rows: Array, limit: float) -> bool: ...
def add_square(matrix: Array, vector: Array) -> None: ...
def exponentiate(exponents: Array) -> None: ...
def centre(rows: Array, weights: Array, mean: Array, deviations: Array) -> None: ...
def advance(
    rows: Array,
    weights: Array | None,
    mean: Array,
    scatter: Array,
    basis: Array,
    values: Array,
    weight: float,
    squared_weight: float,
    drift: float,
    decay: float,
    tol: float,
    center: bool,
    modified: bool,
    whiten: bool,
    scores: Array,
) -> tuple[int, bool, float, float, float, int, int, int]: ...
