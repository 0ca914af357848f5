"""A table that is read block by block, wherever it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse

from .arrays import Array, ones
from .loops import is_bounded

Result = TypeVar("Result")
# Told of each step of a long job; returns whether to stop early.
Report = Callable[[str], bool]

# Squares of larger values, summed over a long stream, would overflow.
LARGEST = 1e140
# A block of 1 MB stays in the cache, but a product needs rows to run at full speed.
_BLOCK_ENTRIES, _LEAST_BLOCK_ROWS = 2**17, 256
# However wide the rows are, a block stays within 32 MB.
_MOST_BLOCK_ENTRIES = 2**22


def checked_block(block: Any, first_row: int = 0, names: Array | None = None) -> Array:
    """Convert a block to dense float64, and refuse values that would poison a model."""
    if not isinstance(block, np.ndarray) and issparse(block):
        block = block.toarray()
    block = np.ascontiguousarray(block, np.float64)
    if block.size and not is_bounded(block, LARGEST):
        row, column = np.argwhere(~(np.abs(block) <= LARGEST))[0]
        value = block[row, column]
        if np.isfinite(value):
            cause = f"a value too large to square and sum ({value:g})"
        else:
            cause = "NaN" if np.isnan(value) else "infinity"
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(
            f"Input X contains {cause} at row {first_row + row}, column {column}{name}"
            ", counting from 0."
        )
    return block


def block_length(width: int) -> int:
    """Choose a number of rows that fits the cache, yet keeps matrix products busy."""
    length = max(_BLOCK_ENTRIES // width, _LEAST_BLOCK_ROWS)
    return max(min(length, _MOST_BLOCK_ENTRIES // width), 16)


class Rows(ABC):
    """Rows that algorithms visit in passes.

    A pass calls ``function(block, *pieces)`` on each dense float64 block, where the
    pieces are the matching slices of arrays that have one entry per row. ``width``
    is the number of columns that the function works with, if not the table's.
    """

    shape: tuple[int, int]
    n_columns: int
    dtype: Any

    @abstractmethod
    def collect(
        self, function: Callable[..., Array], *per_row: Array, width: int = 0
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[..., Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Array,
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""

    @abstractmethod
    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""

    @property
    def n_blocks(self) -> int | None:
        """The number of reports that a watched pass makes, if that is known."""
        return None

    def watched(self, report: Callable[[str], Any]) -> "Rows":
        """Return the same rows, reporting the progress of each pass where possible."""
        return self

    def whole(self) -> Array:
        """Return all rows as one dense array, which may be the user's own."""
        return self.collect(np.asarray)

    @property
    def is_sparse(self) -> bool:
        """Whether the table is stored as a sparse matrix."""
        return False

    def in_order(self) -> "Rows":
        """Return rows whose passes run here, one block after another."""
        return self

    def fold(
        self,
        step: Callable[[Result, Array, Array], Result],
        state: Result,
        weights: Array | None,
    ) -> Result:
        """Pass a state through ``step(state, block, weights)``, block after block."""

        def visit(block: Array, block_weights: Array) -> None:
            nonlocal state
            state = step(state, block, block_weights)

        weights = ones(self.shape[0]) if weights is None else weights
        self.in_order().reduce(visit, lambda first, second: None, weights)
        return state

    def output(self, function: Callable[[Array], Array], width: int = 0) -> Any:
        """Compute a result for the user: float32 for float32 rows, lazy if they are."""
        if self.dtype.char != "f":
            return self.collect(function, width=width)
        return self.collect(
            lambda block: function(block).astype(np.float32), width=width
        )


class LocalRows(Rows):
    """An array, memory map or CSR matrix, converted one block at a time.

    Parameters
    ----------
    table : ndarray or sparse matrix
        The rows.
    names : ndarray, optional
        Column names, for error messages.
    mapper : callable, default=map
        Applies a function to each item of an iterable, keeping the order.
    first_row : int, default=0
        The number of the first row, for error messages.
    """

    def __init__(
        self,
        table: Any,
        names: Array | None = None,
        mapper: Callable[..., Iterable[Any]] = map,
        first_row: int = 0,
    ) -> None:
        self.table, self.names, self.mapper = table, names, mapper
        self.shape, self.dtype, self.first_row = table.shape, table.dtype, first_row
        self.n_columns = self.shape[1]

    @property
    def is_sparse(self) -> bool:
        """Whether the table is stored as a sparse matrix."""
        return issparse(self.table)

    def whole(self) -> Array:
        """Return all rows as one dense array, which may be the user's own."""
        return checked_block(self.table, self.first_row, self.names)

    @property
    def n_blocks(self) -> int:
        """The number of reports that a watched pass makes."""
        return -(-self.shape[0] // block_length(self.shape[1]))

    def watched(self, report: Callable[[str], Any]) -> "LocalRows":
        """Return the same rows, reporting the progress of each reduction."""

        def mapper(function: Callable[[int], Any], starts: range) -> Iterator[Any]:
            for number, result in enumerate(self.mapper(function, starts), 1):
                report(f"block {number} of {len(starts)}")
                yield result

        return LocalRows(self.table, self.names, mapper, self.first_row)

    def results(
        self, function: Callable[..., Result], *per_row: Array, width: int = 0
    ) -> Iterator[Result]:
        """Yield the result for each block in turn."""
        length = block_length(max(width, self.shape[1]))

        def visit(start: int) -> Result:
            span = slice(start, start + length)
            block = checked_block(self.table[span], self.first_row + start, self.names)
            return function(block, *(values[span] for values in per_row))

        return iter(self.mapper(visit, range(0, self.shape[0], length)))

    def collect(
        self, function: Callable[..., Array], *per_row: Array, width: int = 0
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""
        if self.shape[0] <= 16:
            return function(
                checked_block(self.table, self.first_row, self.names), *per_row
            )
        start = 0
        for part in self.results(function, *per_row, width=width):
            if len(part) == self.shape[0]:
                return part
            if start == 0:
                stacked = np.empty((self.shape[0], *part.shape[1:]), part.dtype)
            stacked[start : start + len(part)] = part
            start += len(part)
        return stacked

    def reduce(
        self,
        function: Callable[..., Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Array,
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""
        return reduce(combine, self.results(function, *per_row, width=width))

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        chosen = self.table[indices]
        return np.asarray(chosen.toarray() if issparse(chosen) else chosen, np.float64)


class ConvertedRows(Rows):
    """Other rows, each block of which is passed through ``convert`` when it is read."""

    def __init__(self, source: Rows, convert: Callable[[Array], Array]) -> None:
        self.source, self.convert = source, convert
        self.shape, self.n_columns = source.shape, source.n_columns
        self.dtype = np.dtype(np.float64)

    def _after(self, function: Callable[..., Result]) -> Callable[..., Result]:
        convert = self.convert
        return lambda block, *pieces: function(convert(block), *pieces)

    def collect(
        self, function: Callable[..., Array], *per_row: Array, width: int = 0
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""
        return self.source.collect(self._after(function), *per_row, width=width)

    def reduce(
        self,
        function: Callable[..., Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Array,
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""
        return self.source.reduce(self._after(function), combine, *per_row, width=width)

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        return self.convert(self.source.take(indices))
