# cython: language_level=3, wraparound=False, cdivision=True, initializedcheck=False
"""The row loop of RPCA and MRPCA. The arithmetic is in the headers."""

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport fmax, fmin, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dsyevd


cdef extern from "vector.h" nogil:
    double dot(Py_ssize_t, const double *, const double *)
    void add_outer(int, double, double, const double *, double *)

cdef extern from "secular.h" nogil:
    bint solve_secular(int, double *, const double *, double *, double *)

cdef extern from "steps.h" nogil:
    void project(int, const double *, const double *, double *)
    bint neighbours_mix(int, const double *, const double *, double)
    double perturb(int, const double *, const double *, double *, double *, double *)
    int deflate(int, double *, double *, double *, int *)
    void rayleigh(int, const double *, const double *, double *)
    void settle(int, const double *, const double *, double *, double *, int *)


cdef struct Recursion:
    int size
    double drift
    Py_ssize_t perturbations, rank_one_steps, decompositions
    double *scatter
    double *basis
    double *values
    # Scratch space: vectors, then matrices, then indices.
    double *deviation
    double *scores
    double *fresh_values
    double *poles
    double *work
    double *fresh
    double *mixing
    double *packed
    double *product
    int *indices


cdef inline void multiply(int count, int size, double *left, double *right,
                          double *out) noexcept nogil:
    """Row-major (count x count) @ (count x size)."""
    cdef double one = 1, zero = 0
    dgemm("N", "N", &size, &count, &count, &one, right, &size, left, &count, &zero,
          out, &size)


cdef bint rank_one_step(Recursion *state) noexcept nogil:
    cdef int i, count, size = state.size
    cdef size_t row_bytes = size * sizeof(double)
    # Work at unit scale, so that squares of eigenvalues stay in range.
    cdef double scale = fmax(state.values[0], dot(size, state.scores, state.scores))
    if not scale > 1e-300:
        return False
    cdef double shrink = 1 / scale, root = sqrt(shrink)
    for i in range(size):
        state.fresh_values[i] = state.values[i] * shrink
        state.scores[i] *= root
    memcpy(state.fresh, state.basis, size * row_bytes)
    count = deflate(size, state.fresh_values, state.scores, state.fresh, state.indices)
    for i in range(count):
        state.poles[i] = state.fresh_values[state.indices[i]]
        state.deviation[i] = state.scores[state.indices[i]]
        memcpy(state.packed + i * size, state.fresh + state.indices[i] * size, row_bytes)
    if count:
        if not solve_secular(count, state.poles, state.deviation, state.mixing,
                             state.work):
            return False
        multiply(count, size, state.mixing, state.packed, state.product)
    for i in range(count):
        state.fresh_values[state.indices[i]] = state.poles[i]
        memcpy(state.fresh + state.indices[i] * size, state.product + i * size, row_bytes)
    for i in range(size):
        state.fresh_values[i] *= scale
    return True


cdef bint decompose(Recursion *state) noexcept nogil:
    cdef int info, size = state.size
    # The three matrices from `mixing` on, and their padding, are LAPACK's workspace.
    cdef int n_work = 3 * size * size + 6 * size + 1, n_indices = 5 * size + 3
    memcpy(state.fresh, state.scatter, size * size * sizeof(double))
    dsyevd("V", "L", &size, state.fresh, &size, state.fresh_values, state.mixing,
           &n_work, state.indices, &n_indices, &info)
    return info == 0


cdef bint step(Recursion *state, double tol, bint modified) noexcept nogil:
    """Take the cheapest step that keeps the promise; a negative tol makes none."""
    cdef int size = state.size
    cdef double error = 1
    if tol < 0 or not neighbours_mix(size, state.values, state.scores, tol / 8):
        error = perturb(size, state.values, state.scores, state.fresh_values,
                        state.mixing, state.work)
    cdef bint small = error < tol / 8
    if tol < 0 or (small and state.drift + error <= tol):
        multiply(size, size, state.mixing, state.basis, state.fresh)
        state.drift += error
        state.perturbations += 1
    elif not small and rank_one_step(state):
        state.rank_one_steps += 1
    elif decompose(state):
        state.drift = 0
        state.decompositions += 1
    else:
        return False
    # Without drift the eigenvalues already are the Rayleigh quotients.
    if modified and (state.drift > 0 or tol < 0):
        multiply(size, size, state.fresh, state.scatter, state.product)
        rayleigh(size, state.fresh, state.product, state.fresh_values)
    settle(size, state.fresh, state.fresh_values, state.basis, state.values,
           state.indices)
    return True


def advance(const double[:, ::1] rows, const double[::1] weights, double[::1] mean,
            double[:, ::1] scatter, double[:, ::1] basis, double[::1] values,
            double weight, double correction, double drift, double decay, double tol,
            bint center, bint modified, bint whiten, double[:, ::1] scores):
    """Learn rows one by one, in place, and write the scores each had beforehand.

    Returns the number of rows taken, whether the basis is stale (LAPACK failed on the
    last of them), the new weight, correction and drift, and the three step counts.
    """
    cdef int i, size = rows.shape[1]
    cdef Py_ssize_t row = 0, square = <Py_ssize_t> size * size
    cdef Py_ssize_t n_numbers = 4 * square + 13 * size + 1
    cdef double own, before, share, gain, divisor
    cdef bint weighted = weights is not None, stale = False
    # About a hundredth of a second's work lies between two looks for Ctrl-C.
    cdef Py_ssize_t between = 1 + 2**27 // (square * size + 2**12)
    # The limit keeps LAPACK's workspace within an int.
    if not (0 < rows.shape[1] == mean.shape[0] == values.shape[0] < 2**14
            and size == scatter.shape[0] == scatter.shape[1] >= scores.shape[1]
            and size == basis.shape[0] == basis.shape[1]
            and rows.shape[0] <= scores.shape[0]
            and (not weighted or rows.shape[0] <= weights.shape[0])):
        raise ValueError("The shapes of the arrays do not agree.")
    cdef Recursion state
    cdef double *memory = <double *> malloc(
        n_numbers * sizeof(double) + (5 * size + 3) * sizeof(int))
    if memory == NULL:
        raise MemoryError()
    state.size, state.drift = size, drift
    state.perturbations = state.rank_one_steps = state.decompositions = 0
    state.scatter, state.basis, state.values = &scatter[0, 0], &basis[0, 0], &values[0]
    state.deviation, state.scores = memory, memory + size
    state.fresh_values, state.poles = memory + 2 * size, memory + 3 * size
    state.work, state.fresh = memory + 4 * size, memory + 7 * size
    state.mixing = state.fresh + square
    state.packed, state.product = state.mixing + square, state.mixing + 2 * square
    state.indices = <int *> (memory + n_numbers)

    try:
        with nogil:
            while row < rows.shape[0] and not stale:
                for i in range(size):
                    state.deviation[i] = rows[row, i] - mean[i]
                project(size, state.basis, state.deviation, state.scores)
                if scores.shape[1]:
                    divisor = weight - correction if center else weight
                    for i in range(scores.shape[1]):
                        if weight == 0:
                            scores[row, i] = 0
                        elif not whiten:
                            scores[row, i] = state.scores[i]
                        elif values[i] > size * DBL_EPSILON * values[0] and divisor > 0:
                            scores[row, i] = state.scores[i] * sqrt(divisor / values[i])
                        else:
                            scores[row, i] = 0
                own = weights[row] if weighted else 1
                before = decay * weight
                weight = before + own
                correction *= decay
                if own > 0:
                    correction += own / weight * (fmin(own, 1) - correction)
                gain = own
                if center and own > 0:
                    share = own / weight
                    gain = before * share
                    for i in range(size):
                        mean[i] = mean[i] + share * state.deviation[i] if before > 0 \
                            else rows[row, i]
                add_outer(size, decay, gain, state.deviation, state.scatter)
                share = sqrt(gain)
                for i in range(size):
                    values[i] *= decay
                    state.scores[i] *= share
                if gain > 0:
                    stale = not step(&state, tol, modified)
                row += 1
                if row % between == 0:
                    with gil:
                        PyErr_CheckSignals()
    finally:
        free(memory)
    return (row, stale, weight, correction, state.drift, state.perturbations,
            state.rank_one_steps, state.decompositions)
