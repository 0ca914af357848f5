/* Run-time choice of vector width, and the products that every loop uses. */
#ifndef RPCA_VECTOR_H
#define RPCA_VECTOR_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The loops rely on NaN, infinity, the order of additions, and rounding to double. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(_M_FP_FAST) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "sklearn_rpca needs IEEE arithmetic: build it without fast-math options"
#endif
#if DBL_MANT_DIG != 53 || (defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD == 2)
#error "sklearn_rpca needs doubles without excess precision: add -msse2 -mfpmath=sse"
#endif

/* The loader picks the clone, so a wheel does not depend on the building CPU. A build
   for a newer processor, as with -march=native, has made that choice already. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && \
    !defined(__clang__) && !defined(__SSE3__)
#if __GNUC__ >= 12
/* This level adds fused multiply-add to AVX2. */
#define DISPATCHED \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define DISPATCHED __attribute__((target_clones("avx512f", "avx2", "default")))
#endif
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

#define ROW(matrix, index) ((matrix) + (ptrdiff_t)(index) * size)

INLINE double dot(ptrdiff_t size, const double *left, const double *right)
{
    double sum = 0;
    SIMD_SUM(sum)
    for (ptrdiff_t i = 0; i < size; i++) sum += left[i] * right[i];
    return sum;
}

DISPATCHED static void add_outer(int size, double decay, double gain,
                                 const double *deviation, double *scatter)
{
    for (int j = 0; j < size; j++) {
        double *row = ROW(scatter, j), entry = deviation[j];
        SIMD
        for (int i = 0; i < size; i++)
            row[i] = decay * row[i] + gain * (entry * deviation[i]);
    }
}

#endif
