/* Eigenpairs of diag(poles) + z z', for strictly rising poles and nonzero z.
   The roots of 1 + sum z_i^2 / (pole_i - x) are found LANES at a time. Each is held
   as an offset from its nearer pole, so that pole - root never cancels.
   Division sets the pace, so several terms share one. At unit scale, and after
   deflation, no product of four distances can underflow. */
#ifndef RPCA_SECULAR_H
#define RPCA_SECULAR_H

#include "vector.h"

#define LANES 8
#define MAX_SWEEPS 100
#define EACH_LANE SIMD for (int lane = 0; lane < LANES; lane++)

/* Root between the poles of level + below / (left - x) + above / (right - x),
   where `left` or `right` is zero. */
INLINE double two_pole_root(double level, double below, double above, double left,
                            double right)
{
    double linear = level * (left + right) + below + above;
    double constant = below * right + above * left;
    double radical = sqrt(fabs(linear * linear - 4 * constant * level));
    return (linear > 0 ? 2 * constant : linear - radical) /
           (linear > 0 ? linear + radical : 2 * level);
}

/* Roots first .. first + LANES - 1. Returns 0 if one did not converge. */
INLINE int solve_lanes(int size, int first, const double *poles, const double *z,
                       double norm, double *origins, double *offsets)
{
    double origin[LANES], offset[LANES], left[LANES], right[LANES], low[LANES],
        high[LANES], base[LANES], next[LANES], own[LANES], other[LANES], value[LANES],
        done[LANES];

    for (int lane = 0; lane < LANES; lane++) {
        /* Spare lanes repeat the last root, whose upper pole is a weightless stand-in. */
        int index = first + lane < size ? first + lane : size - 1;
        int last = index == size - 1;
        base[lane] = poles[index];
        next[lane] = last ? poles[index] : poles[index + 1];
        right[lane] = last ? 4 * norm : next[lane] - base[lane];
        own[lane] = z[index] * z[index];
        other[lane] = last ? 0 : z[index + 1] * z[index + 1];
        value[lane] = 1;
    }
#define TO_MIDDLE(i) ((poles[i] - base[lane]) - right[lane] / 2)
    int term = 0;
    for (; term + 4 <= size; term += 4) EACH_LANE {
        const double *own_z = z + term;
        double a = TO_MIDDLE(term), b = TO_MIDDLE(term + 1);
        double c = TO_MIDDLE(term + 2), d = TO_MIDDLE(term + 3);
        double first_two = own_z[0] * own_z[0] * b + own_z[1] * own_z[1] * a;
        double last_two = own_z[2] * own_z[2] * d + own_z[3] * own_z[3] * c;
        value[lane] += (first_two * (c * d) + last_two * (a * b)) / ((a * b) * (c * d));
    }
    for (; term < size; term++) EACH_LANE value[lane] += z[term] * z[term] / TO_MIDDLE(term);
    EACH_LANE {
        double gap = right[lane], half = gap / 2, lower = base[lane], upper = next[lane];
        double level = value[lane] + (own[lane] - other[lane]) / half;
        origin[lane] = value[lane] >= 0 ? lower : upper;
        left[lane] = value[lane] >= 0 ? 0 : -gap;
        right[lane] = left[lane] + gap;
        low[lane] = left[lane] / 2;
        high[lane] = right[lane] / 2;
        double guess = two_pole_root(level, own[lane], other[lane], left[lane], right[lane]);
        double middle = (low[lane] + high[lane]) / 2;
        offset[lane] = (guess >= low[lane]) & (guess <= high[lane]) & (guess != 0) ? guess : middle;
        done[lane] = 0;
    }

    for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
        double below[LANES] = {0}, above[LANES] = {0};
        double below_slope[LANES] = {0}, above_slope[LANES] = {0}, finished = 0;
#define DISTANCE(i) ((poles[i] - origin[lane]) - offset[lane])
#define ADD_TERM(i, inverse)                                                   \
    {                                                                          \
        double ratio = z[i] * (inverse), lower = (inverse) < 0 ? ratio : 0;    \
        double upper = ratio - lower;                                          \
        below[lane] += z[i] * lower;                                           \
        above[lane] += z[i] * upper;                                           \
        below_slope[lane] += lower * lower;                                    \
        above_slope[lane] += upper * upper;                                    \
    }
/* Poles that lie on one side of every lane's root need no test of the sign. */
#define ADD_PAIR(i, sum, slope)                                                \
    EACH_LANE {                                                                \
        double a = DISTANCE(i), b = DISTANCE(i + 1), both = 1 / (a * b);       \
        double one = z[i] * b * both, two = z[i + 1] * a * both;               \
        sum[lane] += z[i] * one + z[i + 1] * two;                              \
        slope[lane] += one * one + two * two;                                  \
    }
        int i = 0;
        for (; i < first; i += 2) ADD_PAIR(i, below, below_slope)
        for (; i + 2 <= size && i < first + LANES; i += 2) EACH_LANE {
            double a = DISTANCE(i), b = DISTANCE(i + 1), both = 1 / (a * b);
            ADD_TERM(i, b * both)
            ADD_TERM(i + 1, a * both)
        }
        for (; i + 2 <= size; i += 2) ADD_PAIR(i, above, above_slope)
        for (; i < size; i++) EACH_LANE {
            double inverse = 1 / DISTANCE(i);
            ADD_TERM(i, inverse)
        }
        EACH_LANE {
            double now = offset[lane], residual = 1 + below[lane] + above[lane];
            double to_left = left[lane] - now, to_right = right[lane] - now;
            double lower = to_left * below_slope[lane], upper = to_right * above_slope[lane];
            double step = two_pole_root(residual - lower - upper, to_left * lower,
                                        to_right * upper, left[lane], right[lane]);
            double least = low[lane], most = high[lane];
            least = residual < 0 ? now : least;
            most = residual > 0 ? now : most;
            double noise = 8 * DBL_EPSILON * (1 + above[lane] - below[lane]);
            double solved = fabs(residual) <= noise ? 1 : done[lane];
            /* Convergence is quadratic: so short a step leaves twelve digits right. */
            double settled = fabs(step - now) <= 1e-6 * fabs(now) ? 1 : 0;
            double safe = (step > least) & (step < most) ? step : (least + most) / 2;
            safe = settled > 0 ? step : safe;
            offset[lane] = solved > 0 ? now : safe;
            done[lane] = solved + settled;
            low[lane] = least;
            high[lane] = most;
        }
        for (int lane = 0; lane < LANES; lane++) finished += done[lane] > 0;
        if (finished == LANES) {
            for (int lane = 0; lane < LANES && first + lane < size; lane++) {
                origins[first + lane] = origin[lane];
                offsets[first + lane] = offset[lane];
            }
            return 1;
        }
    }
    return 0;
}

INLINE void reverse(int size, double *values)
{
    for (int i = 0, j = size - 1; i < j; i++, j--) {
        double first = values[i];
        values[i] = values[j];
        values[j] = first;
    }
}

/* Writes the eigenvalues over `poles`, and eigenvectors, of any length, as the rows of
   `vectors`. All come in falling order, as a basis is kept, and so do their entries.
   `work` holds 3 * size numbers. Returns 0 on failure. */
DISPATCHED static int solve_secular(int size, double *poles, const double *z,
                                    double *vectors, double *work)
{
    double *origins = work, *offsets = work + size, *exact = work + 2 * size;
    double norm = dot(size, z, z);
    for (int first = 0; first < size; first += LANES)
        if (!solve_lanes(size, first, poles, z, norm, origins, offsets)) return 0;

    /* Gu and Eisenstat: the z for which the computed roots are exact gives vectors
       that are orthogonal however close the roots lie. */
    for (int i = 0; i < size; i++) exact[i] = 1;
#define TO_ROOT(j) ((origins[j] - poles[i]) + offsets[j])
#define TO_POLE(j) (poles[j] == poles[i] ? 1 : poles[j] - poles[i])
    int j = 0;
    for (; j + 4 <= size; j += 4) {
        SIMD
        for (int i = 0; i < size; i++)
            exact[i] *= (TO_ROOT(j) * TO_ROOT(j + 1)) * (TO_ROOT(j + 2) * TO_ROOT(j + 3)) /
                        ((TO_POLE(j) * TO_POLE(j + 1)) * (TO_POLE(j + 2) * TO_POLE(j + 3)));
    }
    for (; j < size; j++) {
        SIMD
        for (int i = 0; i < size; i++) exact[i] *= TO_ROOT(j) / TO_POLE(j);
    }
    SIMD
    for (int i = 0; i < size; i++) exact[i] = copysign(sqrt(fabs(exact[i])), z[i]);
    reverse(size, poles);
    reverse(size, exact);
    for (j = 0; j + 2 <= size; j += 2) {
        double *first = ROW(vectors, size - 1 - j), *second = first - size;
        SIMD
        for (int i = 0; i < size; i++) {
            double a = TO_ROOT(j), b = TO_ROOT(j + 1), shared = -exact[i] / (a * b);
            first[i] = shared * b * offsets[j];
            second[i] = shared * a * offsets[j + 1];
        }
    }
    for (; j < size; j++) {
        SIMD
        for (int i = 0; i < size; i++) vectors[i] = -exact[i] * offsets[j] / TO_ROOT(j);
    }
    for (j = 0; j < size; j++) poles[size - 1 - j] = origins[j] + offsets[j];
    return 1;
}

#endif
