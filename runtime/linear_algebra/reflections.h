/* Householder reflections I - tau v v^H, and the reductions made of them. As in LAPACK, v begins with a 1
 * that is not stored, and lies where it has made zeros. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_REFLECTIONS_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_REFLECTIONS_H

#include "scalars.h"

/* Returns the tau whose reflection, conjugated, takes x to a real multiple of the first axis. That multiple
 * replaces x[0], and v the rest. */
static scalar make_reflection(int64_t count, scalar* x) {
  real tail = norm(count - 1, x + 1);
  if (tail == 0 && imaginary_part(x[0]) == 0) return from_real(0);
  const real lift = lift_for(tail + rough_size(x[0]));
  if (lift != 1) {
    scale_by_real(count, lift, x);
    tail = norm(count - 1, x + 1);
  }
  const scalar head = x[0];
  const real beta = -with_sign_of(hypotenuse(size_of(head), tail), real_part(head));
  for (int64_t i = 1; i < count; ++i) x[i] = over(x[i], subtract(head, from_real(beta)));
  x[0] = from_real(beta / lift);
  return over_real(subtract(from_real(beta), head), beta);
}

/* a = (I - tau v v^H) a */
static void reflect_left(const scalar* v, scalar tau, matrix a) {
  if (is_zero(tau)) return;
  for (int64_t j = 0; j < a.columns; ++j) {
    scalar* const column = AT(a, 0, j);
    const scalar weight = times(tau, add(column[0], inner_product(a.rows - 1, v + 1, column + 1)));
    column[0] = subtract(column[0], weight);
    add_multiple(a.rows - 1, negated(weight), v + 1, column + 1);
  }
}

/* a = a (I - tau v v^H), with room in `work` for a column. */
static void reflect_right(const scalar* v, scalar tau, matrix a, scalar* work) {
  if (is_zero(tau)) return;
  copy(a.rows, a.data, work);
  for (int64_t j = 1; j < a.columns; ++j) add_multiple(a.rows, v[j], AT(a, 0, j), work);
  for (int64_t j = 0; j < a.columns; ++j)
    add_multiple(a.rows, j == 0 ? negated(tau) : times(negated(tau), conjugate(v[j])), work, AT(a, 0, j));
}

/* Multiplies out `count` reflections, of which the k-th lies in column k from row k + shift on. */
static void form_product(matrix reflections, const scalar* taus, int64_t count, int64_t shift, matrix q) {
  set_identity(q);
  for (int64_t k = count - 1; k >= 0; --k)
    reflect_left(AT(reflections, k + shift, k), taus[k], part_from(q, k + shift, k + shift));
}

INLINED scalar eliminate_column(matrix a, int64_t k) {
  const scalar tau = make_reflection(a.rows - k, AT(a, k, k));
  if (k + 1 < a.columns) reflect_left(AT(a, k, k), conjugate(tau), part_from(a, k, k + 1));
  return tau;
}

INLINED void qr(matrix a, scalar* taus) {
  for (int64_t k = 0; k < lesser(a.rows, a.columns); ++k) taus[k] = eliminate_column(a, k);
}

INLINED void bring_forward(matrix a, int32_t* order, int64_t from, int64_t to) {
  exchange_columns(a, from, to);
  EXCHANGE(int32_t, order[from], order[to]);
}

/* The columns that are `marked` come first; then always the longest that remains. */
static void pivoted_qr(matrix a, const int32_t* marked, int32_t* order, scalar* taus) {
  int64_t leading = 0;
  for (int64_t j = 0; j < a.columns; ++j) {
    order[j] = (int32_t)j;
    if (marked[j] != 0) bring_forward(a, order, j, leading++);
  }
  for (int64_t k = 0; k < lesser(a.rows, a.columns); ++k) {
    int64_t longest = k;
    real length = -1;
    for (int64_t j = k; j < a.columns && k >= leading; ++j) {
      const real candidate = norm(a.rows - k, AT(a, k, j));
      if (candidate > length) longest = j;
      length = larger(length, candidate);
    }
    bring_forward(a, order, longest, k);
    taus[k] = eliminate_column(a, k);
  }
}

static void reduce_to_hessenberg(matrix a, scalar* taus, scalar* work) {
  for (int64_t k = 0; k + 1 < a.rows; ++k) {
    scalar* const v = AT(a, k + 1, k);
    taus[k] = make_reflection(a.rows - k - 1, v);
    reflect_right(v, taus[k], part_from(a, 0, k + 1), work);
    reflect_left(v, conjugate(taus[k]), part_from(a, k + 1, k + 1));
  }
}

/* Reflects the lower triangle of a Hermitian matrix on both sides; here the 1 of v is stored. With
 * w = tau A v - (tau/2) (tau A v . v) v, the result is A - v w^H - w v^H. */
static void reflect_hermitian(const scalar* v, scalar tau, matrix a, scalar* w) {
  const int64_t count = a.rows;
  clear(count, w);
  for (int64_t j = 0; j < count; ++j) {
    const scalar* const below = AT(a, j + 1, j);
    const scalar from_below = inner_product(count - j - 1, below, v + j + 1);
    w[j] = add(plus_multiple(w[j], v[j], real_part(ELEMENT(a, j, j))), from_below);
    add_multiple(count - j - 1, v[j], below, w + j + 1);
  }
  scale(count, tau, w);
  add_multiple(count, times_real(times(tau, inner_product(count, w, v)), (real)-0.5), v, w);
  for (int64_t j = 0; j < count; ++j) {
    add_multiple(count - j, negated(conjugate(w[j])), v + j, AT(a, j, j));
    add_multiple(count - j, negated(conjugate(v[j])), w + j, AT(a, j, j));
  }
}

/* Reads and writes only the lower triangle of a Hermitian matrix. */
static void reduce_to_tridiagonal(matrix a, real* diagonal, real* beside, scalar* taus, scalar* work) {
  for (int64_t k = 0; k < a.rows; ++k) {
    diagonal[k] = real_part(ELEMENT(a, k, k));
    ELEMENT(a, k, k) = from_real(diagonal[k]);
    if (k + 1 == a.rows) break;
    scalar* const v = AT(a, k + 1, k);
    taus[k] = make_reflection(a.rows - k - 1, v);
    beside[k] = real_part(v[0]);
    v[0] = from_real(1);
    reflect_hermitian(v, taus[k], part_from(a, k + 1, k + 1), work);
    v[0] = from_real(beside[k]);
  }
}

#endif
