/* Run-time choice of vector width, and the passes over blocks of rows. */
#ifndef RPCA_VECTOR_H
#define RPCA_VECTOR_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* The loader picks the clone, so a wheel does not depend on the building CPU. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define DISPATCHED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define DISPATCHED
#endif

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
#define SIMD PRAGMA(omp simd)
#define SIMD_SUM(...) PRAGMA(omp simd reduction(+ : __VA_ARGS__))
#else
#define INLINE static __inline
#define SIMD
#define SIMD_SUM(...)
#endif

INLINE double dot(ptrdiff_t size, const double *left, const double *right)
{
    double sum = 0;
    SIMD_SUM(sum)
    for (ptrdiff_t i = 0; i < size; i++) sum += left[i] * right[i];
    return sum;
}

/* Whether every value is a number no larger in size than `limit`. */
DISPATCHED static int all_within(ptrdiff_t size, const double *values, double limit)
{
    long long outside = 0;
    SIMD_SUM(outside)
    for (ptrdiff_t i = 0; i < size; i++) outside += !(fabs(values[i]) <= limit);
    return outside == 0;
}

/* Weighted mean, and each row's deviation from it times the root of its weight.
   Summing around the heaviest row keeps a constant column exactly constant. */
DISPATCHED static void centre_block(ptrdiff_t count, ptrdiff_t size, const double *rows,
                                    const double *weights, double *mean,
                                    double *deviations)
{
    ptrdiff_t heaviest = 0;
    double total = 0;
    for (ptrdiff_t row = 0; row < count; row++) {
        total += weights[row];
        if (weights[row] > weights[heaviest]) heaviest = row;
    }
    const double *origin = rows + heaviest * size;
    memset(mean, 0, size * sizeof(double));
    for (ptrdiff_t row = 0; row < count && total > 0; row++) {
        const double *values = rows + row * size, share = weights[row] / total;
        SIMD
        for (ptrdiff_t i = 0; i < size; i++) mean[i] += share * (values[i] - origin[i]);
    }
    for (ptrdiff_t i = 0; i < size; i++) mean[i] += origin[i];
    for (ptrdiff_t row = 0; row < count; row++) {
        const double *values = rows + row * size, root = sqrt(weights[row]);
        double *out = deviations + row * size;
        SIMD
        for (ptrdiff_t i = 0; i < size; i++) out[i] = root * (values[i] - mean[i]);
    }
}

#endif
