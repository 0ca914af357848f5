"""The memory of arrays, by the plain buffer interface.

A typed memoryview takes as long to set up as a row takes to learn, and adds some
20,000 lines of C to a module.
"""

from cpython.buffer cimport (PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE,
                             PyBuffer_Release, PyObject_GetBuffer)
from libc.string cimport strcmp


cdef inline int require(bint shapes_agree) except -1:
    # Bounds are not checked in the loops, so a caller's mistake must stop here.
    if not shapes_agree:
        raise ValueError("The shapes of the arrays do not agree.")
    return 0


cdef inline bint holds_doubles(const char *form) noexcept:
    """Tell whether a buffer's format is float64 in this machine's byte order."""
    cdef int one = 1
    # An array from a file may spell that order out.
    if form[0] == (c'<' if (<char *> &one)[0] else c'>') or form[0] == c'=':
        form += 1
    return strcmp(form, "d") == 0


cdef inline double *memory_of(array, Py_ssize_t count, int flags) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef double *memory = <double *> view.buf
    cdef bint fits = holds_doubles(view.format) and view.len // 8 >= count
    PyBuffer_Release(&view)
    require(fits and memory != NULL and <size_t> memory % 8 == 0)
    return memory


cdef inline const double *readable(array, Py_ssize_t count) except NULL:
    """Return ``count`` numbers of a float64 array that the caller keeps alive."""
    return memory_of(array, count, 0)


cdef inline double *writable(array, Py_ssize_t count) except NULL:
    """Return ``count`` numbers of a float64 array that may be changed."""
    return memory_of(array, count, PyBUF_WRITABLE)
