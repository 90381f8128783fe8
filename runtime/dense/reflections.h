/* Householder reflections, in blocks, and the QR factors. */
#ifndef FERRULE_RUNTIME_DENSE_REFLECTIONS_H
#define FERRULE_RUNTIME_DENSE_REFLECTIONS_H

#include "products.h"

/* The k-th is I - tau v v^T, with `v` in column k of `vectors`, written out: zeros from the start of its
 * block, then a 1 in row k or k + 1. */
typedef struct {
  padded vectors;
  number* taus;
} reflections;

INLINED reflections take_reflections(scratch* room, int64_t rows, int64_t count) {
  reflections all;
  all.vectors = take_matrix(room, rows, count);
  all.taus = take_numbers(room, count);
  return all;
}

/* For numbers whose squares are not safe. Returns the tau whose reflection takes `x` to a multiple of the
 * first axis. That multiple replaces `x[0]`, and `v` the rest. */
OUT_OF_LINE number make_reflection_with_care(number* x, int64_t count) {
  number tail = norm_of(x + 1, count - 1);
  if (tail == 0) return 0;
  const number lift = lift_for(tail + magnitude(x[0]));
  if (lift != 1) {
    scale_numbers(x, count, lift);
    tail = norm_of(x + 1, count - 1);
  }
  const number head = x[0];
  const number beta = -with_sign_of(hypotenuse(magnitude(head), tail), head);
  for (int64_t i = 1; i < count; ++i) x[i] /= head - beta;
  x[0] = beta / lift;
  return (beta - head) / beta;
}

typedef struct {
  number head;   /* What the column becomes. */
  number factor; /* What its tail was multiplied by; 0 if that is no ordinary number. */
} reflected;

/* Makes reflection `k`, which clears what follows `x[head]`. */
OUT_OF_LINE reflected make_reflection(const reflections* all, int64_t k, const number* x, int64_t head) {
  const int64_t rows = all->vectors.rows;
  const int64_t top = vector_start(head);
  const int64_t block_start = k & -DENSE_REFLECTION_BLOCK;
  const lanes row = row_numbers(0) - as_number(head - top);
  const lanes first = choose(row > 0, load(x + top), splat(0));
  const int64_t rest = top + LANES;
  number* v = at(all->vectors, 0, k);
  clear_vectors(v + block_start, top - block_start);
  const number tail = sum_of(first * first) + dot(x + rest, x + rest, rows - rest);
  const number squares = tail + x[head] * x[head];
  if (tail > TINY && squares < 1 / TINY) {
    const number beta = -with_sign_of(root(squares), x[head]);
    const reflected made = {beta, 1 / (x[head] - beta)};
    all->taus[k] = (beta - x[head]) / beta;
    store(v + top, choose(row == 0, splat(1), first * made.factor));
    for (int64_t i = rest; i < rows; i += LANES) store(v + i, load(x + i) * made.factor);
    return made;
  }
  store(v + top, first);
  copy_vectors(x + rest, v + rest, rows - rest);
  v[head] = x[head];
  all->taus[k] = make_reflection_with_care(v + head, rows - head);
  const reflected made = {v[head], 0};
  v[head] = 1;
  return made;
}

/* `c = (I - tau v v^T) c` */
INLINED void reflect_columns(const number* v, number tau, padded c) {
  for (int64_t first = 0; first < c.columns && tau != 0; first += SUMS_TOGETHER) {
    number* columns[SUMS_TOGETHER];
    lanes sums[SUMS_TOGETHER];
    UNROLLED for (int j = 0; j < SUMS_TOGETHER; ++j) {
      columns[j] = at(c, 0, lesser(first + j, c.columns - 1));
      sums[j] = splat(0);
    }
    for (int64_t i = 0; i < c.rows; i += LANES) {
      UNROLLED for (int j = 0; j < SUMS_TOGETHER; ++j) sums[j] += load(v + i) * load(columns[j] + i);
    }
    UNROLLED for (int j = 0; j < SUMS_TOGETHER; ++j) sums[j] = splat(tau * sum_of(sums[j]));
    for (int64_t i = 0; i < c.rows; i += LANES) {
      lanes results[SUMS_TOGETHER];
      UNROLLED for (int j = 0; j < SUMS_TOGETHER; ++j) results[j] =
          load(columns[j] + i) - sums[j] * load(v + i);
      UNROLLED for (int j = 0; j < SUMS_TOGETHER; ++j) store(columns[j] + i, results[j]);
    }
  }
}

/* Applies the product of `count` reflections from `first` on, which is I - V T V^T, or its transpose. */
OUT_OF_LINE void reflect_by_block(const reflections* all, int64_t first, int64_t count, padded whole,
                                  int transposes, scratch room) {
  const int64_t top = vector_start(first);
  const padded v = block(all->vectors, top, first, whole.rows - top, count);
  const padded c = block_from(whole, top, 0);
  /* On so little, making T would cost more than the products gain. */
  if (c.columns < count || c.rows <= DENSE_REFLECTION_BLOCK) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t k = transposes ? i : count - 1 - i;
      const int64_t row = vector_start(first + k) - top;
      reflect_columns(at(v, row, k), all->taus[first + k], block_from(c, row, 0));
    }
    return;
  }
  const padded overlaps = take_matrix(&room, count, count);
  const padded t = take_zeros(&room, count, count);
  multiply(overlaps, v, view_of(v), PRODUCT_TRANSPOSES_LEFT | PRODUCT_LOWER_PART, room);
  for (int64_t k = 0; k < count; ++k) {
    const padded known = block(t, 0, 0, k, k);
    subtract_columns(at(t, 0, k), &known, at(overlaps, k, 0), overlaps.stride, all->taus[first + k]);
    *at(t, k, k) = all->taus[first + k];
  }
  const padded projections = take_matrix(&room, count, c.columns);
  const padded weights = take_matrix(&room, count, c.columns);
  multiply(projections, v, view_of(c), PRODUCT_TRANSPOSES_LEFT, room);
  multiply(weights, t, view_of(projections), transposes ? PRODUCT_TRANSPOSES_LEFT : PRODUCT_SETS, room);
  multiply(c, v, view_of(weights), PRODUCT_SUBTRACTS, room);
}

/* `c = Q c`. If `c` is the identity, what is known to stay so is skipped. */
OUT_OF_LINE void reflect_by_all(const reflections* all, padded c, int is_identity, scratch room) {
  const int64_t count = all->vectors.columns;
  for (int64_t first = (count - 1) & -DENSE_REFLECTION_BLOCK; first >= 0; first -= DENSE_REFLECTION_BLOCK) {
    const int64_t skipped = is_identity ? first : 0;
    reflect_by_block(all, first, lesser(DENSE_REFLECTION_BLOCK, count - first),
                     block(c, 0, skipped, all->vectors.rows, c.columns - skipped), 0, room);
  }
}

/* Leaves R in the upper triangle of `a`. */
OUT_OF_LINE void factor_qr(padded a, const reflections* all, scratch room) {
  const int64_t count = all->vectors.columns;
  for (int64_t first = 0; first < count; first += DENSE_REFLECTION_BLOCK) {
    const int64_t end = lesser(first + DENSE_REFLECTION_BLOCK, count);
    for (int64_t k = first; k < end; ++k) {
      const int64_t top = vector_start(k);
      *at(a, k, k) = make_reflection(all, k, at(a, 0, k), k).head;
      reflect_columns(at(all->vectors, top, k), all->taus[k],
                      block(a, top, k + 1, a.rows - top, end - k - 1));
    }
    if (end < a.columns) reflect_by_block(all, first, end - first, block_from(a, 0, end), 1, room);
  }
}

static void qr_in_blocks(const number* operand, number* result, number* taus, int64_t m, int64_t n,
                         int64_t option, scratch room) {
  const padded a = take_matrix(&room, m, n);
  const reflections all = {take_matrix(&room, m, lesser(m, n)), taus};
  (option & DENSE_BY_COLUMNS) ? read_by_columns(operand, &a) : read_by_rows(operand, n, &a, WHOLE_ROWS);
  factor_qr(a, &all, room);
  for (int64_t k = 0; k < all.vectors.columns; ++k)
    copy_exactly(at(all.vectors, k + 1, k), at(a, k + 1, k), m - k - 1);
  write_by_rows(&a, result, n);
}

/* The first `n` columns of the product of `n` reflections that are stored as `qr_in_blocks` leaves them. */
static void multiply_out(const number* stored, number* taus, number* result, int64_t m, int64_t n,
                         scratch room) {
  const reflections all = {take_matrix(&room, m, n), taus};
  const padded q = take_zeros(&room, m, n);
  read_by_rows(stored, n, &all.vectors, WHOLE_ROWS);
  for (int64_t k = 0; k < n; ++k) {
    const int64_t block_start = k & -DENSE_REFLECTION_BLOCK;
    fill_numbers(at(all.vectors, block_start, k), (taus[k] == 0 ? m : k) - block_start, 0);
    *at(all.vectors, k, k) = 1;
  }
  make_identity(q);
  reflect_by_all(&all, q, 1, room);
  write_by_rows(&q, result, n);
}

#endif
