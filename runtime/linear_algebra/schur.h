/* The Schur form of a general matrix. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_SCHUR_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_SCHUR_H

#include "schur_steps.h"
#include "spectra.h"

/* Of the element left of the diagonal in row k. */
INLINED int is_negligible(matrix h, int64_t k) {
  real nearby = rough_size(ELEMENT(h, k - 1, k - 1)) + rough_size(ELEMENT(h, k, k));
  if (nearby == 0) {
    nearby = (k > 1 ? rough_size(ELEMENT(h, k - 1, k - 2)) : 0) +
             (k + 1 < h.rows ? rough_size(ELEMENT(h, k + 1, k)) : 0);
  }
  return rough_size(ELEMENT(h, k, k - 1)) <= EPSILON * nearby + root(TINY);
}

/* Replaces h by z^H h z, which is triangular but for 2 x 2 blocks where a real matrix has complex
 * eigenvalues. `work` has room for two columns. */
static int reduce_to_schur(matrix h, matrix z, scalar* work) {
  const int64_t n = h.rows;
  reduce_to_hessenberg(h, work, work + n);
  if (z.rows > 0) form_product(h, work, n - 1, 1, z);
  for (int64_t j = 0; j + 2 < n; ++j) clear(n - j - 2, AT(h, j + 2, j));
  for (int64_t last = n - 1, steps = 0; last > 0;) {
    int64_t first = last;
    while (first > 0 && !is_negligible(h, first)) --first;
    if (first > 0) ELEMENT(h, first, first - 1) = from_real(0);
    if (first == last || (!FERRULE_COMPLEX && first + 1 == last)) {
#if !FERRULE_COMPLEX
      if (first < last) standardize_block(h, z, first);
#endif
      last = first - 1;
      steps = 0;
      continue;
    }
    if (++steps > MOST_QR_STEPS * (n > 10 ? n : 10)) return 0;
    /* The usual shifts can cycle, as on a permutation matrix; an arbitrary one breaks the cycle. */
    const real odd_shift = steps % 10 == 0 ? (real)0.75 * rough_size(ELEMENT(h, last, last - 1)) : 0;
    /* The eigenvalues alone need nothing beside the block. */
    const int64_t skipped = z.rows == 0 ? first : 0;
    const int64_t order = z.rows == 0 ? last + 1 - first : n;
    const matrix part = part_of(h, skipped, skipped, order, order);
#if FERRULE_COMPLEX
    complex_step(part, z, first - skipped, last - skipped, odd_shift);
#else
    real_step(part, z, first - skipped, last - skipped, odd_shift, work);
#endif
  }
  return 1;
}

/* Of a conjugate pair, the one with the positive imaginary part comes first. */
static void read_eigenvalues(matrix h, complex_number* values) {
  for (int64_t k = 0; k < h.rows; ++k) values[k] = as_complex(ELEMENT(h, k, k));
  for (int64_t k = 0; k + 1 < h.rows; ++k) {
    if (is_zero(ELEMENT(h, k + 1, k))) continue;
    values[k].im = root(size_of(ELEMENT(h, k, k + 1))) * root(size_of(ELEMENT(h, k + 1, k)));
    values[k + 1].im = -values[k].im;
  }
}

/* Returns whether it converged. */
static int schur(matrix h, matrix z, complex_number* values, scalar* work) {
  if (h.rows == 0) return 1;
  const real undo = normalize(h);
  const int converged = !is_nan(undo) && reduce_to_schur(h, z, work);
  scale_by_real(h.rows * h.columns, undo, h.data);
  read_eigenvalues(h, values);
  return converged;
}

#endif
