/* The eigenvalues and eigenvectors of a general matrix, from its Schur form. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_EIGENVECTORS_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_EIGENVECTORS_H

#include "schur.h"

/* Scales rows and columns by powers of two until each pair is of like size, which can make the eigenvalues
 * far less sensitive to rounding. Afterwards a is diag(1/factors) a diag(factors). */
static void balance(matrix a, real* factors) {
  for (int64_t k = 0; k < a.rows; ++k) factors[k] = 1;
  for (int pass = 0, changed = 1; changed && pass < MOST_QR_STEPS; ++pass) {
    changed = 0;
    for (int64_t k = 0; k < a.rows; ++k) {
      real row = 0;
      for (int64_t j = 0; j < a.rows; ++j) row = hypotenuse(row, size_of(ELEMENT(a, k, j)));
      const real column = norm(a.rows, AT(a, 0, k));
      if (!(row > TINY && column > TINY)) continue;
      real factor = 1;
      while (column * factor * 2 < row / factor) factor *= 2;
      while (column * factor > 2 * row / factor) factor /= 2;
      if (column * factor + row / factor >= (real)0.95 * (column + row)) continue;
      changed = 1;
      factors[k] *= factor;
      scale_by_real(a.rows, factor, AT(a, 0, k));
      for (int64_t j = 0; j < a.rows; ++j) ELEMENT(a, k, j) = over_real(ELEMENT(a, k, j), factor);
    }
  }
}

/* The matrix q t q^H, with a triangular t. */
typedef struct {
  complex_matrix t, q;
  complex_number* work; /* Room for a column. */
} triangular_form;

/* Of z h z^H, whose eigenvalues are given. It lies in `room`, which has 2n + 1 columns. */
static triangular_form make_triangular(matrix h, matrix z, const complex_number* values,
                                       complex_number* room) {
  const int64_t n = h.rows;
  const complex_matrix t = {room, n, n, n};
  const complex_matrix q = {AT(t, 0, n), n, n, n};
  for (int64_t i = 0; i < n * n; ++i) {
    t.data[i] = as_complex(h.data[i]);
    q.data[i] = as_complex(z.data[i]);
  }
  for (int64_t k = 0; k + 1 < n; ++k) {
    if (is_zero(ELEMENT(h, k + 1, k))) continue;
    turn_plane(t, q, k, complex_subtract(values[k], ELEMENT(t, k + 1, k + 1)), ELEMENT(t, k + 1, k), k,
               k + 2);
  }
  const triangular_form form = {t, q, AT(q, 0, n)};
  return form;
}

/* The k-th right or left eigenvector. */
static void triangular_eigenvector(const triangular_form* form, int64_t k, int left, complex_number* vector) {
  const complex_matrix t = form->t;
  complex_number* const x = form->work;
  const int64_t n = t.rows;
  const real least_gap = larger(EPSILON * complex_rough_size(ELEMENT(t, k, k)), root(TINY));
  complex_clear(n, x);
  x[k] = complex_of(1, 0);
  for (int64_t i = k; i >= 0 && i < n; i += left ? 1 : -1) {
    if (i != k) {
      complex_number gap = complex_subtract(ELEMENT(t, k, k), ELEMENT(t, i, i));
      if (complex_rough_size(gap) < least_gap) gap = complex_of(least_gap, 0);
      x[i] = left ? complex_over(complex_inner_product(i - k, AT(t, k, i), x + k), complex_conjugate(gap))
                  : complex_over(x[i], gap);
      if (complex_rough_size(x[i]) > 1 / EPSILON) complex_scale_by_real(n, 1 / complex_rough_size(x[i]), x);
    }
    if (!left) complex_add_multiple(i, x[i], AT(t, 0, i), x);
  }
  complex_clear(n, vector);
  for (int64_t j = left ? k : 0; j < (left ? n : k + 1); ++j)
    complex_add_multiple(n, x[j], AT(form->q, 0, j), vector);
}

/* To unit length, with the largest element real. */
static void standardize_vector(int64_t n, complex_number* vector) {
  int64_t largest = 0;
  for (int64_t i = 1; i < n; ++i) {
    if (complex_magnitude(vector[i]) > complex_magnitude(vector[largest])) largest = i;
  }
  const complex_number turn =
      complex_over_real(complex_conjugate(vector[largest]), complex_magnitude(vector[largest]));
  complex_scale(n, complex_over_real(turn, complex_norm(n, vector)), vector);
  vector[largest].im = 0;
}

/* All right or left eigenvectors of the matrix that was balanced by `factors`. */
static void find_eigenvectors(const triangular_form* form, const complex_number* values, const real* factors,
                              int left, complex_number* vectors) {
  const int64_t n = form->t.rows;
  for (int64_t k = 0; k < n; ++k) {
    complex_number* const vector = vectors + k * n;
    if (!FERRULE_COMPLEX && values[k].im < 0) {
      for (int64_t i = 0; i < n; ++i) vector[i] = complex_conjugate(vector[i - n]);
      continue;
    }
    triangular_eigenvector(form, k, left, vector);
    for (int64_t i = 0; i < n; ++i)
      vector[i] = left ? complex_over_real(vector[i], factors[i]) : complex_times_real(vector[i], factors[i]);
    standardize_vector(n, vector);
    if (FERRULE_COMPLEX || values[k].im != 0) continue;
    /* Beside a repeated eigenvalue, the imaginary part need not be small. */
    for (int64_t i = 0; i < n; ++i) vector[i].im = 0;
    standardize_vector(n, vector);
  }
}

/* Returns whether it converged. `vectors` are the right and the left ones, each null if it is not wanted.
 * Room for n + 3 columns follows `h`. */
static int general_eigen(matrix h, complex_number* values, complex_number* const* vectors,
                         complex_number* room) {
  const int64_t n = h.rows;
  if (n == 0) return 1;
  const matrix z = matrix_of(AT(h, 0, n), vectors[0] || vectors[1] ? n : 0, n);
  real* const factors = (real*)AT(h, 0, 2 * n);
  const real undo = normalize(h);
  if (!is_nan(undo)) balance(h, factors);
  const int converged = !is_nan(undo) && reduce_to_schur(h, z, AT(h, 0, 2 * n + 1));
  read_eigenvalues(h, values);
  if (converged && z.rows > 0) {
    const triangular_form form = make_triangular(h, z, values, room);
    for (int side = 0; side < 2; ++side) {
      if (vectors[side]) find_eigenvectors(&form, values, factors, side, vectors[side]);
    }
  }
  for (int side = 0; side < 2 && !converged; ++side) {
    if (vectors[side]) complex_clear(n * n, vectors[side]);
  }
  complex_scale_by_real(n, undo, values);
  return converged;
}

#endif
