/* The shifted QR steps on a Hessenberg matrix h, in complex or in real arithmetic. Each also turns the
 * columns of z. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_SCHUR_STEPS_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_SCHUR_STEPS_H

#include "reflections.h"

INLINED void mix(complex_number* first, complex_number* second, complex_number a, complex_number b) {
  const complex_number x = *first;
  const complex_number y = *second;
  *first = complex_add(complex_times(a, x), complex_times(b, y));
  *second = complex_subtract(complex_times(complex_conjugate(a), y), complex_times(complex_conjugate(b), x));
}

/* Turns rows and columns k and k+1 of h, and those columns of z, so that (x, y) becomes the first axis.
 * The rows are zero before column `left`, and the columns from row `bottom` on. */
static void turn_plane(complex_matrix h, complex_matrix z, int64_t k, complex_number x, complex_number y,
                       int64_t left, int64_t bottom) {
  const complex_number lift = complex_of(lift_for(complex_rough_size(x) + complex_rough_size(y)), 0);
  x = complex_times(x, lift);
  y = complex_times(y, lift);
  const real length = hypotenuse(complex_magnitude(x), complex_magnitude(y));
  if (length == 0) return;
  const complex_number c = complex_over_real(x, length);
  const complex_number s = complex_over_real(y, length);
  for (int64_t j = left; j < h.columns; ++j)
    mix(AT(h, k, j), AT(h, k + 1, j), complex_conjugate(c), complex_conjugate(s));
  for (int64_t i = 0; i < bottom; ++i) mix(AT(h, i, k), AT(h, i, k + 1), c, s);
  for (int64_t i = 0; i < z.rows; ++i) mix(AT(z, i, k), AT(z, i, k + 1), c, s);
}

#if FERRULE_COMPLEX

/* With the eigenvalue of the last 2 x 2 block that is nearer to its corner as the shift. */
static void complex_step(matrix h, matrix z, int64_t first, int64_t last, real odd_shift) {
  const scalar half = over_real(subtract(ELEMENT(h, last - 1, last - 1), ELEMENT(h, last, last)), 2);
  const scalar cross = times(ELEMENT(h, last - 1, last), ELEMENT(h, last, last - 1));
  scalar spread = complex_root(add(times(half, half), cross));
  if (real_part(times(conjugate(half), spread)) < 0) spread = negated(spread);
  scalar shift = add(ELEMENT(h, last, last), from_real(odd_shift));
  if (odd_shift == 0 && !is_zero(add(half, spread))) shift = subtract(shift, over(cross, add(half, spread)));
  turn_plane(h, z, first, subtract(ELEMENT(h, first, first), shift), ELEMENT(h, first + 1, first), first,
             lesser(first + 2, last) + 1);
  for (int64_t k = first + 1; k < last; ++k) {
    turn_plane(h, z, k, ELEMENT(h, k, k - 1), ELEMENT(h, k + 1, k - 1), k - 1, lesser(k + 2, last) + 1);
    ELEMENT(h, k + 1, k - 1) = from_real(0);
  }
}

#else

/* As `turn_plane`, for the 2 x 2 block at k of a real matrix. */
static void turn_block(matrix h, matrix z, int64_t k, real x, real y) {
  const real lift = lift_for(magnitude(x) + magnitude(y));
  const real length = hypotenuse(x * lift, y * lift);
  if (length == 0) return;
  const real c = x * lift / length;
  const real s = y * lift / length;
  for (int64_t j = k; j < h.columns; ++j) rotate_reals(1, AT(h, k, j), AT(h, k + 1, j), c, s);
  rotate_reals(k + 2, AT(h, 0, k), AT(h, 0, k + 1), c, s);
  rotate_reals(z.rows, AT(z, 0, k), AT(z, 0, k + 1), c, s);
}

INLINED real discriminant(matrix h, int64_t k) {
  const real half = (ELEMENT(h, k, k) - ELEMENT(h, k + 1, k + 1)) / 2;
  return half * half + ELEMENT(h, k, k + 1) * ELEMENT(h, k + 1, k);
}

/* Makes a 2 x 2 block triangular if its eigenvalues are real, and otherwise gives it equal diagonal entries.
 */
static void standardize_block(matrix h, matrix z, int64_t k) {
  real* const top = AT(h, k, k);
  real* const corner = AT(h, k + 1, k + 1);
  real* const below = AT(h, k + 1, k);
  const real difference = *top - *corner;
  if (discriminant(h, k) < 0 && difference != 0) {
    const real sum = ELEMENT(h, k, k + 1) + *below;
    turn_block(h, z, k, hypotenuse(sum, difference) + magnitude(sum), sum < 0 ? difference : -difference);
    const real mean = (*top + *corner) / 2;
    *top = *corner = mean;
  }
  if (discriminant(h, k) < 0 || *below == 0) return;
  const real half = (*top - *corner) / 2;
  turn_block(h, z, k, half + with_sign_of(root(discriminant(h, k)), half), *below);
  *below = 0;
}

/* Reflects `count` triples. The members of one are `apart`, and each triple is `step` after the last. */
INLINED void reflect_triples(const real* v, real tau, real* x, int64_t apart, int64_t step, int64_t count) {
  const real second = v[1];
  const real third = v[2];
  real* const y = x + apart;
  real* const z = y + apart;
  int64_t i = 0;
  for (; step == 1 && takes_block(i, count); i += BLOCK_LENGTH) {
    const block a = load_block(x + i), b = load_block(y + i), c = load_block(z + i);
    const block sum =
        block_plus_product(block_plus_product(a, block_splat(second), b), block_splat(third), c);
    const block weight = block_times(block_splat(tau), sum);
    store_block(x + i, block_subtract(a, weight));
    store_block(y + i, block_plus_product(b, weight, block_splat(-second)));
    store_block(z + i, block_plus_product(c, weight, block_splat(-third)));
  }
  for (int64_t at = i; i < count; ++i, at += step) {
    const real a = x[at], b = y[at], c = z[at];
    const real weight = tau * (a + second * b + third * c);
    x[at] = a - weight;
    y[at] = b - weight * second;
    z[at] = c - weight * third;
  }
}

/* With the two eigenvalues of the last 2 x 2 block as shifts. */
static void real_step(matrix h, matrix z, int64_t first, int64_t last, real odd_shift, real* work) {
  real a = ELEMENT(h, last - 1, last - 1);
  real d = ELEMENT(h, last, last);
  real cross = ELEMENT(h, last - 1, last) * ELEMENT(h, last, last - 1);
  if (odd_shift != 0) {
    a = d = d + odd_shift;
    cross = -odd_shift * odd_shift;
  }
  const real top = ELEMENT(h, first, first);
  const real below = ELEMENT(h, first + 1, first);
  real v[3] = {((top - a) * (top - d) - cross) / below + ELEMENT(h, first, first + 1),
               (top - a) + (ELEMENT(h, first + 1, first + 1) - d), ELEMENT(h, first + 2, first + 1)};
  for (int64_t k = first; k < last; ++k) {
    const int64_t count = lesser(3, last - k + 1);
    const int64_t bottom = lesser(k + 3, last) + 1;
    if (k > first) copy(count, AT(h, k, k - 1), v);
    const real tau = make_reflection(count, v);
    for (int64_t i = 0; i < count && k > first; ++i) ELEMENT(h, k + i, k - 1) = i == 0 ? v[0] : 0;
    if (count == 3) {
      reflect_triples(v, tau, AT(h, k, k), 1, h.stride, h.columns - k);
      reflect_triples(v, tau, AT(h, 0, k), h.stride, 1, bottom);
      reflect_triples(v, tau, AT(z, 0, k), z.stride, 1, z.rows);
      continue;
    }
    reflect_left(v, tau, part_of(h, k, k, count, h.columns - k));
    reflect_right(v, tau, part_of(h, 0, k, bottom, count), work);
    reflect_right(v, tau, part_of(z, 0, k, z.rows, count), work);
  }
}

#endif

#endif
