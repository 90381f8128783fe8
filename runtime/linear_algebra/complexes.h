/* Complex numbers, and lists and matrices of them. A real matrix needs them too, for its eigenvectors. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_COMPLEXES_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_COMPLEXES_H

#include "blocks.h"

typedef struct {
  real re, im;
} complex_number;

INLINED complex_number complex_of(real re, real im) {
  const complex_number z = {re, im};
  return z;
}
INLINED complex_number complex_negated(complex_number a) { return complex_of(-a.re, -a.im); }
INLINED complex_number complex_conjugate(complex_number a) { return complex_of(a.re, -a.im); }
INLINED complex_number complex_add(complex_number a, complex_number b) {
  return complex_of(a.re + b.re, a.im + b.im);
}
INLINED complex_number complex_subtract(complex_number a, complex_number b) {
  return complex_of(a.re - b.re, a.im - b.im);
}
INLINED complex_number complex_times(complex_number a, complex_number b) {
  return complex_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}
INLINED complex_number complex_times_real(complex_number a, real b) { return complex_of(a.re * b, a.im * b); }
INLINED complex_number complex_over_real(complex_number a, real b) { return complex_of(a.re / b, a.im / b); }
INLINED real complex_magnitude(complex_number a) { return hypotenuse(a.re, a.im); }
/* |re| + |im|, by which LAPACK chooses pivots. */
INLINED real complex_rough_size(complex_number a) { return magnitude(a.re) + magnitude(a.im); }

/* Scales by the divisor's size, so that no square overflows. */
INLINED complex_number complex_over(complex_number a, complex_number b) {
  const real size = complex_rough_size(b);
  const complex_number unit = complex_over_real(b, size);
  return complex_over_real(complex_times(complex_over_real(a, size), complex_conjugate(unit)),
                           unit.re * unit.re + unit.im * unit.im);
}

INLINED complex_number complex_root(complex_number a) {
  const real big = root((complex_magnitude(a) + magnitude(a.re)) / 2);
  if (big == 0) return complex_of(0, 0);
  return a.re >= 0 ? complex_of(big, a.im / (2 * big))
                   : complex_of(magnitude(a.im) / (2 * big), with_sign_of(big, a.im));
}

/* y += factor x */
static void complex_add_multiple(int64_t count, complex_number factor, const complex_number* x,
                                 complex_number* y) {
  int64_t i = 0;
  for (; i + BLOCK_LENGTH / 2 <= count; i += BLOCK_LENGTH / 2) {
    const block terms = load_block(x + i);
    const block sum = block_plus_product(load_block(y + i), block_splat(factor.re), terms);
    store_block(y + i, block_plus_product(sum, block_splat(factor.im), block_times_i(terms)));
  }
  for (; i < count; ++i) y[i] = complex_add(y[i], complex_times(factor, x[i]));
}

/* conjugate(x) . y */
static complex_number complex_inner_product(int64_t count, const complex_number* x, const complex_number* y) {
  int64_t i = 0;
  block reals = block_splat(0);
  block imaginaries = block_splat(0);
  for (; i + BLOCK_LENGTH / 2 <= count; i += BLOCK_LENGTH / 2) {
    const block left = load_block(x + i);
    const block right = load_block(y + i);
    reals = block_plus_product(reals, left, right);
    imaginaries = block_plus_product(imaginaries, block_times_i(left), right);
  }
  complex_number sum = complex_of(block_total(reals), block_total(imaginaries));
  for (; i < count; ++i) sum = complex_add(sum, complex_times(complex_conjugate(x[i]), y[i]));
  return sum;
}

static real complex_norm(int64_t count, const complex_number* x) {
  return norm_from(complex_inner_product(count, x, x).re, count, 2, (const real*)x);
}

static void complex_scale(int64_t count, complex_number factor, complex_number* x) {
  for (int64_t i = 0; i < count; ++i) x[i] = complex_times(x[i], factor);
}

static void complex_scale_by_real(int64_t count, real factor, complex_number* x) {
  for (int64_t i = 0; i < count; ++i) x[i] = complex_times_real(x[i], factor);
}

static void complex_clear(int64_t count, complex_number* x) {
  for (int64_t i = 0; i < count; ++i) x[i] = complex_of(0, 0);
}

typedef struct {
  complex_number* data;
  int64_t rows, columns, stride;
} complex_matrix;

#endif
