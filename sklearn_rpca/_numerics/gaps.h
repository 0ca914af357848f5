/* The expectation step of Gaussian EM. */
#ifndef RPCA_GAPS_H
#define RPCA_GAPS_H

#include "vector.h"

/* Inverts a positive definite matrix in place, by Gauss-Jordan steps. LAPACK would spend
   longer on each call than this does on a typical row's gaps. */
INLINE void invert(int size, double *matrix)
{
    for (int k = 0; k < size; k++) {
        double *pivots = ROW(matrix, k), scale = 1 / pivots[k];
        pivots[k] = 1;
        for (int i = 0; i < size; i++) pivots[i] *= scale;
        for (int j = 0; j < size; j++) {
            if (j == k) continue;
            double *row = ROW(matrix, j), factor = row[k];
            row[k] = 0;
            SIMD
            for (int i = 0; i < size; i++) row[i] -= factor * pivots[i];
        }
    }
}

/* Replaces each NaN in centred rows by its conditional mean under `precision`, and adds
   the gaps' conditional covariance, times the row's weight, to `extra`. `work` holds
   size * (size + 1) numbers, and `places` size indices. */
DISPATCHED static void expect_rows(ptrdiff_t count, int size, double *rows,
                                   const double *weights, const double *precision,
                                   double *extra, double *work, int *places)
{
    double *pulls = work, *covariance = work + size;
    int known = 0;
    for (ptrdiff_t index = 0; index < count; index++) {
        double *row = ROW(rows, index);
        int gaps = 0, same = 1;
        for (int i = 0; i < size; i++) {
            if (!isnan(row[i])) continue;
            same &= gaps < known && places[gaps] == i;
            places[gaps++] = i;
            row[i] = 0;
        }
        if (!gaps) continue;
        /* In an outage, row after row lacks the same columns. */
        if (!same || gaps != known) {
            for (int a = 0; a < gaps; a++)
                for (int b = 0; b < gaps; b++)
                    covariance[a * gaps + b] = ROW(precision, places[a])[places[b]];
            invert(gaps, covariance);
            known = gaps;
        }
        for (int a = 0; a < gaps; a++) pulls[a] = dot(size, ROW(precision, places[a]), row);
        for (int a = 0; a < gaps; a++) {
            row[places[a]] = -dot(gaps, covariance + a * gaps, pulls);
            for (int b = 0; b < gaps; b++)
                ROW(extra, places[a])[places[b]] += weights[index] * covariance[a * gaps + b];
        }
    }
}

/* So many matrices are inverted side by side, one in each lane of a vector. */
#define LANES 8

#define PACKED(triangle, i) ((triangle) + (ptrdiff_t)(i) * ((i) + 1) / 2)

/* Replaces each positive semidefinite matrix, a packed lower triangle, by the inverse of
   itself plus the identity, and multiplies its vector by that. A sweep leaves minus that
   inverse. `work` holds LANES * size * (size + 5) / 2 numbers. */
DISPATCHED static void solve_beside_identity(ptrdiff_t count, int size, double *matrices,
                                             double *vectors, double *work)
{
    typedef double Lanes[LANES];
    Lanes *column = (Lanes *) work, *result = column + size, *lower = result + size;
    ptrdiff_t entries = (ptrdiff_t) size * (size + 1) / 2;
    for (ptrdiff_t first = 0; first < count; first += LANES) {
        int used = count - first < LANES ? (int) (count - first) : LANES;
        for (int lane = 0; lane < LANES; lane++) {
            const double *own = matrices + (first + (lane < used ? lane : 0)) * entries;
            for (ptrdiff_t at = 0; at < entries; at++) lower[at][lane] = own[at];
            for (int i = 0; i < size; i++) PACKED(lower, i)[i][lane] += 1;
        }
        for (int k = 0; k < size; k++) {
            Lanes scale, factor;
            for (int i = 0; i < size; i++)
                memcpy(column[i], i < k ? PACKED(lower, k)[i] : PACKED(lower, i)[k], sizeof(Lanes));
            SIMD
            for (int lane = 0; lane < LANES; lane++) scale[lane] = 1 / column[k][lane];
            for (int i = 0; i < size; i++) {
                SIMD
                for (int lane = 0; lane < LANES; lane++)
                    factor[lane] = column[i][lane] * scale[lane];
                for (int j = 0; j <= i && i != k; j++) {
                    SIMD
                    for (int lane = 0; lane < LANES; lane++)
                        PACKED(lower, i)[j][lane] -= factor[lane] * column[j][lane];
                }
                memcpy(i < k ? PACKED(lower, k)[i] : PACKED(lower, i)[k], factor, sizeof(Lanes));
            }
            for (int lane = 0; lane < LANES; lane++) PACKED(lower, k)[k][lane] = -scale[lane];
        }
        for (int lane = 0; lane < LANES; lane++)
            for (int i = 0; i < size; i++)
                column[i][lane] = ROW(vectors, first + (lane < used ? lane : 0))[i];
        memset(result, 0, size * sizeof(Lanes));
        for (int i = 0; i < size; i++)
            for (int j = 0; j < size; j++) {
                const double *entry = j < i ? PACKED(lower, i)[j] : PACKED(lower, j)[i];
                SIMD
                for (int lane = 0; lane < LANES; lane++)
                    result[i][lane] -= entry[lane] * column[j][lane];
            }
        for (int lane = 0; lane < used; lane++) {
            double *own = matrices + (first + lane) * entries;
            for (ptrdiff_t at = 0; at < entries; at++) own[at] = -lower[at][lane];
            for (int i = 0; i < size; i++) ROW(vectors, first + lane)[i] = result[i][lane];
        }
    }
}

#endif
