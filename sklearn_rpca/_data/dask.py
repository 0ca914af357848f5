"""Rows held in a Dask collection. Imported only when one is passed in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask.array
import numpy as np

from .._numerics.arrays import Array
from .._numerics.draws import row_keys
from .._numerics.rows import LocalRows, Reading, Result, Rows, dense
from .._numerics.weights import Weights
from .weights import RowsMoved

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._numerics.rows import PerRow

# Results are joined this many at a time, so that no task holds many.
_FAN_IN = 8


def _in_first_order(block: Any, keys: Array) -> Array:
    """Put a block's rows back in the order of ``keys``."""
    block = dense(block)
    present = row_keys(block)
    if np.array_equal(present, keys):
        return block
    ours, theirs = np.argsort(present, kind="stable"), np.argsort(keys, kind="stable")
    if not np.array_equal(present[ours], keys[theirs]):
        raise RowsMoved("The rows of X changed between two passes: call persist first.")
    return block[ours[np.argsort(theirs)]]


def _visit(
    work: Callable[..., Any],
    reading: Reading,
    first_row: int,
    block: Any,
    *pieces: Array,
) -> Any:
    return work(LocalRows(block, reading, first_row=first_row), *pieces)


def _opaque(value: Any) -> Any:
    """Put a value in the graph once, without Dask searching or hashing it."""
    return dask.delayed(value, name=f"value-{uuid4().hex}", traverse=False)


def _frame_values(frame: Any) -> Array:
    return frame.astype(
        {name: float for name in frame.columns[frame.dtypes != "float32"]}
    ).to_numpy()


def _some(lengths: list[int]) -> list[int]:
    if not sum(lengths):
        raise ValueError("X has no rows; at least one is required.")
    return lengths


def stand_in(collection: Any) -> Any:
    """Return a small local table with the same columns."""
    if hasattr(collection, "columns"):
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

    def __init__(self, collection: Any, reading: Reading) -> None:
        if hasattr(collection, "columns"):
            collection = collection.map_partitions(_frame_values)
        self.array, self.reading = collection.rechunk({1: -1}), reading
        self.pinned: list[Any] = []
        self.n_columns, self.dtype = int(self.array.shape[1]), self.array.dtype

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

    def _tasks(self, work: Callable[..., Any], per_row: tuple[Any, ...]) -> list[Any]:
        shared = _opaque(partial(_visit, work, self.reading))
        return [
            shared(span.start, block, *(values[span] for values in per_row))
            for block, span in self._blocks()
        ]

    def collect(
        self, function: Callable[..., Array], *per_row: Array, width: int = 0
    ) -> Array:
        """Stack the results of a function that returns one entry per row."""
        tasks = self._tasks(
            lambda rows, *pieces: rows.collect(function, *pieces, width=width), per_row
        )
        return np.concatenate(dask.compute(*tasks))

    def reduce(
        self,
        function: Callable[[Array, Unpack[PerRow]], Result],
        combine: Callable[[Result, Result], Result],
        *per_row: Unpack[PerRow],
        width: int = 0,
    ) -> Result:
        """Combine the results of a function in a tree, earlier rows on the left."""
        tasks = self._tasks(
            lambda rows, *pieces: rows.reduce(function, combine, *pieces, width=width),
            per_row,
        )
        join = dask.delayed(partial(reduce, combine))
        while len(tasks) > 1:
            tasks = [
                join(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)
            ]
        return tasks[0].compute()

    def take(self, indices: Array) -> Array:
        """Fetch a few rows, given by rising indices."""
        fetch, tasks = _opaque(partial(_visit, LocalRows.take, self.reading, 0)), []
        for block, span in self._blocks():
            inside = indices[(indices >= span.start) & (indices < span.stop)]
            if len(inside):
                tasks.append(fetch(block, inside - span.start))
        return np.concatenate(dask.compute(*tasks))

    def repeatably(self, job: Callable[[Rows], Result]) -> Result:
        """Run a job of several passes, on rows that keep their order between them.

        A shuffle or merge orders each block anew on every pass, so rows are known by
        their contents. If they change blocks too, the collection is computed and held.
        """
        blocks, pinned = self.array.to_delayed().ravel(), copy(self)
        keys = dask.compute(
            *map(dask.delayed(lambda block: row_keys(dense(block))), blocks)
        )
        restore = dask.delayed(_in_first_order)
        pinned.pinned = [
            restore(block, _opaque(own)) for block, own in zip(blocks, keys)
        ]
        pinned._lengths = _some([len(own) for own in keys])
        try:
            return job(pinned)
        except RowsMoved:
            return job(DaskRows(self.array.persist(), self.reading))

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

    def output(self, function: Callable[[Array], Array], width: int = 0) -> Any:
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


def _beside(block: Any, weights: Any) -> Array:
    values = _frame_values(block) if hasattr(block, "columns") else block
    if hasattr(weights, "to_numpy"):
        weights = weights.to_numpy(float, na_value=np.nan)
    return np.column_stack([dense(values), dense(weights)])


def _joined(X: Any, weights: Any) -> Any:
    """Return one array with the weights as its last column, if their blocks match."""
    if hasattr(X, "columns") and hasattr(weights, "map_partitions"):
        if X.npartitions != weights.npartitions or weights.ndim != 1:
            return None
        meta = np.empty((0, len(X.columns) + 1))
        return X.map_partitions(_beside, weights, meta=meta, align_dataframes=False)
    if not all(isinstance(part, dask.array.Array) for part in (X, weights)):
        return None
    if weights.ndim != 1 or not np.array_equal(X.chunks[0], weights.chunks[0], True):
        return None
    return dask.array.blockwise(
        _beside,
        "ij",
        X.rechunk({1: -1}),
        "ij",
        weights,
        "i",
        adjust_chunks={"j": X.shape[1] + 1},
        align_arrays=False,
        meta=np.empty((0, 0)),
    )


def _keys_and_weights(block: Array) -> tuple[Array, Array]:
    return row_keys(dense(block[:, :-1])), block[:, -1].copy()


def with_own_weights(rows: Rows, X: Any, weights: Any, hold: bool) -> tuple[Rows, Any]:
    """Return rows that keep the order in which their lazy weights were computed.

    A merge or a shuffle orders its rows anew in each computation. So the weights travel
    with their rows once, and later passes know the rows by their contents. With
    ``hold``, both are computed and held, for rows that change blocks too.
    """
    if (joined := _joined(X, weights)) is None:
        return rows, weights
    blocks = (joined.persist() if hold else joined).to_delayed().ravel()
    found = dask.compute(*map(dask.delayed(_keys_and_weights), blocks))
    _some([len(keys) for keys, _ in found])
    restore = dask.delayed(lambda block, keys: _in_first_order(block[:, :-1], keys))
    parts = [
        dask.array.from_delayed(
            restore(block, _opaque(keys)), (len(keys), rows.n_columns), float
        )
        for block, (keys, _) in zip(blocks, found)
    ]
    pinned = DaskRows(dask.array.concatenate(parts), rows.reading)
    return pinned, np.concatenate([own for _, own in found])
