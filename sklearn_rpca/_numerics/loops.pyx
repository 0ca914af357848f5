# cython: language_level=3, wraparound=False, cdivision=True, initializedcheck=False
"""Compiled passes over a block of rows. The arithmetic is in the headers."""

from numpy import empty, zeros

from cpython.buffer cimport (PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release,
                             PyObject_GetBuffer)
from libc.stdlib cimport free, malloc

from sklearn_rpca._numerics.buffers cimport holds_doubles, readable, require, writable


cdef extern from "vector.h" nogil:
    void add_outer(int, double, double, const double *, double *)

cdef extern from "blocks.h" nogil:
    bint all_within(Py_ssize_t, const double *, double)
    void decay_all(Py_ssize_t, double *)
    void mean_of_block(Py_ssize_t, Py_ssize_t, const double *, double *)
    void narrow_products(Py_ssize_t, int, const double *, const double *, double *, double *)
    void add_three(Py_ssize_t, const double *, double, const double *, double,
                   const double *, double *)
    void centre_block(
        Py_ssize_t, Py_ssize_t, const double *, const double *, double *, double *)

cdef extern from "gaps.h" nogil:
    void expect_rows(Py_ssize_t, int, double *, const double *, const double *, double *,
                     double *, int *)
    const int LANES
    void solve_beside_identity(Py_ssize_t, int, double *, double *, double *)


def is_bounded(rows, double limit):
    """Tell whether every entry is a number no larger in size than ``limit``."""
    cdef Py_buffer view
    PyObject_GetBuffer(rows, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    try:
        require(holds_doubles(view.format))
        return all_within(view.len // 8, <const double *> view.buf, limit)
    finally:
        PyBuffer_Release(&view)


def add_square(matrix, vector, double gain=1):
    """Add the outer product of a vector with itself, times a gain."""
    cdef Py_ssize_t size = len(vector)
    require(size > 0 and matrix.shape == (size, size))
    add_outer(size, 1, gain, readable(vector, size), writable(matrix, size * size))


def merge_products(rows, products, earlier, double weight, shift,
                   double most_cancelled, double largest):
    """Turn the rows' products into their scatter together with ``earlier`` rows.

    ``shift`` goes from the earlier mean to the rows' origin, and afterwards to their
    mean. Returns False, and changes nothing, if a sum of squares would cancel too far
    or is not within ``largest``.
    """
    cdef Py_ssize_t i, count = len(rows), size = len(shift)
    require(count > 0 and size > 0 and rows.shape == (count, size))
    require(products.shape == earlier.shape == (size, size))
    offsets = empty(size)
    cdef const double *block = readable(rows, count * size)
    cdef const double *before = readable(earlier, size * size)
    cdef double *matrix = writable(products, size * size)
    cdef double *way = writable(shift, size)
    cdef double *offset = writable(offsets, size)
    cdef double square
    with nogil:
        mean_of_block(count, size, block, offset)
    for i in range(size):
        square = matrix[i * size + i]
        if not (square <= most_cancelled * (square - count * offset[i] * offset[i])
                and square <= largest and before[i * size + i] <= largest):
            return False
    for i in range(size):
        way[i] += offset[i]
    with nogil:
        add_three(size, before, -count, offset, weight / (weight + count) * count, way,
                  matrix)
    return True


def merge_narrow(rows, earlier, double weight, mean, double most_cancelled, double largest):
    """Return the mean and scatter of rows of up to 16 columns with ``earlier`` ones.

    Returns None if a sum of squares would cancel too far or is not within ``largest``.
    """
    cdef Py_ssize_t i, count = len(rows), size = len(mean)
    require(count > 0 and 0 < size <= 16 and rows.shape == (count, size))
    require(earlier.shape == (size, size))
    result = empty(size), empty((size, size))
    cdef const double *block = readable(rows, count * size)
    cdef const double *origin = readable(mean, size)
    cdef const double *before = readable(earlier, size * size)
    cdef double *shift = writable(result[0], size)
    cdef double *matrix = writable(result[1], size * size)
    cdef double square, old, total = weight + count
    with nogil:
        narrow_products(count, size, block, origin, shift, matrix)
    for i in range(size):
        square, old = matrix[i * size + i], before[i * size + i]
        if not (square <= most_cancelled * (old + square - shift[i] * shift[i] / total)
                and square <= largest and old <= largest
                and origin[i] * origin[i] <= largest):
            return None
    add_three(size, before, -1 / total, shift, 0, shift, matrix)
    for i in range(size):
        shift[i] = origin[i] + shift[i] / total
    return result


def exponentiate(exponents):
    """Replace each entry, clipped to [-200, 0], by its exponential."""
    cdef Py_ssize_t count = exponents.size
    cdef double *values
    if count:
        values = writable(exponents, count)
        with nogil:
            decay_all(count, values)


def centre(rows, weights, mean, deviations):
    """Write the weighted mean, and the deviations times the roots of the weights."""
    cdef Py_ssize_t count = len(weights), size = len(mean)
    require(count > 0 and size > 0 and rows.shape == deviations.shape == (count, size))
    cdef const double *block = readable(rows, count * size)
    cdef const double *masses = readable(weights, count)
    cdef double *middle = writable(mean, size)
    cdef double *result = writable(deviations, count * size)
    with nogil:
        centre_block(count, size, block, masses, middle, result)


def expect(rows, weights, precision):
    """Fill the gaps of centred rows in place; return their summed covariance."""
    cdef Py_ssize_t count = len(weights), size = len(precision)
    # The limit keeps the square of the size within an int.
    require(0 < size < 2**15 and precision.shape == (size, size))
    require(rows.shape == (count, size))
    result = zeros((size, size))
    if not count:
        return result
    cdef double *block = writable(rows, count * size)
    cdef const double *masses = readable(weights, count)
    cdef const double *inverse = readable(precision, size * size)
    cdef double *extra = writable(result, size * size)
    cdef Py_ssize_t n_numbers = size * (size + 1)
    cdef double *work = <double *> malloc(n_numbers * sizeof(double) + size * sizeof(int))
    if work == NULL:
        raise MemoryError()
    with nogil:
        expect_rows(count, size, block, masses, inverse, extra, work,
                    <int *> (work + n_numbers))
    free(work)
    return result


def solve_with_prior(matrices, vectors):
    """Add the identity to packed symmetric matrices, and invert each in place.

    Each row of ``vectors`` is multiplied by its inverse, in place too.
    """
    cdef Py_ssize_t count = len(vectors), size = vectors.shape[1]
    require(size < 2**15 and matrices.shape == (count, size * (size + 1) // 2))
    if not count * size:
        return
    work = empty(LANES * size * (size + 5) // 2)
    cdef double *stack = writable(matrices, matrices.size)
    cdef double *rows = writable(vectors, count * size)
    cdef double *space = writable(work, work.size)
    with nogil:
        solve_beside_identity(count, size, stack, rows, space)


def interpolate(rows, knots, values):
    """Apply ``numpy.interp`` to each column, with its row of ``knots`` and ``values``.

    The search takes no branch, so on unsorted rows it is several times faster.
    """
    cdef Py_ssize_t count = len(rows), size = len(knots), n_knots = knots.shape[1]
    require(n_knots > 1 and rows.shape == (count, size) and values.shape == knots.shape)
    result = empty((count, size))
    if not count * size:
        return result
    cdef const double *block = readable(rows, count * size)
    cdef const double *places = readable(knots, size * n_knots)
    cdef const double *heights = readable(values, size * n_knots)
    cdef double *found = writable(result, count * size)
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(count):
            for column in range(size):
                found[row * size + column] = between_knots(
                    block[row * size + column], n_knots,
                    places + column * n_knots, heights + column * n_knots)
    return result


cdef inline double between_knots(double x, Py_ssize_t count, const double *knots,
                                 const double *values) noexcept nogil:
    cdef Py_ssize_t half, at = 0, left = count - 1
    if x < knots[0]:
        return values[0]
    if x >= knots[left]:
        return values[left]
    while left > 1:
        half = left >> 1
        at += half * (knots[at + half] <= x)
        left -= half
    cdef double share = (x - knots[at]) / (knots[at + 1] - knots[at])
    return values[at] + share * (values[at + 1] - values[at])
