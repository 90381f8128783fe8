/* The elements of the routines' matrices: real, or complex if FERRULE_COMPLEX is 1. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_SCALARS_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_SCALARS_H

#include "complexes.h"

#if FERRULE_COMPLEX
typedef complex_number scalar;
typedef complex_matrix matrix;
INLINED scalar from_real(real a) { return complex_of(a, 0); }
INLINED real real_part(scalar a) { return a.re; }
INLINED real imaginary_part(scalar a) { return a.im; }
INLINED real size_of(scalar a) { return complex_magnitude(a); }
INLINED real rough_size(scalar a) { return complex_rough_size(a); }
INLINED scalar negated(scalar a) { return complex_negated(a); }
INLINED scalar conjugate(scalar a) { return complex_conjugate(a); }
INLINED scalar add(scalar a, scalar b) { return complex_add(a, b); }
INLINED scalar subtract(scalar a, scalar b) { return complex_subtract(a, b); }
INLINED scalar times(scalar a, scalar b) { return complex_times(a, b); }
INLINED scalar over(scalar a, scalar b) { return complex_over(a, b); }
INLINED scalar times_real(scalar a, real b) { return complex_times_real(a, b); }
INLINED scalar over_real(scalar a, real b) { return complex_over_real(a, b); }
INLINED scalar plus_multiple(scalar a, scalar b, real c) { return add(a, times_real(b, c)); }
INLINED scalar minus_product(scalar a, scalar b, scalar c) { return subtract(a, times(b, c)); }
INLINED void add_multiple(int64_t count, scalar factor, const scalar* x, scalar* y) {
  complex_add_multiple(count, factor, x, y);
}
INLINED scalar inner_product(int64_t count, const scalar* x, const scalar* y) {
  return complex_inner_product(count, x, y);
}
INLINED real norm(int64_t count, const scalar* x) { return complex_norm(count, x); }
INLINED void scale(int64_t count, scalar factor, scalar* x) { complex_scale(count, factor, x); }
INLINED void scale_by_real(int64_t count, real factor, scalar* x) { complex_scale_by_real(count, factor, x); }
#else
typedef real scalar;
typedef real_matrix matrix;
INLINED scalar from_real(real a) { return a; }
INLINED real real_part(scalar a) { return a; }
INLINED real imaginary_part(scalar a) {
  (void)a;
  return 0;
}
INLINED real size_of(scalar a) { return magnitude(a); }
INLINED real rough_size(scalar a) { return magnitude(a); }
INLINED scalar negated(scalar a) { return -a; }
INLINED scalar conjugate(scalar a) { return a; }
INLINED scalar add(scalar a, scalar b) { return a + b; }
INLINED scalar subtract(scalar a, scalar b) { return a - b; }
INLINED scalar times(scalar a, scalar b) { return a * b; }
INLINED scalar over(scalar a, scalar b) { return a / b; }
INLINED scalar times_real(scalar a, real b) { return a * b; }
INLINED scalar over_real(scalar a, real b) { return a / b; }
/* Each of these two is one expression, which a compiler may round once. */
INLINED scalar plus_multiple(scalar a, scalar b, real c) { return a + b * c; }
INLINED scalar minus_product(scalar a, scalar b, scalar c) { return a - b * c; }
INLINED void add_multiple(int64_t count, scalar factor, const scalar* x, scalar* y) {
  real_add_multiple(count, factor, x, y);
}
INLINED scalar inner_product(int64_t count, const scalar* x, const scalar* y) {
  return real_inner_product(count, x, y);
}
static real norm(int64_t count, const scalar* x) {
  return norm_from(inner_product(count, x, x), count, 1, x);
}
INLINED void scale(int64_t count, scalar factor, scalar* x) { scale_reals(count, factor, x); }
INLINED void scale_by_real(int64_t count, real factor, scalar* x) { scale_reals(count, factor, x); }
#endif

/* The reals in a scalar. */
enum { PARTS = FERRULE_COMPLEX + 1 };

INLINED int is_zero(scalar a) { return real_part(a) == 0 && imaginary_part(a) == 0; }
INLINED complex_number as_complex(scalar a) { return complex_of(real_part(a), imaginary_part(a)); }

INLINED void copy(int64_t count, const scalar* from, scalar* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

INLINED void clear(int64_t count, scalar* x) {
  for (int64_t i = 0; i < count; ++i) x[i] = from_real(0);
}

/* A matrix whose columns lie end to end. */
INLINED matrix matrix_of(void* data, int64_t rows, int64_t columns) {
  const matrix a = {(scalar*)data, rows, columns, rows};
  return a;
}

/* A result that starts as a copy of an operand. */
INLINED matrix copied(const void* operand, void* result, int64_t rows, int64_t columns) {
  copy(rows * columns, (const scalar*)operand, (scalar*)result);
  return matrix_of(result, rows, columns);
}

INLINED matrix part_of(matrix a, int64_t row, int64_t column, int64_t rows, int64_t columns) {
  const matrix part = {AT(a, row, column), rows, columns, a.stride};
  return part;
}

/* The part from this element to the bottom right. */
INLINED matrix part_from(matrix a, int64_t row, int64_t column) {
  return part_of(a, row, column, a.rows - row, a.columns - column);
}

static void set_identity(matrix a) {
  for (int64_t j = 0; j < a.columns; ++j) {
    for (int64_t i = 0; i < a.rows; ++i) ELEMENT(a, i, j) = from_real(i == j ? 1 : 0);
  }
}

INLINED void exchange_rows(matrix a, int64_t first, int64_t second) {
  for (int64_t j = 0; j < a.columns; ++j) EXCHANGE(scalar, ELEMENT(a, first, j), ELEMENT(a, second, j));
}

INLINED void exchange_columns(matrix a, int64_t first, int64_t second) {
  for (int64_t i = 0; i < a.rows; ++i) EXCHANGE(scalar, ELEMENT(a, i, first), ELEMENT(a, i, second));
}

#endif
