// The symmetric eigenproblem and the singular value decomposition. Their matrices lie column by column.
#pragma once

#include "bands.hpp"
#include "merging.hpp"

namespace ferrule::runtime {
namespace {

/// As `normalize` does, for a matrix whose padding is all zeros.
OUT_OF_LINE number normalize_padded(const Padded& a) {
  const Index count = a.stride * a.columns;
  lanes largest = splat(0);
  lanes nan_unless_finite = splat(0);
  for (Index i = 0; i < count; i += kLanes) {
    const lanes size = sizes(load(a.data + i));
    largest = size > largest ? size : largest;
    nan_unless_finite += size * 0;
  }
  number size = largest_of(largest) + sum_of(nan_unless_finite);
  const number undo = normalize(Padded{&size, 1, 1});
  for (Index i = 0; i < count && undo != 1; i += kLanes) store(a.data + i, load(a.data + i) / undo);
  return undo;
}

inline int32_t* increasing_order(const number* values, Index n, Room& room) {
  int32_t* order = room.take<int32_t>(n);
  for (Index k = 0; k < n; ++k) order[k] = static_cast<int32_t>(k);
  sort_indices(order, n, values);
  return order;
}

inline void fill_with_nan(number* x, Index count) { fill(count, static_cast<number>(__builtin_nan("")), x); }

/// From the lower triangle. Returns whether it succeeded.
inline bool symmetric_eigen(const number* operand, number* vectors, number* values, Index n, bool has_vectors,
                            Room room) {
  const Reflections all = take_reflections(room, n, n - 1);
  number* diagonal = room.take(n);
  number* beside = room.take(n);
  Room briefly = room;
  const Padded a = briefly.zeros(n, rounded_up(n, kSymmetricColumns));
  for (Index j = 0; j < n; ++j) {
    copy_exactly(operand + j * n + j, a.at(j, j), n - j);
    for (Index i = vector_start(j); i < j; ++i) a(i, j) = operand[i * n + j];
  }
  const number undo = normalize_padded(a);
  if (__builtin_isnan(undo)) return false;
  reduce_symmetric(a, all, diagonal, beside, briefly);
  const Padded z = room.zeros(has_vectors ? n : 2 * kLanes, n);
  if (!diagonalize({n, true, diagonal, beside, z, {}, !has_vectors}, room)) return false;
  if (has_vectors) reflect_by_all(all, z, false, room);
  const int32_t* order = increasing_order(diagonal, n, room);
  for (Index k = 0; k < n; ++k) {
    values[k] = diagonal[order[k]] * undo;
    if (has_vectors) copy_exactly(z.at(0, order[k]), vectors + k * n, n);
  }
  return true;
}

/// For m >= n, with `left_count` left vectors: none, `n` or `m`. Returns whether it succeeded.
inline bool singular_decomposition(const number* operand, number* values, number* left_vectors,
                                   number* right_vectors, Index m, Index n, Index left_count, Room room) {
  const auto with_spare_columns = [&](Index rows) {
    return block(room.zeros(rows, n + kGeneralColumns), 0, 0, rows, n);
  };
  Padded a = with_spare_columns(m);
  read_columns(operand, a);
  const number undo = normalize_padded(a);
  if (__builtin_isnan(undo)) return false;
  // Of a tall matrix, products make a square one at less cost than the reduction would have.
  const bool is_tall = 2 * m >= 3 * n;
  const Reflections first = take_reflections(room, m, is_tall ? n : 0);
  if (is_tall) {
    factor_qr(a, first, room);
    const Padded r = with_spare_columns(n);
    for (Index j = 0; j < n; ++j) copy_exactly(a.at(0, j), r.at(0, j), j + 1);
    a = r;
  }
  const Reflections left = take_reflections(room, a.rows, n);
  const Reflections right = take_reflections(room, n, n - 1);
  number* diagonal = room.take(n);
  number* beside = room.take(n);
  reduce_general(a, left, right, diagonal, beside, room);
  const bool has_vectors = left_count > 0;
  const Padded u = room.zeros(has_vectors ? m : 0, left_count);
  const Padded v = room.zeros(has_vectors ? n : 2 * kLanes, n);
  if (!diagonalize({n, false, diagonal, beside, v, u, !has_vectors}, room)) return false;
  const int32_t* order = increasing_order(diagonal, n, room);
  for (Index k = 0; k < n; ++k) values[k] = diagonal[order[n - 1 - k]] * undo;
  if (!has_vectors) return true;
  for (Index k = n; k < left_count; ++k) u(k, k) = 1;
  reflect_by_all(right, v, false, room);
  reflect_by_all(left, is_tall ? block(u, 0, 0, n, n) : u, false, room);
  reflect_by_all(first, u, false, room);
  for (Index k = 0; k < left_count; ++k) {
    const Index column = k < n ? order[n - 1 - k] : k;
    copy_exactly(u.at(0, column), left_vectors + k * m, m);
    if (k < n) copy_exactly(v.at(0, column), right_vectors + k * n, n);
  }
  return true;
}

}  // namespace
}  // namespace ferrule::runtime
