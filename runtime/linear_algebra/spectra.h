/* The Hermitian eigenproblem and the singular value decomposition: a reduction to a real band, then shifted
 * QR steps that chase a bulge down it. A matrix of vectors that are not wanted has no rows. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_SPECTRA_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_SPECTRA_H

#include "reflections.h"

/* Steps allowed for each eigenvalue; two or three are usual. */
enum { MOST_STEPS = 40 };

typedef struct {
  real length, c, s;
} rotation;

/* c x + s y = length, and c y - s x = 0. */
INLINED rotation rotation_of(real x, real y) {
  rotation turn = {hypotenuse(x, y), 1, 0};
  if (turn.length == 0) return turn;
  const real lift = lift_for(turn.length);
  const real lifted = lift == 1 ? turn.length : hypotenuse(x * lift, y * lift);
  turn.c = x * lift / lifted;
  turn.s = y * lift / lifted;
  return turn;
}

INLINED void rotate_columns(rotation turn, matrix a, int64_t first, int64_t second) {
  if (a.rows == 0) return;
  rotate_reals(a.rows * PARTS, (real*)AT(a, 0, first), (real*)AT(a, 0, second), turn.c, turn.s);
}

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

/* The eigenvalue of [a b; b d] that is nearer to d. */
static real nearer_eigenvalue(real a, real b, real d) {
  const real half = (a - d) / 2;
  return b == 0 ? d : d - b * (b / (half + with_sign_of(hypotenuse(half, b), half)));
}

/* The start of the unreduced block of a band that ends at `last`; an entry too small to matter ends a block.
 */
static int64_t block_start(const real* d, real* e, int64_t last) {
  int64_t first = last;
  while (first > 0 &&
         magnitude(e[first - 1]) > EPSILON / 2 * (magnitude(d[first - 1]) + magnitude(d[first])) + root(TINY))
    --first;
  if (first > 0) e[first - 1] = 0;
  return first;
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

static void tridiagonal_step(real* d, real* e, int64_t first, int64_t last, matrix vectors) {
  real x = d[first] - nearer_eigenvalue(d[last - 1], e[last - 1], d[last]);
  real bulge = e[first];
  for (int64_t k = first; k < last; ++k) {
    const rotation turn = rotation_of(x, bulge);
    if (k > first) e[k - 1] = turn.length;
    const real mixed = (d[k + 1] - d[k]) * turn.s + 2 * turn.c * e[k];
    d[k] += turn.s * mixed;
    d[k + 1] -= turn.s * mixed;
    x = e[k] = turn.c * mixed - e[k];
    if (k + 1 < last) {
      bulge = turn.s * e[k + 1];
      e[k + 1] *= turn.c;
    }
    rotate_columns(turn, vectors, k, k + 1);
  }
}

static int diagonalize_tridiagonal(int64_t n, real* d, real* e, matrix vectors) {
  for (int64_t last = n - 1, steps = 0; last > 0;) {
    const int64_t first = block_start(d, e, last);
    if (first == last) {
      --last;
      continue;
    }
    if (++steps > MOST_STEPS * n) return 0;
    tridiagonal_step(d, e, first, last, vectors);
  }
  return 1;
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

/* With a zero at d[zero], rotates the rest of its row, or of the last column, away. */
static void isolate_zero(real* d, real* e, int64_t first, int64_t zero, int64_t last, matrix u, matrix v) {
  const int along_row = zero < last;
  real stray = 0;
  EXCHANGE(real, stray, e[along_row ? zero : last - 1]);
  d[zero] = 0;
  for (int64_t k = along_row ? zero + 1 : last - 1; k >= first && k <= last; k += along_row ? 1 : -1) {
    const rotation turn = rotation_of(d[k], stray);
    d[k] = turn.length;
    rotate_columns(turn, along_row ? u : v, k, zero);
    if (k == (along_row ? last : first)) break;
    real* const next = e + (along_row ? k : k - 1);
    stray = -turn.s * *next;
    *next *= turn.c;
  }
}

static void bidiagonal_step(real* d, real* e, int64_t first, int64_t last, matrix u, matrix v) {
  const real before = last - 1 > first ? e[last - 2] : 0;
  const real shift = nearer_eigenvalue(d[last - 1] * d[last - 1] + before * before, d[last - 1] * e[last - 1],
                                       d[last] * d[last] + e[last - 1] * e[last - 1]);
  real x = d[first] * d[first] - shift;
  real bulge = d[first] * e[first];
  for (int64_t k = first; k < last; ++k) {
    const rotation right = rotation_of(x, bulge);
    if (k > first) e[k - 1] = right.length;
    const rotation left = rotation_of(right.c * d[k] + right.s * e[k], right.s * d[k + 1]);
    const real upper = right.c * e[k] - right.s * d[k];
    const real lower = right.c * d[k + 1];
    d[k] = left.length;
    x = e[k] = left.c * upper + left.s * lower;
    d[k + 1] = left.c * lower - left.s * upper;
    if (k + 1 < last) {
      bulge = left.s * e[k + 1];
      e[k + 1] *= left.c;
    }
    rotate_columns(right, v, k, k + 1);
    rotate_columns(left, u, k, k + 1);
  }
}

static int diagonalize_bidiagonal(int64_t n, real* d, real* e, matrix u, matrix v) {
  const real negligible = EPSILON * EPSILON * larger(largest_magnitude(n, d), largest_magnitude(n - 1, e));
  for (int64_t last = n - 1, steps = 0; last > 0;) {
    const int64_t first = block_start(d, e, last);
    if (first == last) {
      --last;
      continue;
    }
    if (++steps > MOST_STEPS * n) return 0;
    int64_t zero = last;
    while (zero >= first && magnitude(d[zero]) > negligible) --zero;
    if (zero >= first) {
      isolate_zero(d, e, first, zero, last, u, v);
    } else {
      bidiagonal_step(d, e, first, last, u, v);
    }
  }
  return 1;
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
