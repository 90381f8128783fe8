/* Factorisations and solves by elimination. A failure shows in the result, as NaN or a zero pivot. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_ELIMINATION_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_ELIMINATION_H

#include "scalars.h"

INLINED void cholesky(matrix a) {
  const int64_t n = a.rows;
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t k = 0; k < j; ++k)
      add_multiple(n - j, negated(conjugate(ELEMENT(a, j, k))), AT(a, j, k), AT(a, j, j));
    const real diagonal = root(real_part(ELEMENT(a, j, j)));
    scale_by_real(n - j, 1 / diagonal, AT(a, j, j));
    ELEMENT(a, j, j) = from_real(diagonal);
    clear(j, AT(a, 0, j));
  }
}

INLINED void lu(matrix a, int32_t* pivots, int32_t* permutation) {
  for (int64_t i = 0; i < a.rows; ++i) permutation[i] = (int32_t)i;
  for (int64_t k = 0; k < lesser(a.rows, a.columns); ++k) {
    scalar* const column = AT(a, 0, k);
    int64_t pivot = k;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      if (rough_size(column[i]) > rough_size(column[pivot])) pivot = i;
    }
    pivots[k] = (int32_t)pivot;
    EXCHANGE(int32_t, permutation[k], permutation[pivot]);
    if (pivot != k) exchange_rows(a, k, pivot);
    const real size = rough_size(column[k]);
    if (is_moderate(size)) {
      scale(a.rows - k - 1, over(from_real(1), column[k]), column + k + 1);
    } else {
      for (int64_t i = k + 1; i < a.rows && size != 0; ++i) column[i] = over(column[i], column[k]);
    }
    for (int64_t j = k + 1; j < a.columns; ++j)
      add_multiple(a.rows - k - 1, negated(ELEMENT(a, k, j)), column + k + 1, AT(a, k + 1, j));
  }
}

/* With a lower triangle. */
INLINED void triangular_solve(matrix a, int has_unit_diagonal, matrix x) {
  /* Several right-hand sides take each step together, so that one's latency hides behind the others'. */
  enum { TOGETHER = 8 };
  for (int64_t first = 0; first < x.columns; first += TOGETHER) {
    for (int64_t k = 0; k < a.rows; ++k) {
      for (int64_t j = first; j < lesser(first + TOGETHER, x.columns); ++j) {
        if (!has_unit_diagonal) ELEMENT(x, k, j) = over(ELEMENT(x, k, j), ELEMENT(a, k, k));
        add_multiple(a.rows - k - 1, negated(ELEMENT(x, k, j)), AT(a, k + 1, k), AT(x, k + 1, j));
      }
    }
  }
}

/* With partial pivoting, which gives the upper factor a `second` diagonal. Returns the first row whose pivot
 * is zero, counted from 1, or else 0. */
static int32_t tridiagonal_solve(const scalar* below, scalar* diagonal, scalar* above, scalar* second,
                                 matrix x) {
  const int64_t m = x.rows;
  for (int64_t k = 0; k + 1 < m; ++k) {
    scalar eliminated = below[k + 1];
    second[k] = from_real(0);
    if (rough_size(eliminated) > rough_size(diagonal[k])) {
      EXCHANGE(scalar, diagonal[k], eliminated);
      EXCHANGE(scalar, above[k], diagonal[k + 1]);
      if (k + 2 < m) EXCHANGE(scalar, second[k], above[k + 1]);
      exchange_rows(x, k, k + 1);
    }
    const scalar factor = over(eliminated, diagonal[k]);
    diagonal[k + 1] = minus_product(diagonal[k + 1], factor, above[k]);
    above[k + 1] = minus_product(above[k + 1], factor, second[k]);
    for (int64_t j = 0; j < x.columns; ++j)
      ELEMENT(x, k + 1, j) = minus_product(ELEMENT(x, k + 1, j), factor, ELEMENT(x, k, j));
  }
  int32_t singular = 0;
  for (int64_t k = m - 1; k >= 0; --k) {
    if (is_zero(diagonal[k])) singular = (int32_t)(k + 1);
    for (int64_t j = 0; j < x.columns; ++j) {
      scalar rest = ELEMENT(x, k, j);
      if (k + 1 < m) rest = minus_product(rest, above[k], ELEMENT(x, k + 1, j));
      if (k + 2 < m) rest = minus_product(rest, second[k], ELEMENT(x, k + 2, j));
      ELEMENT(x, k, j) = over(rest, diagonal[k]);
    }
  }
  return singular;
}

#endif
