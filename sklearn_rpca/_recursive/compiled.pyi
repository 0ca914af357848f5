from .._numerics.arrays import Array

def advance(
    rows: Array,
    weights: Array | None,
    mean: Array,
    scatter: Array,
    basis: Array,
    values: Array,
    weight: float,
    correction: float,
    drift: float,
    decay: float,
    tol: float,
    center: bool,
    modified: bool,
    whiten: bool,
    scores: Array | None,
) -> tuple[int, bool, float, float, float, int, int, int]: ...
def score_rows(block: Array, centre: Array, axes: Array, count: int) -> Array: ...
