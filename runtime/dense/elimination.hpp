// Cholesky and LU factors, and triangular solves, in panels joined by products.
//
// Each is the recursion on halves, as a loop: when the columns before `end` are done, the last `end & -end`
// of them update as many of those that follow.
#pragma once

#include "products.hpp"

namespace ferrule::runtime {
namespace {

/// Each row of `x` becomes the solution for that right-hand side, with the lower triangle of `l`.
OUT_OF_LINE void solve_rows(const Padded& x, const View& l, bool is_unit, Room room) {
  constexpr Index kWidth = 8;
  for (Index first = 0; first < x.columns; first += kWidth) {
    const Index end = first + kWidth;
    for (Index j = first; j < smaller(end, x.columns); ++j) {
      subtract_columns(x.at(0, j), block(x, 0, first, x.rows, j - first), l.at(j, first), l.column_step,
                       is_unit ? 1 : 1 / *l.at(j, j));
    }
    if (end >= x.columns) break;
    const Index span = end & -end;
    multiply(block(x, 0, end, x.rows, smaller(span, x.columns - end)), block(x, 0, end - span, x.rows, span),
             l.from(end, end - span).transposed(), kSubtracts, room);
  }
}

/// `x[i] -= a[i, :] . known` for `count` rows, each of which lies in one piece of whole vectors.
inline void subtract_row_products(number* x, Index count, const number* a, Index stride, const number* known,
                                  Index length) {
  constexpr Index kTogether = 4;
  for (Index i = 0; i < count && length > 0; i += kTogether) {
    lanes sums[kTogether] = {};
    for (Index k = 0; k < length; k += kLanes) {
      UNROLLED for (int r = 0; r < kTogether; ++r) sums[r] +=
          load(a + smaller(i + r, count - 1) * stride + k) * load(known + k);
    }
    UNROLLED for (int r = 0; r < kTogether; ++r) {
      if (i + r < count) x[i + r] -= sum_of(sums[r]);
    }
  }
}

/// One right-hand side, with the triangle where it lies. The short block comes where that leaves whole
/// vectors in each rectangle beside the diagonal.
OUT_OF_LINE void solve_one(const View& a, Index n, number* x, bool is_upper, bool is_unit) {
  const bool by_rows = a.column_step == 1;
  for (Index done = 0, width = 0; done < n; done += width) {
    width = by_rows ? smaller(kPanel, n - done) : (n - done - 1) % kPanel + 1;
    const Index first = is_upper ? n - done - width : done;
    const Index end = first + width;
    if (by_rows) {
      const Index known = is_upper ? end : 0;
      subtract_row_products(x + first, width, a.at(first, known), a.row_step, x + known, done);
    }
    const Index direction = is_upper ? -1 : 1;
    const Index start = is_upper ? end - 1 : first;
    for (Index i = start; i >= first && i < end; i += direction) {
      number rest = x[i];
      for (Index k = start; k != i; k += direction) rest -= *a.at(i, k) * x[k];
      x[i] = is_unit ? rest : rest / *a.at(i, i);
    }
    if (by_rows) continue;
    const Index later = is_upper ? 0 : end;
    const Padded beside{const_cast<number*>(a.at(later, first)), n - done - width, width, a.column_step};
    subtract_columns(x + later, beside, x + first, 1, 1);
  }
}

/// A triangle of the order `m`, and `n` right-hand sides.
inline void solve_triangle(const number* triangle, const number* b, number* x, Index m, Index n, Index option,
                           Room room) {
  const bool is_upper = (option & kUpperTriangle) != 0;
  const bool is_unit = (option & kUnitDiagonal) != 0;
  const bool by_columns = (option & kSidesByColumns) != 0;
  const View a = option & kByColumns ? View{triangle, 1, m} : View{triangle, m, 1};
  if (n == 1 || n <= kLanes / 4) {
    number* one = room.take(m);
    const Index step = by_columns ? 1 : n;
    for (Index j = 0; j < n; ++j) {
      const Index first = by_columns ? j * m : j;
      for (Index i = 0; i < m; ++i) one[i] = b[first + i * step];
      solve_one(a, m, one, is_upper, is_unit);
      for (Index i = 0; i < m; ++i) x[first + i * step] = one[i];
    }
    return;
  }
  const Padded sides = room.matrix(n, m);
  by_columns ? read_rows(b, m, sides) : read_columns(b, sides);
  solve_rows(is_upper ? Padded{sides.at(0, m - 1), n, m, -sides.stride} : sides,
             is_upper ? View{a.at(m - 1, m - 1), -a.row_step, -a.column_step} : a, is_unit, room);
  by_columns ? write_rows(sides, x, m) : write_columns(sides, x);
}

/// What lies above the diagonal never reaches the rest.
inline void factor_cholesky(const Padded& a, Room room) {
  const Index n = a.rows;
  for (Index first = 0; first < n; first += kPanel) {
    const Index end = first + kPanel;
    for (Index j = first; j < smaller(end, n); ++j) {
      number rest = a(j, j);
      for (Index k = first; k < j; ++k) rest -= a(j, k) * a(j, k);
      const number diagonal = root(rest);
      const Index top = vector_start(j);
      subtract_columns(a.at(top, j), block(a, top, first, n - top, j - first), a.at(j, first), a.stride,
                       1 / diagonal);
      const lanes row = row_numbers(0) - as_number(j - top);
      store(a.at(top, j), row > 0 ? load(a.at(top, j)) : row < 0 ? splat(0) : splat(diagonal));
    }
    if (end >= n) break;
    const Index span = end & -end;
    const Padded done = block(a, end, end - span, n - end, span);
    multiply(block(a, end, end, n - end, smaller(span, n - end)), done, view_of(done).transposed(),
             kSubtracts | kLowerPart, room);
  }
}

inline void cholesky_in_panels(const number* operand, number* result, Index n, Index option, Room room) {
  const Padded a = room.matrix(n, n);
  // Products run a little over the diagonal, where leftovers could be slow subnormals.
  for (Index j = 0; j < n; ++j) {
    const Index top = larger<Index>(vector_start(j) - kTileVectors * kLanes, 0);
    clear(a.at(top, j), vector_start(j) - top);
  }
  option& kByColumns ? read_columns(operand, a) : read_rows(operand, n, a, true);
  factor_cholesky(a, room);
  for (Index i = 0; i < n; i += kLanes) {
    const Index length = smaller(n, i + kLanes);
    for (Index row = i; row < length && length < n; ++row) {
      clear(result + row * n + length, vector_start(n - length));
      store(result + row * n + n - kLanes, splat(0));
    }
    lanes_to_rows(a.at(i, 0), a.stride, length, result + i * n, n, n - i);
  }
}

/// The first row with the largest size, or `fallback` if none is above 0.
inline Index largest_row(const number* column, Index rows, Index fallback) {
  lanes largest = splat(0);
  for (Index i = 0; i < rows; i += kLanes) {
    const lanes size = sizes(load(column + i));
    largest = size > largest ? size : largest;
  }
  const number wanted = largest_of(largest);
  if (wanted == 0) return fallback;
  for (Index i = 0;; i += kLanes) {
    const number earliness =
        largest_of(sizes(load(column + i)) == wanted ? kLanes - row_numbers(0) : splat(0));
    if (earliness > 0) return i + kLanes - static_cast<Index>(earliness);
  }
}

/// Eliminates one panel of the matrix whose rows are the columns of `t`. It works on a transposed copy, in
/// which each finished row becomes zeros, so that whole vectors can pass over it.
inline void eliminate_panel(const Padded& t, Index first, int32_t* pivots, int32_t* order, Room room) {
  const Padded p = room.matrix(t.columns - first, smaller(kPanel, t.rows - first));
  const Padded finished = room.matrix(p.columns, smaller(p.rows, p.columns));
  read_rows(t.at(first, first), t.stride, p);
  for (Index k = 0; k < finished.columns; ++k) {
    const Index pivot = largest_row(p.at(0, k), p.rows, k);
    pivots[first + k] = static_cast<int32_t>(first + pivot);
    number* row = finished.at(0, k);
    for (Index j = 0; j < p.columns; ++j) {
      row[j] = p(pivot, j);
      p(pivot, j) = p(k, j);
      p(k, j) = 0;
    }
    exchange(order[first + k], order[first + pivot]);
    for (Index i = 0; i < t.rows && pivot != k; i += kLanes) {
      const lanes kept = load(t.at(i, first + k));
      store(t.at(i, first + k), load(t.at(i, first + pivot)));
      store(t.at(i, first + pivot), kept);
    }
    const number divisor = row[k] == 0 ? 1 : row[k];
    for (Index i = vector_start(k + 1); i < p.rows; i += kLanes) {
      const lanes multiples = load(p.at(i, k)) / divisor;
      store(p.at(i, k), multiples);
      for (Index j = k + 1; j < p.columns; ++j) store(p.at(i, j), load(p.at(i, j)) - multiples * row[j]);
    }
  }
  write_rows(p, t.at(first, first), t.stride);
  for (Index k = 0; k < finished.columns; ++k)
    copy_exactly(finished.at(0, k), t.at(first, first + k), p.columns);
}

/// It keeps the matrix row by row, so that exchanges and solves run along vectors.
inline void lu_in_panels(const number* operand, number* result, int32_t* pivots, int32_t* order, Index m,
                         Index n, Index option, Room room) {
  for (Index i = 0; i < m; ++i) order[i] = static_cast<int32_t>(i);
  const Padded t = room.matrix(n, m);
  option& kByColumns ? read_rows(operand, m, t) : read_columns(operand, t);
  const View a = view_of(t).transposed();
  const Index limit = smaller(n, rounded_up(m, kPanel));
  for (Index first = 0; first < smaller(m, n); first += kPanel) {
    eliminate_panel(t, first, pivots, order, room);
    const Index end = first + kPanel;
    if (end >= limit) break;
    const Index span = end & -end;
    const Padded upper = block(t, end, end - span, smaller(span, limit - end), span);
    solve_rows(upper, a.from(end - span, end - span), true, room);
    multiply(block(t, end, end, upper.rows, m - end), upper, view_of(t).from(end - span, end), kSubtracts,
             room);
  }
  if (n > limit) solve_rows(t.from(limit, 0), a, true, room);
  write_columns(t, result);
}

}  // namespace
}  // namespace ferrule::runtime
