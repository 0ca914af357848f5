# cython: language_level=3, wraparound=False, cdivision=True, initializedcheck=False
"""Compiled passes over a block of rows. The arithmetic is in the headers."""

cdef extern from "vector.h" nogil:
    void add_outer(int, double, double, const double *, double *)

cdef extern from "blocks.h" nogil:
    bint all_within(Py_ssize_t, const double *, double)
    void decay_all(Py_ssize_t, double *)
    void centre_block(
        Py_ssize_t, Py_ssize_t, const double *, const double *, double *, double *)


def is_bounded(const double[:, ::1] rows, double limit):
    """Tell whether every entry is a number no larger in size than ``limit``."""
    return all_within(rows.shape[0] * rows.shape[1], &rows[0, 0], limit)


def add_square(double[:, ::1] matrix, const double[::1] vector):
    """Add the outer product of a vector with itself."""
    add_outer(vector.shape[0], 1, 1, &vector[0], &matrix[0, 0])


def exponentiate(double[:, ::1] exponents):
    """Replace each entry, clipped to [-200, 0], by its exponential."""
    if exponents.shape[0] and exponents.shape[1]:
        with nogil:
            decay_all(exponents.shape[0] * exponents.shape[1], &exponents[0, 0])


def centre(const double[:, ::1] rows, const double[::1] weights, double[::1] mean,
           double[:, ::1] deviations):
    """Write the weighted mean, and the deviations times the roots of the weights."""
    with nogil:
        centre_block(rows.shape[0], rows.shape[1], &rows[0, 0], &weights[0], &mean[0],
                     &deviations[0, 0])
