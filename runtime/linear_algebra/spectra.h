/* The Hermitian eigenproblem and the singular value decomposition: a reduction to a real band, then shifted
 * QR steps that chase a bulge down it. A matrix of vectors that are not wanted has no rows. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_SPECTRA_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_SPECTRA_H

#include "reflections.h"

typedef real number;
typedef matrix rotated;

INLINED void rotate_columns(real c, real s, matrix a, int64_t first, int64_t second) {
  if (a.rows == 0) return;
  rotate_reals(a.rows * PARTS, (real*)AT(a, 0, first), (real*)AT(a, 0, second), c, s);
}

#include "../chasing.h"

/* Brings a matrix's largest element near 1, exactly, so that squares are safe. Returns the factor that
 * undoes it, or NaN if the matrix is not finite. */
static real normalize(matrix a) {
  const real step = 65536;
  real largest = largest_magnitude(a.rows * a.columns * PARTS, (const real*)a.data);
  if (!STANDARD(isfinite)(largest)) return (real)STANDARD(nan)("");
  real undo = 1;
  while (largest > step || (largest > 0 && largest < 1 / step)) {
    const real factor = largest > 1 ? 1 / step : step;
    scale_by_real(a.rows * a.columns, factor, a.data);
    largest *= factor;
    undo /= factor;
  }
  return undo;
}

/* Orders `values`, times `direction`, upwards, and the columns of both matrices with them. */
INLINED void sort_values(int64_t count, real* values, real direction, matrix u, matrix v) {
  for (int64_t k = 0; k < count; ++k) {
    int64_t least = k;
    for (int64_t i = k + 1; i < count; ++i) {
      if (direction * values[i] < direction * values[least]) least = i;
    }
    if (least == k) continue;
    EXCHANGE(real, values[k], values[least]);
    exchange_columns(u, k, least);
    exchange_columns(v, k, least);
  }
}

/* Returns whether it converged. Three columns of room follow `a`. */
static int hermitian_eigen(matrix a, real* values, matrix vectors) {
  const int64_t n = a.rows;
  if (n == 0) return 1;
  scalar* const taus = AT(a, 0, n);
  real* const beside = (real*)AT(a, 0, n + 1);
  for (int64_t j = 0; j < n; ++j) clear(j, AT(a, 0, j));
  const real undo = normalize(a);
  reduce_to_tridiagonal(a, values, beside, taus, AT(a, 0, n + 2));
  if (vectors.rows > 0) form_product(a, taus, n - 1, 1, vectors);
  const int converged = !is_nan(undo) && diagonalize_tridiagonal(n, values, beside, vectors);
  scale_reals(n, undo, values);
  sort_values(n, values, 1, vectors, matrix_of(0, 0, n));
  return converged;
}

/* a = u B v^H, where B has the diagonal d and e above it. `work` has room for n + 2 rows and a column. */
static void reduce_to_bidiagonal(matrix a, real* d, real* e, matrix u, matrix v, scalar* work) {
  const int64_t n = a.columns;
  const matrix row_reflections = matrix_of(work, n, n);
  scalar* const column_taus = AT(row_reflections, 0, n);
  scalar* const row_taus = column_taus + n;
  for (int64_t k = 0; k < n; ++k) {
    column_taus[k] = eliminate_column(a, k);
    d[k] = real_part(ELEMENT(a, k, k));
    if (k + 1 == n) break;
    scalar* const row = AT(row_reflections, k + 1, k);
    for (int64_t j = k + 1; j < n; ++j) row[j - k - 1] = conjugate(ELEMENT(a, k, j));
    row_taus[k] = make_reflection(n - k - 1, row);
    e[k] = real_part(row[0]);
    reflect_right(row, row_taus[k], part_from(a, k + 1, k + 1), row_taus + n);
  }
  if (u.rows == 0) return;
  form_product(a, column_taus, n, 0, u);
  form_product(row_reflections, row_taus, n - 1, 1, v);
}

/* For m >= n. Returns whether it converged. Room for n + 3 rows and a column follows `a`. */
static int singular_values(matrix a, real* d, matrix u, matrix v) {
  const int64_t n = a.columns;
  if (n == 0) {
    set_identity(u);
    return 1;
  }
  real* const e = (real*)AT(a, 0, n);
  const real undo = normalize(a);
  reduce_to_bidiagonal(a, d, e, u, v, AT(a, 0, n) + n);
  const int converged = !is_nan(undo) && diagonalize_bidiagonal(n, d, e, u, v);
  for (int64_t k = 0; k < n; ++k) {
    if (d[k] < 0 && v.rows > 0) scale_by_real(v.rows, -1, AT(v, 0, k));
    d[k] = magnitude(d[k]) * undo;
  }
  sort_values(n, d, -1, u, v);
  return converged;
}

#endif
