/* Cholesky and LU factors, and triangular solves, in panels joined by products.
 *
 * Each is the recursion on halves, as a loop: when the columns before `end` are done, the last `end & -end`
 * of them update as many of those that follow. */
#ifndef FERRULE_RUNTIME_DENSE_ELIMINATION_H
#define FERRULE_RUNTIME_DENSE_ELIMINATION_H

#include "products.h"

/* Each row of `x` becomes the solution for that right-hand side, with the lower triangle of `l`. */
OUT_OF_LINE void solve_rows(padded x, view l, int is_unit, scratch room) {
  enum { WIDTH = 8 };
  for (int64_t first = 0; first < x.columns; first += WIDTH) {
    const int64_t end = first + WIDTH;
    for (int64_t j = first; j < lesser(end, x.columns); ++j) {
      const padded known = block(x, 0, first, x.rows, j - first);
      subtract_columns(at(x, 0, j), &known, view_at(l, j, first), l.column_step,
                       is_unit ? 1 : 1 / *view_at(l, j, j));
    }
    if (end >= x.columns) break;
    const int64_t span = end & -end;
    multiply(block(x, 0, end, x.rows, lesser(span, x.columns - end)), block(x, 0, end - span, x.rows, span),
             transposed(view_from(l, end, end - span)), PRODUCT_SUBTRACTS, room);
  }
}

/* `x[i] -= a[i, :] . known` for `count` rows, each of which lies in one piece of whole vectors. */
static void subtract_row_products(number* x, int64_t count, const number* a, int64_t stride,
                                  const number* known, int64_t length) {
  for (int64_t i = 0; i < count && length > 0; i += SUMS_TOGETHER) {
    lanes sums[SUMS_TOGETHER];
    UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) sums[r] = splat(0);
    for (int64_t k = 0; k < length; k += LANES) {
      UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) {
        sums[r] += load(a + lesser(i + r, count - 1) * stride + k) * load(known + k);
      }
    }
    UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) {
      if (i + r < count) x[i + r] -= sum_of(sums[r]);
    }
  }
}

/* One right-hand side, with the triangle where it lies. The short block comes where that leaves whole
 * vectors in each rectangle beside the diagonal. */
OUT_OF_LINE void solve_one(const view* triangle, int64_t n, number* x, int is_upper, int is_unit) {
  const view a = *triangle;
  const int by_rows = a.column_step == 1;
  for (int64_t done = 0, width = 0; done < n; done += width) {
    width = by_rows ? lesser(PANEL, n - done) : (n - done - 1) % PANEL + 1;
    const int64_t first = is_upper ? n - done - width : done;
    const int64_t end = first + width;
    if (by_rows) {
      const int64_t known = is_upper ? end : 0;
      subtract_row_products(x + first, width, view_at(a, first, known), a.row_step, x + known, done);
    }
    const int64_t direction = is_upper ? -1 : 1;
    const int64_t start = is_upper ? end - 1 : first;
    for (int64_t i = start; i >= first && i < end; i += direction) {
      number rest = x[i];
      for (int64_t k = start; k != i; k += direction) rest -= *view_at(a, i, k) * x[k];
      x[i] = is_unit ? rest : rest / *view_at(a, i, i);
    }
    if (by_rows) continue;
    const int64_t later = is_upper ? 0 : end;
    const padded beside = {(number*)view_at(a, later, first), n - done - width, width, a.column_step};
    subtract_columns(x + later, &beside, x + first, 1, 1);
  }
}

/* A triangle of the order `m`, and `n` right-hand sides. */
static void solve_triangle(const number* triangle, const number* b, number* x, int64_t m, int64_t n,
                           int64_t option, scratch room) {
  const int is_upper = (option & DENSE_UPPER_TRIANGLE) != 0;
  const int is_unit = (option & DENSE_UNIT_DIAGONAL) != 0;
  const int by_columns = (option & DENSE_SIDES_BY_COLUMNS) != 0;
  const view a =
      option & DENSE_BY_COLUMNS ? view_with_steps(triangle, 1, m) : view_with_steps(triangle, m, 1);
  if (n == 1 || n <= LANES / 4) {
    number* one = take_numbers(&room, m);
    const int64_t step = by_columns ? 1 : n;
    for (int64_t j = 0; j < n; ++j) {
      const int64_t first = by_columns ? j * m : j;
      for (int64_t i = 0; i < m; ++i) one[i] = b[first + i * step];
      solve_one(&a, m, one, is_upper, is_unit);
      for (int64_t i = 0; i < m; ++i) x[first + i * step] = one[i];
    }
    return;
  }
  const padded sides = take_matrix(&room, n, m);
  by_columns ? read_by_rows(b, m, &sides, WHOLE_ROWS) : read_by_columns(b, &sides);
  if (is_upper) {
    solve_rows(padded_of(at(sides, 0, m - 1), n, m, -sides.stride),
               view_with_steps(view_at(a, m - 1, m - 1), -a.row_step, -a.column_step), is_unit, room);
  } else {
    solve_rows(sides, a, is_unit, room);
  }
  by_columns ? write_by_rows(&sides, x, m) : write_by_columns(&sides, x);
}

/* What lies above the diagonal never reaches the rest. */
static void factor_cholesky(padded a, scratch room) {
  const int64_t n = a.rows;
  for (int64_t first = 0; first < n; first += PANEL) {
    const int64_t end = first + PANEL;
    for (int64_t j = first; j < lesser(end, n); ++j) {
      number rest = *at(a, j, j);
      for (int64_t k = first; k < j; ++k) rest -= *at(a, j, k) * *at(a, j, k);
      const number diagonal = root(rest);
      const int64_t top = vector_start(j);
      const padded known = block(a, top, first, n - top, j - first);
      number* column = at(a, top, j);
      subtract_columns(column, &known, at(a, j, first), a.stride, 1 / diagonal);
      const lanes row = row_numbers(0) - as_number(j - top);
      store(column, choose(row > 0, load(column), choose(row < 0, splat(0), splat(diagonal))));
    }
    if (end >= n) break;
    const int64_t span = end & -end;
    const padded done = block(a, end, end - span, n - end, span);
    multiply(block(a, end, end, n - end, lesser(span, n - end)), done, transposed(view_of(done)),
             PRODUCT_SUBTRACTS | PRODUCT_LOWER_PART, room);
  }
}

static void cholesky_in_panels(const number* operand, number* result, int64_t n, int64_t option,
                               scratch room) {
  const padded a = take_matrix(&room, n, n);
  /* Products run a little over the diagonal, where leftovers could be slow subnormals. */
  for (int64_t j = 0; j < n; ++j) {
    const int64_t top = at_least_zero(vector_start(j) - TILE_VECTORS * LANES);
    clear_vectors(at(a, top, j), vector_start(j) - top);
  }
  (option & DENSE_BY_COLUMNS) ? read_by_columns(operand, &a) : read_by_rows(operand, n, &a, TO_THE_DIAGONAL);
  factor_cholesky(a, room);
  for (int64_t i = 0; i < n; i += LANES) {
    const int64_t length = lesser(n, i + LANES);
    for (int64_t row = i; row < length && length < n; ++row) {
      clear_vectors(result + row * n + length, vector_start(n - length));
      store(result + row * n + n - LANES, splat(0));
    }
    lanes_to_rows(at(a, i, 0), a.stride, length, result + i * n, n, n - i);
  }
}

/* The first row with the largest size, or `fallback` if none is above 0. */
static int64_t largest_row(const number* column, int64_t rows, int64_t fallback) {
  lanes largest = splat(0);
  for (int64_t i = 0; i < rows; i += LANES) largest = larger_lanes(largest, sizes(load(column + i)));
  const number wanted = largest_of(largest);
  if (wanted == 0) return fallback;
  for (int64_t i = 0;; i += LANES) {
    const number earliness =
        largest_of(choose(sizes(load(column + i)) == wanted, as_number(LANES) - row_numbers(0), splat(0)));
    if (earliness > 0) return i + LANES - (int32_t)earliness;
  }
}

INLINED void exchange_columns(padded a, int64_t first, int64_t second) {
  for (int64_t i = 0; i < a.rows; i += LANES) {
    const lanes kept = load(at(a, i, first));
    store(at(a, i, first), load(at(a, i, second)));
    store(at(a, i, second), kept);
  }
}

/* Eliminates one panel of the matrix whose rows are the columns of `t`. It works on a transposed copy, in
 * which each finished row becomes zeros, so that whole vectors can pass over it. */
static void eliminate_panel(padded t, int64_t first, int32_t* pivots, int32_t* order, scratch room) {
  const padded p = take_matrix(&room, t.columns - first, lesser(PANEL, t.rows - first));
  const padded finished = take_matrix(&room, p.columns, lesser(p.rows, p.columns));
  read_by_rows(at(t, first, first), t.stride, &p, WHOLE_ROWS);
  for (int64_t k = 0; k < finished.columns; ++k) {
    const int64_t pivot = largest_row(at(p, 0, k), p.rows, k);
    pivots[first + k] = (int32_t)(first + pivot);
    number* row = at(finished, 0, k);
    for (int64_t j = 0; j < p.columns; ++j) {
      row[j] = *at(p, pivot, j);
      *at(p, pivot, j) = *at(p, k, j);
      *at(p, k, j) = 0;
    }
    const int32_t displaced = order[first + k];
    order[first + k] = order[first + pivot];
    order[first + pivot] = displaced;
    if (pivot != k) exchange_columns(t, first + k, first + pivot);
    const number divisor = row[k] == 0 ? 1 : row[k];
    for (int64_t i = vector_start(k + 1); i < p.rows; i += LANES) {
      const lanes multiples = load(at(p, i, k)) / divisor;
      store(at(p, i, k), multiples);
      for (int64_t j = k + 1; j < p.columns; ++j) store(at(p, i, j), load(at(p, i, j)) - multiples * row[j]);
    }
  }
  write_by_rows(&p, at(t, first, first), t.stride);
  for (int64_t k = 0; k < finished.columns; ++k)
    copy_exactly(at(finished, 0, k), at(t, first, first + k), p.columns);
}

/* It keeps the matrix row by row, so that exchanges and solves run along vectors. */
static void lu_in_panels(const number* operand, number* result, int32_t* pivots, int32_t* order, int64_t m,
                         int64_t n, int64_t option, scratch room) {
  for (int64_t i = 0; i < m; ++i) order[i] = (int32_t)i;
  if (m == 0 || n == 0) return;
  const padded t = take_matrix(&room, n, m);
  (option & DENSE_BY_COLUMNS) ? read_by_rows(operand, m, &t, WHOLE_ROWS) : read_by_columns(operand, &t);
  const view a = transposed(view_of(t));
  const int64_t limit = lesser(n, rounded_up(m, PANEL));
  for (int64_t first = 0; first < lesser(m, n); first += PANEL) {
    eliminate_panel(t, first, pivots, order, room);
    const int64_t end = first + PANEL;
    if (end >= limit) break;
    const int64_t span = end & -end;
    const padded upper = block(t, end, end - span, lesser(span, limit - end), span);
    solve_rows(upper, view_from(a, end - span, end - span), 1, room);
    multiply(block(t, end, end, upper.rows, m - end), upper, view_from(view_of(t), end - span, end),
             PRODUCT_SUBTRACTS, room);
  }
  if (n > limit) solve_rows(block_from(t, limit, 0), a, 1, room);
  write_by_columns(&t, result);
}

#endif
