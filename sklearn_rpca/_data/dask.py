"""Rows held in a Dask collection. Imported only when one is passed in."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from copy import copy
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask.array
import numpy as np

from .._numerics.arrays import Array, RowMap
from .._numerics.rows import LocalRows, Result, Rows, dense
from .._numerics.weights import Weights
from .._statistics.sampling import row_keys
from .frames import is_lazy, type_has
from .tables import unwrapped

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._numerics.rows import PerRow

# Results are joined this many at a time, so that no task holds many.
_FAN_IN = 8


class _RowsMoved(RuntimeError):
    """A block holds other rows than it did in the first pass."""


def _in_first_order(block: Any, keys: Array) -> Array:
    """Put the rows of a bundle's table back in the order of ``keys``."""
    block = dense(block[0])
    present = row_keys(block)
    if np.array_equal(present, keys):
        return block
    ours = np.argsort(present, kind="stable")
    theirs = np.argsort(keys, kind="stable")
    if not np.array_equal(present[ours], keys[theirs]):
        raise _RowsMoved(
            "The rows of X changed between two passes: call persist first."
        )
    return block[ours[np.argsort(theirs)]]


def _opaque(value: Any) -> Any:
    """Put a value in the graph once, without Dask searching or hashing it."""
    return dask.delayed(value, name=f"value-{uuid4().hex}", traverse=False)


def _frame_values(frame: Any) -> Array:
    return frame.astype(
        {name: float for name in frame.columns[frame.dtypes != "float32"]}
    ).to_numpy()


def _bundle(table: Any, *columns: Any) -> tuple[Any, ...]:
    """Return a block's values, and its labels and weights, as arrays."""
    values = _frame_values(table) if type_has(table, "columns") else table
    return values, *map(np.asarray, columns)


def _keyed(bundle: tuple[Any, ...]) -> tuple[Array, ...]:
    return row_keys(dense(bundle[0])), *bundle[1:]


def _some(lengths: list[int]) -> list[int]:
    if not sum(lengths):
        raise ValueError("X has no rows; at least one is required.")
    return lengths


def stand_in(collection: Any) -> Any:
    """Return a small local table with the same columns."""
    if type_has(collection, "columns"):
        return collection._meta_nonempty
    if np.isnan(collection.shape[1:]).any():
        raise ValueError(
            "The number of columns of X is unknown: call compute_chunk_sizes."
        )
    return np.zeros((1, *collection.shape[1:]), collection.dtype)


class DaskRows(Rows):
    """Runs each pass on the workers. Only summaries and per-row numbers come back.

    Every task is a pure function of its block, so Dask can repeat those of a lost
    worker.
    """

    def __init__(self, collection: Any) -> None:
        self.collection = collection
        if type_has(collection, "columns"):
            collection = collection.map_partitions(_frame_values)
        self.array = collection.rechunk({1: -1})
        self.pinned: list[Any] = []
        self.n_columns = int(self.array.shape[1])
        self.dtype = self.array.dtype

    @cached_property
    def _lengths(self) -> list[int]:
        lengths = self.array.chunks[0]
        if np.isnan(lengths).any():
            lengths = self.array.copy().compute_chunk_sizes().chunks[0]
        return _some([int(length) for length in lengths])

    @cached_property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        """The numbers of rows and columns; unknown lengths cost one pass."""
        return sum(self._lengths), self.n_columns

    def _blocks(self) -> Iterator[tuple[Any, slice]]:
        start = 0
        blocks = self.pinned or self.array.to_delayed().ravel()
        for block, length in zip(blocks, self._lengths):
            if length:
                yield block, slice(start, start + length)
            start += length

    def reduce(
        self,
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Result:
        """Combine the results of a function in a tree, earlier rows on the left."""
        reading = self.reading

        def visit(first_row: int, block: Any, *pieces: Any) -> Result:
            rows = LocalRows(block, reading, first_row=first_row)
            return rows.reduce(function, combine, *pieces, width=width)

        shared = _opaque(visit)
        arrays: Any = per_row
        tasks = [
            shared(span.start, block, *(values[span] for values in arrays))
            for block, span in self._blocks()
        ]
        join = dask.delayed(partial(reduce, combine))
        while len(tasks) > 1:
            tasks = [
                join(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)
            ]
        return tasks[0].compute()

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        fetch = _opaque(lambda block, places: LocalRows(block).take(places))
        tasks = []
        for block, span in self._blocks():
            inside = indices[(indices >= span.start) & (indices < span.stop)]
            if len(inside):
                tasks.append(fetch(block, inside - span.start))
        return np.concatenate(dask.compute(*tasks))

    def _shares_blocks(self, column: Any) -> bool:
        """Tell whether a column is lazy, and cut into blocks as the table is."""
        is_array = isinstance(column, dask.array.Array)
        if not is_lazy(column) or is_array == type_has(self.collection, "columns"):
            return False
        if not is_array:
            return column.npartitions == self.collection.npartitions
        return np.array_equal(self.array.chunks[:1], column.chunks, True)

    def _bundled(self, columns: Collection[Any]) -> Any:
        """Join each block with its part of some columns, in a single computation."""
        if type_has(self.collection, "columns"):
            return self.collection.map_partitions(
                _bundle, *columns, meta=np.empty((0, 0)), align_dataframes=False
            )
        parts = [part for column in columns for part in (column, "i")]
        return dask.array.blockwise(
            _bundle,
            "ij",
            self.array,
            "ij",
            *parts,
            align_arrays=False,
            meta=np.empty((0, 0)),
        )

    def _with_fixed_order(
        self, job: Callable[..., Result], columns: list[Any]
    ) -> Result:
        """Run a job on rows that keep the order of their first computation.

        A shuffle or merge orders each block anew on every pass, so rows are known by
        their contents. If they change blocks too, the blocks are computed and held.
        """
        lazy = {at: one for at, one in enumerate(columns) if self._shares_blocks(one)}

        def attempt(joined: Any) -> Result:
            bundles = joined.to_delayed().ravel()
            keys, *values = zip(*dask.compute(*map(dask.delayed(_keyed), bundles)))
            rows = copy(self)
            rows._lengths = _some([len(own) for own in keys])
            rows.pinned = list(
                map(dask.delayed(_in_first_order), bundles, map(_opaque, keys))
            )
            for at, parts in zip(lazy, values):
                columns[at] = np.concatenate([part for part in parts if len(part)])
            return job(rows, *columns)

        joined = self._bundled(lazy.values())
        try:
            return attempt(joined)
        except _RowsMoved:
            return attempt(joined.persist())

    def repeatably(self, job: Callable[[Rows], Result]) -> Result:
        """Run a job of several passes, on rows that keep their order between them."""
        return job(self) if self.pinned else self._with_fixed_order(job, [])

    def together(self, job: Callable[..., Result], *columns: Any) -> Result:
        """Run ``job(rows, *columns)``, with lazy columns computed beside their rows."""
        if not any(map(is_lazy, columns)):
            return job(self, *columns)
        return self._with_fixed_order(job, list(map(unwrapped, columns)))

    def fold(
        self,
        step: Callable[[Result, Array, Array], Result],
        state: Result,
        weights: Weights | None,
    ) -> Result:
        """Fetch the blocks one after another, and pass a state through them here."""
        for block, span in self._blocks():
            rows = LocalRows(block.compute(), self.reading, first_row=span.start)
            state = rows.fold(step, state, None if weights is None else weights[span])
        return state

    def in_order(self) -> Rows:
        """Refuse: a row-by-row update cannot be spread over workers."""
        raise ValueError(
            "This method learns row by row, so it takes no Dask collection. Use fit, "
            "or pass the computed blocks one at a time."
        )

    def output(self, function: RowMap, width: int = 0) -> Any:
        """Return a lazy Dask array of the results."""
        reading = self.reading
        sample = LocalRows(np.zeros((1, self.n_columns), self.dtype)).output(function)

        def apply(block: Any) -> Array:
            if not block.shape[0]:
                return sample[:0]
            return LocalRows(block, reading).output(function, width)

        return dask.array.map_blocks(
            apply,
            self.array,
            chunks=(self.array.chunks[0], *((size,) for size in sample.shape[1:])),
            drop_axis=[1] if sample.ndim == 1 else [],
            new_axis=[2] if sample.ndim == 3 else None,
            meta=sample[:0],
            name=f"sklearn-rpca-{uuid4().hex}",
        )
