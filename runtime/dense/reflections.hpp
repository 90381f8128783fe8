// Householder reflections, in blocks, and the QR factors.
#pragma once

#include "../linear_algebra/reflections.hpp"
#include "products.hpp"

namespace ferrule::runtime {
namespace {

/// The k-th is I - tau v v^T, with `v` in column k of `vectors`, written out: zeros from the start of its
/// block, then a 1 in row k or k + 1.
struct Reflections {
  Padded vectors;
  number* taus;
};

inline Reflections take_reflections(Room& room, Index rows, Index count) {
  const Padded vectors = room.matrix(rows, count);
  return {vectors, room.take(count)};
}

struct Reflected {
  number head;    ///< What the column becomes.
  number factor;  ///< What its tail was multiplied by; 0 if that is no ordinary number.
};

/// Makes reflection `k`, which clears what follows `x[head]`.
OUT_OF_LINE Reflected make_reflection(const Reflections& all, Index k, const number* x, Index head) {
  const Index rows = all.vectors.rows;
  const Index top = vector_start(head);
  const Index block_start = k & -Index{kReflectionBlock};
  const lanes row = row_numbers(0) - as_number(head - top);
  const lanes first = row > 0 ? load(x + top) : splat(0);
  const Index rest = top + kLanes;
  number* v = all.vectors.at(0, k);
  clear(v + block_start, top - block_start);
  const number tail = sum_of(first * first) + dot(x + rest, x + rest, rows - rest);
  const number squares = tail + x[head] * x[head];
  if (tail > kTiny<number> && squares < 1 / kTiny<number>) {
    const number beta = -with_sign_of(root(squares), x[head]);
    const number factor = 1 / (x[head] - beta);
    all.taus[k] = (beta - x[head]) / beta;
    store(v + top, row == 0 ? splat(1) : first * factor);
    for (Index i = rest; i < rows; i += kLanes) store(v + i, load(x + i) * factor);
    return {beta, factor};
  }
  store(v + top, first);
  copy_vectors(x + rest, v + rest, rows - rest);
  v[head] = x[head];
  all.taus[k] = runtime::make_reflection(rows - head, v + head);
  const number beta = v[head];
  v[head] = 1;
  return {beta, 0};
}

/// `c = (I - tau v v^T) c`
inline void reflect_columns(const number* v, number tau, const Padded& c) {
  constexpr Index kTogether = 4;
  for (Index first = 0; first < c.columns && tau != 0; first += kTogether) {
    number* columns[kTogether];
    lanes sums[kTogether] = {};
    UNROLLED for (int j = 0; j < kTogether; ++j) columns[j] = c.at(0, smaller(first + j, c.columns - 1));
    for (Index i = 0; i < c.rows; i += kLanes) {
      UNROLLED for (int j = 0; j < kTogether; ++j) sums[j] += load(v + i) * load(columns[j] + i);
    }
    UNROLLED for (int j = 0; j < kTogether; ++j) sums[j] = splat(tau * sum_of(sums[j]));
    for (Index i = 0; i < c.rows; i += kLanes) {
      lanes results[kTogether];
      UNROLLED for (int j = 0; j < kTogether; ++j) results[j] = load(columns[j] + i) - sums[j] * load(v + i);
      UNROLLED for (int j = 0; j < kTogether; ++j) store(columns[j] + i, results[j]);
    }
  }
}

/// Applies the product of `count` reflections from `first` on, which is I - V T V^T, or its transpose.
OUT_OF_LINE void reflect_by_block(const Reflections& all, Index first, Index count, const Padded& whole,
                                  bool transposes, Room room) {
  const Index top = vector_start(first);
  const Padded v = block(all.vectors, top, first, whole.rows - top, count);
  const Padded c = whole.from(top, 0);
  // On so little, making T would cost more than the products gain.
  if (c.columns < count || c.rows <= kReflectionBlock) {
    for (Index i = 0; i < count; ++i) {
      const Index k = transposes ? i : count - 1 - i;
      const Index row = vector_start(first + k) - top;
      reflect_columns(v.at(row, k), all.taus[first + k], c.from(row, 0));
    }
    return;
  }
  const Padded overlaps = room.matrix(count, count);
  const Padded t = room.zeros(count, count);
  multiply(overlaps, v, view_of(v), kTransposesLeft | kLowerPart, room);
  for (Index k = 0; k < count; ++k) {
    subtract_columns(t.at(0, k), block(t, 0, 0, k, k), overlaps.at(k, 0), overlaps.stride,
                     all.taus[first + k]);
    t(k, k) = all.taus[first + k];
  }
  const Padded projections = room.matrix(count, c.columns);
  const Padded weights = room.matrix(count, c.columns);
  multiply(projections, v, view_of(c), kTransposesLeft, room);
  multiply(weights, t, view_of(projections), transposes ? kTransposesLeft : kSets, room);
  multiply(c, v, view_of(weights), kSubtracts, room);
}

/// `c = Q c`. If `c` is the identity, what is known to stay so is skipped.
OUT_OF_LINE void reflect_by_all(const Reflections& all, const Padded& c, bool is_identity, Room room) {
  const Index count = all.vectors.columns;
  for (Index first = (count - 1) & -Index{kReflectionBlock}; first >= 0; first -= kReflectionBlock) {
    const Index skipped = is_identity ? first : 0;
    reflect_by_block(all, first, smaller<Index>(kReflectionBlock, count - first),
                     block(c, 0, skipped, all.vectors.rows, c.columns - skipped), false, room);
  }
}

/// Leaves R in the upper triangle of `a`.
OUT_OF_LINE void factor_qr(const Padded& a, const Reflections& all, Room room) {
  const Index count = all.vectors.columns;
  for (Index first = 0; first < count; first += kReflectionBlock) {
    const Index end = smaller(first + kReflectionBlock, count);
    for (Index k = first; k < end; ++k) {
      const Index top = vector_start(k);
      a(k, k) = make_reflection(all, k, a.at(0, k), k).head;
      reflect_columns(all.vectors.at(top, k), all.taus[k], block(a, top, k + 1, a.rows - top, end - k - 1));
    }
    reflect_by_block(all, first, end - first, a.from(0, end), true, room);
  }
}

inline void qr_in_blocks(const number* operand, number* result, number* taus, Index m, Index n, Index option,
                         Room room) {
  const Padded a = room.matrix(m, n);
  const Reflections all{room.matrix(m, smaller(m, n)), taus};
  option& kByColumns ? read_columns(operand, a) : read_rows(operand, n, a);
  factor_qr(a, all, room);
  for (Index k = 0; k < all.vectors.columns; ++k)
    copy_exactly(all.vectors.at(k + 1, k), a.at(k + 1, k), m - k - 1);
  write_rows(a, result, n);
}

/// The first `n` columns of the product of `n` reflections that are stored as `qr_in_blocks` leaves them.
inline void multiply_out(const number* stored, const number* taus, number* result, Index m, Index n,
                         Room room) {
  const Reflections all{room.matrix(m, n), const_cast<number*>(taus)};
  const Padded q = room.zeros(m, n);
  read_rows(stored, n, all.vectors);
  for (Index k = 0; k < n; ++k) {
    const Index block_start = k & -Index{kReflectionBlock};
    fill<number>((taus[k] == 0 ? m : k) - block_start, 0, all.vectors.at(block_start, k));
    all.vectors(k, k) = q(k, k) = 1;
  }
  reflect_by_all(all, q, true, room);
  write_rows(q, result, n);
}

}  // namespace
}  // namespace ferrule::runtime
