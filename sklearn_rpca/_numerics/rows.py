"""A table that is read block by block, wherever it is stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import reduce
from operator import add, or_
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import issparse

from .arrays import Array, RowMap, check_overflow, ones, squared_norms
from .loops import is_bounded
from .weights import Discounts, Weights

if TYPE_CHECKING:
    from typing_extensions import TypeVarTuple, Unpack

    # The arrays with an entry for each row, which reach a function in their order.
    PerRow = TypeVarTuple("PerRow")

Result = TypeVar("Result")
# Told of each step of a long job; returns whether to stop early.
Report = Callable[[str], bool]

# Squares of larger values, summed over a long stream, would overflow.
LARGEST = 1e140
# A block of 1 MB stays in the cache, but a product needs rows to run at full speed.
_BLOCK_ENTRIES = 2**17
_LEAST_BLOCK_ROWS = 256
# However wide the rows are, a block stays within 32 MB, down to this many rows.
_MOST_BLOCK_ENTRIES = 2**22
_FEWEST_BLOCK_ROWS = 16
_FLOAT64 = np.dtype(np.float64)
_QUIET_BIT = np.uint64(2**51)


class Reading(NamedTuple):
    """How blocks are read: whether ``gaps`` pass, and what an error says.

    ``single`` marks the columns that came as float32, whose rounding is no variance.
    """

    gaps: bool = False
    remedy: str = ""
    names: Array | None = None
    single: Array | bool = False


STRICT = Reading()
WITH_GAPS = Reading(gaps=True)


def dense(block: Any) -> Array:
    """Return a block as the compiled loops need it, with NaN in its masked cells."""
    if type(block) is not np.ndarray:
        if issparse(block):
            block = block.toarray()
        elif np.ma.isMaskedArray(block):
            block = np.ma.filled(block.astype(np.float64), np.nan)
    if getattr(block, "dtype", None) is _FLOAT64:
        block = np.ascontiguousarray(block)
    else:
        # Widening a signalling NaN counts as an invalid operation.
        with np.errstate(invalid="ignore"):
            block = np.ascontiguousarray(block, np.float64)
    return block if block.flags.aligned else block.copy()


def _quiet(block: Array) -> Array:
    """Replace signalling NaNs, such as R's NA, on which all arithmetic would warn."""
    gaps = np.isnan(block)
    signalling = ~block[gaps].view(np.uint64) & _QUIET_BIT
    return np.where(gaps, np.nan, block) if signalling.any() else block


def has_gaps(block: Array) -> bool:
    """Tell whether a checked block holds NaN."""
    return not is_bounded(block, np.inf)


def check_row_sizes(block: Array, weights: Array) -> None:
    """Raise now for rows that wait, and would overflow when they are summed later."""
    numbers = np.nan_to_num(block) if has_gaps(block) else block
    with np.errstate(over="ignore"):
        check_overflow(float(weights @ squared_norms(numbers)))


def useful_rows(
    block: Array, weights: Weights, discounts: Discounts
) -> tuple[Array, Weights, Discounts]:
    """Leave out the rows that have no value, or that count nothing."""
    useful = ~np.isnan(block).all(axis=1) & (weights * discounts > 0)
    return block[useful], weights[useful], discounts[useful]


def checked_block(block: Any, first_row: int = 0, reading: Reading = STRICT) -> Array:
    """Convert a block to dense float64, and raise on a value that is not usable."""
    block = dense(block)
    if is_bounded(block, LARGEST):
        return block
    block = _quiet(block)
    invalid = np.abs(block) > LARGEST if reading.gaps else ~(np.abs(block) <= LARGEST)
    if not invalid.any():
        return block
    row, column = np.argwhere(invalid)[0]
    value = block[row, column]
    remedy = ""
    if np.isnan(value):
        cause = "NaN"
        remedy = reading.remedy
    elif np.isinf(value):
        cause = "infinity"
    else:
        cause = f"a value too large to square and sum ({value:g})"
    name = "" if reading.names is None else f" ({reading.names[column]!r})"
    raise ValueError(
        f"Input X contains {cause} at row {first_row + row}, column {column}{name}"
        f", counting from 0. {remedy}".strip()
    )


def block_length(width: int) -> int:
    """Choose a number of rows that fits the cache, yet keeps matrix products busy."""
    length = max(_BLOCK_ENTRIES // width, _LEAST_BLOCK_ROWS)
    return max(min(length, _MOST_BLOCK_ENTRIES // width), _FEWEST_BLOCK_ROWS)


class Rows(ABC):
    """Rows that algorithms visit in passes.

    A pass calls ``function(block, *pieces)`` on each dense float64 block, where the
    pieces are the matching slices of arrays that have one entry per row. ``width``
    is the number of columns that the function works with, if not the table's.
    """

    shape: tuple[int, int]
    n_columns: int
    dtype: Any
    reading = STRICT

    def collect(
        self,
        function: Callable[[Array, Unpack[PerRow]], Array],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""
        parts = self.reduce(
            lambda *pieces: [function(*pieces)], add, *per_row, width=width
        )
        return np.concatenate(parts)

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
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

    def watched(self, report: Callable[[str], Any]) -> Rows:
        """Return the same rows, reporting the progress of each pass where possible."""
        return self

    def check(self) -> None:
        """Make a whole pass, which names a bad value by its place in the table."""
        self.reduce(len, max)

    def whole(self) -> Array:
        """Return all rows as one dense array, which may be the user's own."""
        return self.collect(np.asarray)

    def stored(self) -> Any:
        """Return the table as it lies here, unchecked, or None."""
        return None

    @property
    def is_sparse(self) -> bool:
        """Whether the table is stored as a sparse matrix."""
        return issparse(self.stored())

    def has_gaps(self) -> bool:
        """Tell whether a cell is missing; where gaps pass, this takes a pass."""
        return self.reading.gaps and self.reduce(has_gaps, or_)

    def repeatably(self, job: Callable[[Rows], Result]) -> Result:
        """Run a job of several passes, on rows that keep their order between them."""
        return job(self)

    def together(self, job: Callable[..., Result], *columns: Any) -> Result:
        """Run ``job(rows, *columns)``, with each label or weight beside its own row.

        This is the one way in which anything that belongs to a row travels with it.
        The job may be run again from its start.
        """
        return job(self, *columns)

    def in_order(self) -> Rows:
        """Return rows whose passes run here, one block after another."""
        return self

    def fold(
        self,
        step: Callable[[Result, Array, Array], Result],
        state: Result,
        weights: Weights | None,
    ) -> Result:
        """Pass a state through ``step(state, block, weights)``, block after block."""

        def visit(block: Array, block_weights: Array) -> None:
            nonlocal state
            state = step(state, block, block_weights)

        weights = ones(self.shape[0]) if weights is None else weights
        self.in_order().reduce(visit, lambda first, second: None, weights)
        return state

    def output(self, function: RowMap, width: int = 0) -> Any:
        """Compute a result for the user: float32 for float32 rows, lazy if they are."""
        if self.dtype.char != "f":
            return self.collect(function, width=width)
        return self.collect(
            lambda block: function(block).astype(np.float32), width=width
        )


class LocalRows(Rows):
    """A CSR matrix or anything that slices like an array, converted in blocks.

    Parameters
    ----------
    table : ndarray or sparse matrix
        The rows.
    reading : Reading, default=STRICT
        How the blocks are checked.
    mapper : callable, default=map
        Applies a function to each item of an iterable, keeping the order.
    first_row : int, default=0
        The number of the first row, for error messages.
    """

    is_checked = False

    def __init__(
        self,
        table: Any,
        reading: Reading = STRICT,
        mapper: Callable[..., Iterable[Any]] = map,
        first_row: int = 0,
    ) -> None:
        self.table = table
        self.reading = reading
        self.mapper = mapper
        self.shape = table.shape
        self.dtype = table.dtype
        self.first_row = first_row
        self.n_columns = self.shape[1]

    def repeatably(self, job: Callable[[Rows], Result]) -> Result:
        """Run a job of several passes, and check a large table in memory only once."""
        table = self.table
        if type(table) is not np.ndarray or table.size < _MOST_BLOCK_ENTRIES:
            return job(self)
        rows = copy(self)
        ready = table.dtype == np.float64 and table.flags.c_contiguous
        rows.is_checked = ready and table.flags.aligned and is_bounded(table, LARGEST)
        return job(rows)

    def stored(self) -> Any:
        """Return the table as it lies here, unchecked."""
        return self.table

    def whole(self) -> Array:
        """Return all rows as one dense array, which may be the user's own."""
        return checked_block(self.table, self.first_row, self.reading)

    @property
    def n_blocks(self) -> int:
        """The number of reports that a watched pass makes."""
        return -(-self.shape[0] // block_length(self.shape[1]))

    def watched(self, report: Callable[[str], Any]) -> LocalRows:
        """Return the same rows, reporting the progress of each reduction."""

        def mapper(function: Callable[[int], Any], starts: range) -> Iterator[Any]:
            for number, result in enumerate(self.mapper(function, starts), 1):
                report(f"block {number} of {len(starts)}")
                yield result

        return LocalRows(self.table, self.reading, mapper, self.first_row)

    def results(
        self, function: Callable[..., Result], *per_row: Any, width: int = 0
    ) -> Iterator[Result]:
        """Yield the result for each block in turn."""
        length = block_length(max(width, self.shape[1]))

        def visit(start: int) -> Result:
            span = slice(start, start + length)
            block = self.table[span]
            if not self.is_checked:
                block = checked_block(block, self.first_row + start, self.reading)
            return function(block, *(values[span] for values in per_row))

        return iter(self.mapper(visit, range(0, self.shape[0], length)))

    def collect(
        self,
        function: Callable[[Array, Unpack[PerRow]], Array],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""
        if self.shape[0] <= _FEWEST_BLOCK_ROWS:
            return function(
                checked_block(self.table, self.first_row, self.reading), *per_row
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
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""
        return reduce(combine, self.results(function, *per_row, width=width))

    def has_gaps(self) -> bool:
        """Tell whether a cell is missing; where gaps pass, read up to the first."""
        if self.reading.gaps and self.is_sparse:
            return bool(np.isnan(self.table.data).any())
        return self.reading.gaps and any(self.results(has_gaps))

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        return _quiet(dense(self.table[indices]))


class ConvertedRows(Rows):
    """Other rows, each block of which is passed through ``convert`` when it is read."""

    def __init__(self, source: Rows, convert: RowMap, n_columns: int = 0) -> None:
        self.source = source
        self.convert = convert
        self.n_columns = n_columns or source.n_columns
        self.shape = source.shape[0], self.n_columns
        self.dtype = np.dtype(np.float64)
        self.reading = Reading(source.reading.gaps)

    def reduce(
        self,
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Result:
        """Combine the results of a function, earlier rows on the left."""
        convert = self.convert

        def converted(block: Array, *pieces: Unpack[PerRow]) -> Result:
            return function(convert(block), *pieces)

        return self.source.reduce(converted, combine, *per_row, width=width)

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        return self.convert(self.source.take(indices))

    def fold(
        self,
        step: Callable[[Result, Array, Array], Result],
        state: Result,
        weights: Weights | None,
    ) -> Result:
        """Leave the order to the source, whose ``reduce`` may run in parallel."""
        return self.source.fold(
            lambda state, block, own: step(state, self.convert(block), own),
            state,
            weights,
        )
