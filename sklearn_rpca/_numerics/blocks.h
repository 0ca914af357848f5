/* Passes over a row-major block of rows. */
#ifndef RPCA_BLOCKS_H
#define RPCA_BLOCKS_H

#include "vector.h"

/* Whether every value is a number no larger in size than `limit`. */
DISPATCHED static int all_within(ptrdiff_t size, const double *values, double limit)
{
    long long outside = 0;
    SIMD_SUM(outside)
    for (ptrdiff_t i = 0; i < size; i++) outside += !(fabs(values[i]) <= limit);
    return outside == 0;
}

/* Replaces each x by exp(x), after clipping it to [-200, 0]: the lower bound keeps
   products clear of denormal numbers. NumPy vectorises exp only with AVX-512. */
DISPATCHED static void decay_all(ptrdiff_t size, double *values)
{
    /* Adding this rounds to an integer, which is left in the low bits. */
    const double rounder = 6755399441055744.0;
    SIMD
    for (ptrdiff_t i = 0; i < size; i++) {
        double x = values[i] > -200 ? values[i] : -200;
        x = x < 0 ? x : 0;
        /* x = halvings * log(2) + r, with log(2) in two parts so that r is exact. */
        double rounded = x * 1.4426950408889634 + rounder, halvings = rounded - rounder;
        double r = x - halvings * 0.6931471803691238 - halvings * 1.9082149292705877e-10;
        /* Taylor's series to r^13, split by parity to halve the chain of products. */
        double s = r * r;
        double even = 1. / 2 + s * (1. / 24 + s * (1. / 720 + s * (1. / 40320 +
                      s * (1. / 3628800 + s * (1. / 479001600)))));
        double odd = 1. / 6 + s * (1. / 120 + s * (1. / 5040 + s * (1. / 362880 +
                     s * (1. / 39916800 + s * (1. / 6227020800)))));
        uint64_t bits;
        memcpy(&bits, &rounded, sizeof bits);
        bits = (bits + 1023) << 52;
        memcpy(&rounded, &bits, sizeof bits);
        values[i] = rounded * (1 + (r + s * (even + r * odd)));
    }
}

/* The mean of each column. */
DISPATCHED static void mean_of_block(ptrdiff_t count, ptrdiff_t size, const double *rows,
                                     double *mean)
{
    ptrdiff_t row = 0;
    memset(mean, 0, size * sizeof(double));
    for (; row + 4 <= count; row += 4) {
        const double *values = rows + row * size;
        SIMD
        for (ptrdiff_t i = 0; i < size; i++)
            mean[i] += (values[i] + values[size + i]) +
                       (values[2 * size + i] + values[3 * size + i]);
    }
    for (; row < count; row++)
        for (ptrdiff_t i = 0; i < size; i++) mean[i] += rows[row * size + i];
    for (ptrdiff_t i = 0; i < size; i++) mean[i] /= count;
}

/* Sums the offsets of rows of up to 16 numbers from `origin`, and their products. Columns
   of a tile are laid side by side, so that every sum is a dot product in the cache. */
DISPATCHED static void narrow_products(ptrdiff_t count, int size, const double *rows,
                                       const double *origin, double *sums,
                                       double *products)
{
    enum { TILE = 192 };
    double tile[16 + 3][TILE];
    memset(tile[size], 0, 3 * sizeof tile[0]);
    memset(sums, 0, size * sizeof(double));
    memset(products, 0, size * size * sizeof(double));
    for (ptrdiff_t first = 0; first < count; first += TILE) {
        const int length = count - first < TILE ? count - first : TILE;
        for (int j = 0; j < size; j++) {
            const double *column = rows + first * size + j, centre = origin[j];
            double sum = 0;
            SIMD_SUM(sum)
            for (int r = 0; r < length; r++) sum += tile[j][r] = column[r * size] - centre;
            sums[j] += sum;
        }
        for (int j = 0; j < size; j++)
            for (int i = j; i < size; i += 4) {
                double a = 0, b = 0, c = 0, d = 0;
                SIMD_SUM(a, b, c, d)
                for (int r = 0; r < length; r++) {
                    a += tile[j][r] * tile[i][r];
                    b += tile[j][r] * tile[i + 1][r];
                    c += tile[j][r] * tile[i + 2][r];
                    d += tile[j][r] * tile[i + 3][r];
                }
                const double four[] = {a, b, c, d};
                for (int k = 0; k < 4 && i + k < size; k++) ROW(products, j)[i + k] += four[k];
            }
    }
    for (int j = 0; j < size; j++)
        for (int i = 0; i < j; i++) ROW(products, j)[i] = ROW(products, i)[j];
}

/* Adds `earlier` and two outer products, each times its gain, to `matrix`. */
DISPATCHED static void add_three(ptrdiff_t size, const double *earlier, double first_gain,
                                 const double *first, double second_gain,
                                 const double *second, double *matrix)
{
    for (ptrdiff_t j = 0; j < size; j++) {
        double *row = ROW(matrix, j), one = first[j], two = second[j];
        const double *old = ROW(earlier, j);
        SIMD
        for (ptrdiff_t i = 0; i < size; i++)
            row[i] = (row[i] + first_gain * (one * first[i])) +
                     (old[i] + second_gain * (two * second[i]));
    }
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
    ptrdiff_t row = 0;
    /* Four rows at a time spare three of every four stores. */
    for (; row + 4 <= count && total > 0; row += 4) {
        const double *values = rows + row * size;
        const double a = weights[row] / total, b = weights[row + 1] / total;
        const double c = weights[row + 2] / total, d = weights[row + 3] / total;
        SIMD
        for (ptrdiff_t i = 0; i < size; i++)
            mean[i] += a * (values[i] - origin[i]) + b * (values[size + i] - origin[i]) +
                       c * (values[2 * size + i] - origin[i]) +
                       d * (values[3 * size + i] - origin[i]);
    }
    for (; row < count && total > 0; row++) {
        const double *values = rows + row * size, share = weights[row] / total;
        SIMD
        for (ptrdiff_t i = 0; i < size; i++) mean[i] += share * (values[i] - origin[i]);
    }
    for (ptrdiff_t i = 0; i < size; i++) mean[i] += origin[i];
    for (row = 0; row < count; row++) {
        const double *values = rows + row * size, root = sqrt(weights[row]);
        double *out = deviations + row * size;
        SIMD
        for (ptrdiff_t i = 0; i < size; i++) out[i] = root * (values[i] - mean[i]);
    }
}

#endif
