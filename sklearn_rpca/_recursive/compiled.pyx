# cython: language_level=3, wraparound=False, cdivision=True, initializedcheck=False
"""The row loop of RPCA and MRPCA. The arithmetic is in the headers."""

from numpy import empty

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport fmax, fmin, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dsyevd

from sklearn_rpca._numerics.buffers cimport readable, require, writable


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
    count = deflate(size, state.fresh_values, state.scores, state.basis, state.indices)
    for i in range(count):
        state.poles[i] = state.fresh_values[state.indices[i]]
        state.deviation[i] = state.scores[state.indices[i]]
    if count and not solve_secular(count, state.poles, state.deviation, state.mixing,
                                   state.work):
        return False
    # The indices rise by eigenvalue, and the results fall.
    cdef int *last = state.indices + count - 1
    for i in range(count):
        state.fresh_values[last[-i]] = state.poles[i]
    if count == size:
        multiply(size, size, state.mixing, state.basis, state.fresh)
    else:
        memcpy(state.fresh, state.basis, size * row_bytes)
        for i in range(count):
            memcpy(state.packed + i * size, state.basis + last[-i] * size, row_bytes)
        if count:
            multiply(count, size, state.mixing, state.packed, state.product)
        for i in range(count):
            memcpy(state.fresh + last[-i] * size, state.product + i * size, row_bytes)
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
    """Update the eigenpairs for one row, by the cheapest step that stays within tol.

    The first-order step is RPCA (Erdogmus et al. 2004). With the Rayleigh quotients it
    is MRPCA (Kim, Kim and Kim 2011, table 2.1). A negative tol takes it as printed.
    """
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


def score_rows(block, centre, axes, Py_ssize_t count):
    """Return the scores of a few rows on the first ``count`` axes."""
    cdef Py_ssize_t row, axis, i, n_rows = len(block), size = len(centre)
    cdef const double *rows = readable(block, n_rows * size)
    cdef const double *mean = readable(centre, size)
    cdef const double *basis = readable(axes, count * size)
    cdef double total
    result = empty((n_rows, count))
    cdef double *scores = writable(result, n_rows * count)
    for row in range(n_rows):
        for axis in range(count):
            total = 0
            for i in range(size):
                total += (rows[row * size + i] - mean[i]) * basis[axis * size + i]
            scores[row * count + axis] = total
    return result


def advance(block, block_weights, centre, scatter, basis, eigenvalues, double weight,
            double correction, double drift, double decay, double tol, bint center,
            bint modified, bint whiten, results):
    """Learn rows one by one, in place, and write the scores each had beforehand.

    Returns the number of rows taken, whether the basis is stale (LAPACK failed on the
    last of them), the new weight, correction and drift, and the three step counts.
    """
    # The limit keeps LAPACK's workspace within an int.
    require(0 < len(centre) < 2**14)
    cdef int i, size = len(centre)
    cdef Py_ssize_t row = 0, n_rows = len(block), square = <Py_ssize_t> size * size
    cdef Py_ssize_t n_scores = 0 if results is None else results.shape[1]
    cdef Py_ssize_t n_numbers = 4 * square + 13 * size + 1
    cdef double own, before, share, gain, divisor
    cdef bint weighted = block_weights is not None, stale = False
    # About a hundredth of a second's work lies between two looks for Ctrl-C.
    cdef Py_ssize_t between = 1 + 2**27 // (square * size + 2**12), until = between
    require(n_scores <= size)
    cdef const double *rows = readable(block, n_rows * size)
    cdef const double *weights = readable(block_weights, n_rows) if weighted else NULL
    cdef double *mean = writable(centre, size)
    cdef double *values = writable(eigenvalues, size)
    cdef double *scores = NULL
    if n_scores:
        scores = writable(results, n_rows * n_scores)
    cdef Recursion state
    state.scatter = writable(scatter, square)
    state.basis, state.values = writable(basis, square), values
    cdef double *memory = <double *> malloc(
        n_numbers * sizeof(double) + (5 * size + 3) * sizeof(int))
    if memory == NULL:
        raise MemoryError()
    state.size, state.drift = size, drift
    state.perturbations = state.rank_one_steps = state.decompositions = 0
    state.deviation, state.scores = memory, memory + size
    state.fresh_values, state.poles = memory + 2 * size, memory + 3 * size
    state.work, state.fresh = memory + 4 * size, memory + 7 * size
    state.mixing = state.fresh + square
    state.packed, state.product = state.mixing + square, state.mixing + 2 * square
    state.indices = <int *> (memory + n_numbers)

    try:
        with nogil:
            while row < n_rows and not stale:
                for i in range(size):
                    state.deviation[i] = rows[i] - mean[i]
                project(size, state.basis, state.deviation, state.scores)
                if n_scores:
                    divisor = weight - correction if center else weight
                    for i in range(n_scores):
                        if weight == 0:
                            scores[i] = 0
                        elif not whiten:
                            scores[i] = state.scores[i]
                        elif values[i] > size * DBL_EPSILON * values[0] and divisor > 0:
                            scores[i] = state.scores[i] * sqrt(divisor / values[i])
                        else:
                            scores[i] = 0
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
                            else rows[i]
                add_outer(size, decay, gain, state.deviation, state.scatter)
                share = sqrt(gain)
                for i in range(size):
                    values[i] *= decay
                    state.scores[i] *= share
                if gain > 0:
                    stale = not step(&state, tol, modified)
                row, rows, until = row + 1, rows + size, until - 1
                if n_scores:
                    scores += n_scores
                if not until:
                    until = between
                    with gil:
                        PyErr_CheckSignals()
    finally:
        free(memory)
    return (row, stale, weight, correction, state.drift, state.perturbations,
            state.rank_one_steps, state.decompositions)
