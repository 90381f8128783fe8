/* Reductions to a band. They are bound by memory, so each step passes over the matrix once: it finishes the
 * update of the step before while it finds the products for its own. */
#ifndef FERRULE_RUNTIME_DENSE_BANDS_H
#define FERRULE_RUNTIME_DENSE_BANDS_H

#include "reflections.h"

/* `x` in the rows after `last`, and zeros in the others; `top` is the row of its first lane. */
INLINED lanes only_after(int64_t last, int64_t top, lanes x) {
  return choose(row_numbers(0) > as_number(last - top), x, splat(0));
}

/* Columns that pass through the registers together. */
enum { SYMMETRIC_COLUMNS = LANES == 1 ? 1 : HAS_MANY_REGISTERS && LANES >= 4 ? 4 : 2, GENERAL_COLUMNS = 4 };

/* For a few columns of a symmetric matrix: `a -= v w^T + w v^T`, and then `y += a u`. */
INLINED void update_symmetric(padded a, int64_t first, const number* v, const number* w, const number* u,
                              number* y) {
  const int64_t top = vector_start(first);
  lanes vs[SYMMETRIC_COLUMNS];
  lanes ws[SYMMETRIC_COLUMNS];
  lanes us[SYMMETRIC_COLUMNS];
  lanes sums[SYMMETRIC_COLUMNS];
  /* The square on the diagonal is kept whole, and exactly symmetric, so these products are not fused. */
  UNROLLED for (int j = 0; j < SYMMETRIC_COLUMNS; ++j) {
    vs[j] = splat(v[first + j]);
    ws[j] = splat(w[first + j]);
    us[j] = splat(u[first + j]);
    const lanes one = unfused(load(v + top) * ws[j]);
    const lanes other = unfused(load(w + top) * vs[j]);
    const lanes updated = load(at(a, top, first + j)) - (one + other);
    store(at(a, top, first + j), updated);
    sums[j] = updated * load(u + top);
  }
  for (int64_t i = top + LANES; i < a.rows; i += LANES) {
    const lanes v_rows = load(v + i);
    const lanes w_rows = load(w + i);
    const lanes u_rows = load(u + i);
    lanes y_rows = load(y + i);
    UNROLLED for (int j = 0; j < SYMMETRIC_COLUMNS; ++j) {
      const lanes updated = load(at(a, i, first + j)) - v_rows * ws[j] - w_rows * vs[j];
      store(at(a, i, first + j), updated);
      sums[j] += updated * u_rows;
      y_rows += updated * us[j];
    }
    store(y + i, y_rows);
  }
  lanes y_rows = load(y + top);
  const lanes column = row_numbers(top - first);
  UNROLLED for (int j = 0; j < SYMMETRIC_COLUMNS; ++j) {
    y_rows += choose(column == as_number(j), splat(sum_of(sums[j])), splat(0));
  }
  store(y + top, y_rows);
}

/* `a` has its lower triangle and the whole squares on its diagonal, and is padded with columns of zeros. */
static void reduce_symmetric(padded a, const reflections* all, number* diagonal, number* beside,
                             scratch room) {
  const int64_t n = a.rows;
  const padded vectors = take_zeros(&room, n, 3);
  number* w = at(vectors, 0, 0);
  number* y = at(vectors, 0, 1);
  number* column = at(vectors, 0, 2);
  const number* v = w;
  for (int64_t k = 0; k < n; ++k) {
    for (int64_t i = vector_start(k); i < n; i += LANES) {
      store(column + i, load(at(a, i, k)) - load(v + i) * w[k] - load(w + i) * v[k]);
      store(y + i, splat(0));
    }
    diagonal[k] = column[k];
    if (k + 1 == n) break;
    beside[k] = make_reflection(all, k, column, k + 1).head;
    const number* u = at(all->vectors, 0, k);
    /* Going to and fro, a step starts on the columns that the one before left in the cache. */
    const int64_t first = (k + 1) & -SYMMETRIC_COLUMNS;
    const int64_t last = (n - 1) & -SYMMETRIC_COLUMNS;
    for (int64_t j = first; j <= last; j += SYMMETRIC_COLUMNS)
      update_symmetric(a, k % 2 == 0 ? j : first + last - j, v, w, u, y);
    const int64_t top = vector_start(k + 1);
    store(y + top, only_after(k, top, load(y + top)));
    const number tau = all->taus[k];
    const number along_u = tau * dot(y + top, u + top, n - top) / 2;
    for (int64_t i = top; i < n; i += LANES) store(w + i, (load(y + i) - along_u * load(u + i)) * tau);
    v = u;
  }
}

/* A step of the reduction to two diagonals leaves `a -= u y^T + x v^T` to the next. */
typedef struct {
  const number* u;
  number* y;
  number* x;
  const number* v;
} pending_update;

/* For a few columns: finishes the update; then finds what the reflection `u` makes of `y`, and of row `k`;
 * and adds the columns, weighted by that row past its head, to `weighted`. */
INLINED void update_general(padded a, int64_t first, pending_update pending, int64_t k, const number* u,
                            number tau, number* row, number* weighted) {
  lanes ys[GENERAL_COLUMNS];
  lanes vs[GENERAL_COLUMNS];
  lanes sums[GENERAL_COLUMNS];
  UNROLLED for (int j = 0; j < GENERAL_COLUMNS; ++j) {
    ys[j] = splat(pending.y[first + j]);
    vs[j] = splat(first + j < a.columns ? pending.v[first + j] : 0);
    sums[j] = splat(0);
  }
  for (int64_t i = vector_start(k); i < a.rows; i += LANES) {
    const lanes old_rows = load(pending.u + i);
    const lanes x_rows = load(pending.x + i);
    const lanes u_rows = load(u + i);
    UNROLLED for (int j = 0; j < GENERAL_COLUMNS; ++j) {
      const lanes updated = load(at(a, i, first + j)) - old_rows * ys[j] - x_rows * vs[j];
      store(at(a, i, first + j), updated);
      sums[j] += updated * u_rows;
    }
  }
  UNROLLED for (int j = 0; j < GENERAL_COLUMNS; ++j) {
    pending.y[first + j] = tau * sum_of(sums[j]);
    row[first + j] = *at(a, k, first + j) - pending.y[first + j];
    sums[j] = splat(first + j == k + 1 ? 0 : row[first + j]);
  }
  for (int64_t i = vector_start(k); i < a.rows; i += LANES) {
    lanes total = load(weighted + i);
    UNROLLED for (int j = 0; j < GENERAL_COLUMNS; ++j) total += load(at(a, i, first + j)) * sums[j];
    store(weighted + i, total);
  }
}

/* `a` is tall, and is followed by `GENERAL_COLUMNS` columns of zeros. The band is the upper one. */
static void reduce_general(padded a, const reflections* left, const reflections* right, number* diagonal,
                           number* beside, scratch room) {
  const int64_t m = a.rows;
  const int64_t n = a.columns;
  const padded columns = take_zeros(&room, m, 2);
  const padded rows = take_zeros(&room, n + GENERAL_COLUMNS, 2);
  number* weighted = at(columns, 0, 1);
  number* row = at(rows, 0, 1);
  pending_update pending = {columns.data, rows.data, columns.data, rows.data};
  for (int64_t k = 0; k < n; ++k) {
    const int64_t top = vector_start(k);
    for (int64_t i = top; i < m; i += LANES) {
      store(at(a, i, k),
            load(at(a, i, k)) - load(pending.u + i) * pending.y[k] - load(pending.x + i) * pending.v[k]);
      store(weighted + i, splat(0));
    }
    diagonal[k] = make_reflection(left, k, at(a, 0, k), k).head;
    if (k + 1 == n) break;
    const number* u = at(left->vectors, 0, k);
    const int64_t last = k + 1 + ((n - k - 2) & -GENERAL_COLUMNS);
    for (int64_t j = k + 1; j <= last; j += GENERAL_COLUMNS)
      update_general(a, k % 2 == 0 ? j : k + 1 + last - j, pending, k, u, left->taus[k], row, weighted);
    const reflected made = make_reflection(right, k, row, k + 1);
    beside[k] = made.head;
    const number* v = at(right->vectors, 0, k);
    if (made.factor == 0) {
      const padded later = block_from(a, top, k + 2);
      clear_vectors(weighted + top, m - top);
      subtract_columns(weighted + top, &later, v + k + 2, 1, -1);
    }
    const number factor = made.factor == 0 ? 1 : made.factor;
    const int64_t start = vector_start(k + 1);
    const number along_u = dot(pending.y + start, v + start, n - start);
    for (int64_t i = top; i < m; i += LANES) {
      const lanes product = load(at(a, i, k + 1)) + load(weighted + i) * factor;
      store(pending.x + i, only_after(k, i, (product - load(u + i) * along_u) * right->taus[k]));
    }
    pending.u = u;
    pending.v = v;
  }
}

#endif
