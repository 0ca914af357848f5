"""Tables that are read a slice at a time, such as HDF5 datasets."""

from typing import Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.rows import block_length, dense


class SlicedTable:
    """Gives any object with a ``shape`` and slices the indexing that rows need."""

    def __init__(self, source: Any) -> None:
        self.source, self.shape = source, tuple(int(size) for size in source.shape)
        self.dtype = self[:1].dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return dense(self[:])

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            return np.asanyarray(self.source[start:stop])
        # Few sources take a list of rows, and those that do are slow at it.
        blocks = rows // block_length(self.shape[1])
        parts = np.split(rows, np.flatnonzero(np.diff(blocks)) + 1)
        return np.concatenate(
            [dense(self[part[0] : part[-1] + 1][part - part[0]]) for part in parts]
        )
