# cython: language_level=3, wraparound=False, cdivision=True, initializedcheck=False
"""Compiled passes over a block of rows. The arithmetic is in the headers."""

import numpy as np

from cpython.buffer cimport (PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release,
                             PyObject_GetBuffer)
from libc.string cimport strcmp


cdef extern from "vector.h" nogil:
    void add_outer(int, double, double, const double *, double *)

cdef extern from "blocks.h" nogil:
    bint all_within(Py_ssize_t, const double *, double)
    void decay_all(Py_ssize_t, double *)
    void mean_of_block(Py_ssize_t, Py_ssize_t, const double *, double *)
    void add_three(Py_ssize_t, const double *, double, const double *, double,
                   const double *, double *)
    void centre_block(
        Py_ssize_t, Py_ssize_t, const double *, const double *, double *, double *)

cdef extern from "gaps.h" nogil:
    void expect_rows(Py_ssize_t, int, double *, const double *, const double *, double *,
                     double *, int *)


cdef require(bint shapes_agree):
    # Bounds are not checked below, so a caller's mistake must stop here.
    if not shapes_agree:
        raise ValueError("The shapes of the arrays do not agree.")


def is_bounded(rows, double limit):
    """Tell whether every entry is a number no larger in size than ``limit``."""
    # Every call of every method comes here, so a typed memoryview would be too slow.
    cdef Py_buffer view
    PyObject_GetBuffer(rows, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    try:
        require(strcmp(view.format, "d") == 0)
        return all_within(view.len // 8, <const double *> view.buf, limit)
    finally:
        PyBuffer_Release(&view)


def add_square(double[:, ::1] matrix, const double[::1] vector):
    """Add the outer product of a vector with itself."""
    require(matrix.shape[0] == matrix.shape[1] == vector.shape[0] > 0)
    add_outer(vector.shape[0], 1, 1, &vector[0], &matrix[0, 0])


def merge_products(const double[:, ::1] rows, double[:, ::1] products,
                   const double[:, ::1] earlier, double weight, double[::1] shift,
                   double most_cancelled, double largest):
    """Turn the rows' products into their scatter together with ``earlier`` rows.

    ``shift`` goes from the earlier mean to the rows' origin, and afterwards to their
    mean. Returns False, and changes nothing, if a sum of squares would cancel too far
    or is not within ``largest``.
    """
    cdef Py_ssize_t i, count = rows.shape[0], size = rows.shape[1]
    require(count > 0 and size == shift.shape[0] > 0)
    require(size == products.shape[0] == products.shape[1])
    require(size == earlier.shape[0] == earlier.shape[1])
    cdef double[::1] offset = np.empty(size)
    cdef double square
    with nogil:
        mean_of_block(count, size, &rows[0, 0], &offset[0])
    for i in range(size):
        square = products[i, i]
        if not (square <= most_cancelled * (square - count * offset[i] * offset[i])
                and square <= largest and earlier[i, i] <= largest):
            return False
    for i in range(size):
        shift[i] += offset[i]
    with nogil:
        add_three(size, &earlier[0, 0], -count, &offset[0],
                  weight / (weight + count) * count, &shift[0], &products[0, 0])
    return True


def exponentiate(double[:, ::1] exponents):
    """Replace each entry, clipped to [-200, 0], by its exponential."""
    if exponents.shape[0] and exponents.shape[1]:
        with nogil:
            decay_all(exponents.shape[0] * exponents.shape[1], &exponents[0, 0])


def centre(const double[:, ::1] rows, const double[::1] weights, double[::1] mean,
           double[:, ::1] deviations):
    """Write the weighted mean, and the deviations times the roots of the weights."""
    require(rows.shape[0] == weights.shape[0] == deviations.shape[0] > 0)
    require(rows.shape[1] == mean.shape[0] == deviations.shape[1] > 0)
    with nogil:
        centre_block(rows.shape[0], rows.shape[1], &rows[0, 0], &weights[0], &mean[0],
                     &deviations[0, 0])


def expect(double[:, ::1] rows, const double[::1] weights, const double[:, ::1] precision):
    """Fill the gaps of centred rows in place; return their summed covariance."""
    cdef int size = rows.shape[1]
    require(rows.shape[0] == weights.shape[0])
    # The limit keeps the square of the size within an int.
    require(0 < rows.shape[1] == precision.shape[0] == precision.shape[1] < 2**15)
    result = np.zeros((size, size))
    cdef double[:, ::1] extra = result
    cdef double[::1] work = np.empty(size * (size + 1))
    cdef int[::1] places = np.empty(size, np.intc)
    if rows.shape[0]:
        with nogil:
            expect_rows(rows.shape[0], size, &rows[0, 0], &weights[0], &precision[0, 0],
                        &extra[0, 0], &work[0], &places[0])
    return result
