/* The pieces of one recursive update. Matrices are size x size and row-major; the rows
   of a basis are eigenvectors, in order of falling eigenvalue. */
#ifndef RPCA_STEPS_H
#define RPCA_STEPS_H

#include "vector.h"

DISPATCHED static void project(int size, const double *basis, const double *deviation,
                               double *scores)
{
    for (int j = 0; j < size; j++) scores[j] = dot(size, ROW(basis, j), deviation);
}

/* Whether some entry of P beside the diagonal has a square above `limit`: a test in
   one pass that usually saves forming P. */
INLINE int neighbours_mix(int size, const double *values, const double *scores,
                          double limit)
{
    double root = sqrt(limit);
    for (int j = 1; j < size; j++) {
        double upper = scores[j - 1], lower = scores[j];
        double gap = (values[j - 1] + upper * upper) - (values[j] + lower * lower);
        if (fabs(upper * lower) > root * fabs(gap)) return 1;
    }
    return 0;
}

/* Writes (I + P)' to `mixing` and the first-order eigenvalues to `shifted`. Returns the
   size of the neglected terms: the largest squared column norm of P or relative
   second-order change of an eigenvalue. `work` holds 2 * size numbers. */
DISPATCHED static double perturb(int size, const double *values, const double *scores,
                                 double *shifted, double *mixing, double *work)
{
    double *norms = work, *changes = work + size, worst = 0;
    SIMD
    for (int i = 0; i < size; i++) {
        shifted[i] = values[i] + scores[i] * scores[i];
        norms[i] = changes[i] = 0;
    }
    for (int j = 0; j < size; j++) {
        double *row = ROW(mixing, j), score = scores[j], value = shifted[j];
        SIMD
        for (int i = 0; i < size; i++) {
            double coupling = scores[i] * (i == j ? 0 : score), gap = value - shifted[i];
            double entry = coupling / (gap == 0 ? INFINITY : gap);
            /* A coupled tie has no first-order answer. */
            norms[i] += (gap == 0) & (coupling != 0) ? 1 : entry * entry;
            changes[i] += fabs(entry * coupling);
            row[i] = i == j ? 1 : entry;
        }
    }
    SIMD
    for (int i = 0; i < size; i++) {
        double relative = changes[i] / (shifted[i] + DBL_MIN), norm = norms[i];
        norms[i] = relative > norm ? relative : norm;
    }
    for (int i = 0; i < size; i++) worst = norms[i] > worst ? norms[i] : worst;
    return worst;
}

/* Sets aside what a rank-one update leaves alone: rows with a negligible score and, by
   a rotation, all but one of each set of tied eigenvalues. Values and squared scores
   are at most 1. Lists the other rows in `kept`, smallest first; returns their number. */
DISPATCHED static int deflate(int size, double *values, double *scores, double *basis,
                              int *kept)
{
    const double negligible = 4 * DBL_EPSILON;
    double length = sqrt(dot(size, scores, scores));
    int count = 0;
    for (int j = size - 1; j >= 0; j--) {
        if (fabs(scores[j]) * length <= negligible) {
            values[j] += scores[j] * scores[j];
            continue;
        }
        if (count) {
            int i = kept[count - 1];
            double gap = values[j] - values[i];
            double square = scores[i] * scores[i] + scores[j] * scores[j];
            if (fabs(gap * scores[i] * scores[j]) <= negligible * square) {
                double radius = sqrt(square), cosine = scores[j] / radius;
                double sine = scores[i] / radius, *idle = ROW(basis, i), *busy = ROW(basis, j);
                SIMD
                for (int column = 0; column < size; column++) {
                    double before = idle[column];
                    idle[column] = cosine * before - sine * busy[column];
                    busy[column] = sine * before + cosine * busy[column];
                }
                values[i] += gap * sine * sine;
                values[j] -= gap * sine * sine;
                scores[j] = radius;
                count--;
            }
        }
        kept[count++] = j;
    }
    return count;
}

/* Rayleigh quotients of the rows of `fresh`, given `product` = fresh @ scatter. */
DISPATCHED static void rayleigh(int size, const double *fresh, const double *product,
                                double *values)
{
    for (int j = 0; j < size; j++) {
        const double *row = ROW(fresh, j);
        values[j] = dot(size, row, ROW(product, j)) / (dot(size, row, row) + DBL_MIN);
    }
}

/* Stores the fresh eigenpairs sorted, normalised, and signed like those they replace. */
DISPATCHED static void settle(int size, const double *fresh, const double *fresh_values,
                              double *basis, double *values, int *order)
{
    for (int j = 0; j < size; j++) {
        int place = j;
        for (; place && fresh_values[order[place - 1]] < fresh_values[j]; place--)
            order[place] = order[place - 1];
        order[place] = j;
    }
    for (int j = 0; j < size; j++) {
        const double *source = ROW(fresh, order[j]);
        double *target = ROW(basis, j), value = fresh_values[order[j]];
        double square = DBL_MIN, overlap = 0;
        SIMD_SUM(square, overlap)
        for (int i = 0; i < size; i++) {
            square += source[i] * source[i];
            overlap += source[i] * target[i];
        }
        double factor = copysign(1 / sqrt(square), overlap);
        SIMD
        for (int i = 0; i < size; i++) target[i] = factor * source[i];
        values[j] = value > 0 ? value : 0;
    }
}

#endif
