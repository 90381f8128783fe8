// Reductions to a band. They are bound by memory, so each step passes over the matrix once: it finishes the
// update of the step before while it finds the products for its own.
#pragma once

#include "reflections.hpp"

namespace ferrule::runtime {
namespace {

/// `x` in the rows after `last`, and zeros in the others; `top` is the row of its first lane.
INLINED lanes only_after(Index last, Index top, lanes x) {
  return row_numbers(0) > as_number(last - top) ? x : splat(0);
}

/// Columns that pass through the registers together.
constexpr Index kSymmetricColumns = kLanes == 1 ? 1 : kHasManyRegisters && kLanes >= 4 ? 4 : 2;

/// For a few columns of a symmetric matrix: `a -= v w^T + w v^T`, and then `y += a u`.
INLINED void update_symmetric(const Padded& a, Index first, const number* v, const number* w, const number* u,
                              number* y) {
  constexpr Index kCount = kSymmetricColumns;
  const Index top = vector_start(first);
  lanes vs[kCount];
  lanes ws[kCount];
  lanes us[kCount];
  lanes sums[kCount];
  // The square on the diagonal is kept whole, and exactly symmetric, so these products are not fused.
  UNROLLED for (int j = 0; j < kCount; ++j) {
    vs[j] = splat(v[first + j]);
    ws[j] = splat(w[first + j]);
    us[j] = splat(u[first + j]);
    const lanes one = load(v + top) * ws[j];
    const lanes other = load(w + top) * vs[j];
    const lanes updated = load(a.at(top, first + j)) - (one + other);
    store(a.at(top, first + j), updated);
    sums[j] = updated * load(u + top);
  }
  for (Index i = top + kLanes; i < a.rows; i += kLanes) {
    const lanes v_rows = load(v + i);
    const lanes w_rows = load(w + i);
    const lanes u_rows = load(u + i);
    lanes y_rows = load(y + i);
    UNROLLED for (int j = 0; j < kCount; ++j) {
      const lanes updated = load(a.at(i, first + j)) - v_rows * ws[j] - w_rows * vs[j];
      store(a.at(i, first + j), updated);
      sums[j] += updated * u_rows;
      y_rows += updated * us[j];
    }
    store(y + i, y_rows);
  }
  lanes y_rows = load(y + top);
  const lanes column = row_numbers(static_cast<int32_t>(top - first));
  UNROLLED for (int j = 0; j < kCount; ++j) y_rows +=
      column == as_number(j) ? splat(sum_of(sums[j])) : splat(0);
  store(y + top, y_rows);
}

/// `a` has its lower triangle and the whole squares on its diagonal, and is padded with columns of zeros too.
inline void reduce_symmetric(const Padded& given, const Reflections& all, number* diagonal, number* beside,
                             Room room) {
  const Padded a = given;
  const Index n = a.rows;
  const Padded vectors = room.zeros(n, 3);
  number* w = vectors.at(0, 0);
  number* y = vectors.at(0, 1);
  number* column = vectors.at(0, 2);
  const number* v = w;
  for (Index k = 0; k < n; ++k) {
    for (Index i = vector_start(k); i < n; i += kLanes) {
      store(column + i, load(a.at(i, k)) - load(v + i) * w[k] - load(w + i) * v[k]);
      store(y + i, splat(0));
    }
    diagonal[k] = column[k];
    if (k + 1 == n) break;
    beside[k] = make_reflection(all, k, column, k + 1).head;
    const number* u = all.vectors.at(0, k);
    // Going to and fro, a step starts on the columns that the one before left in the cache.
    const Index first = (k + 1) & -kSymmetricColumns;
    const Index last = (n - 1) & -kSymmetricColumns;
    for (Index j = first; j <= last; j += kSymmetricColumns)
      update_symmetric(a, k % 2 == 0 ? j : first + last - j, v, w, u, y);
    const Index top = vector_start(k + 1);
    store(y + top, only_after(k, top, load(y + top)));
    const number tau = all.taus[k];
    const number along = tau * dot(y + top, u + top, n - top) / 2;
    for (Index i = top; i < n; i += kLanes) store(w + i, (load(y + i) - along * load(u + i)) * tau);
    v = u;
  }
}

constexpr Index kGeneralColumns = 4;

/// A step of the reduction to two diagonals leaves `a -= u y^T + x v^T` to the next.
struct PendingUpdate {
  const number* u;
  number* y;
  number* x;
  const number* v;
};

/// For a few columns: finishes the update; then finds what the reflection `u` makes of `y`, and of row `k`;
/// and adds the columns, weighted by that row past its head, to `weighted`.
INLINED void update_general(const Padded& a, Index first, const PendingUpdate& pending, Index k,
                            const number* u, number tau, number* row, number* weighted) {
  constexpr Index kCount = kGeneralColumns;
  lanes ys[kCount];
  lanes vs[kCount];
  lanes sums[kCount] = {};
  UNROLLED for (int j = 0; j < kCount; ++j) {
    ys[j] = splat(pending.y[first + j]);
    vs[j] = splat(first + j < a.columns ? pending.v[first + j] : 0);
  }
  for (Index i = vector_start(k); i < a.rows; i += kLanes) {
    const lanes old_rows = load(pending.u + i);
    const lanes x_rows = load(pending.x + i);
    const lanes u_rows = load(u + i);
    UNROLLED for (int j = 0; j < kCount; ++j) {
      const lanes updated = load(a.at(i, first + j)) - old_rows * ys[j] - x_rows * vs[j];
      store(a.at(i, first + j), updated);
      sums[j] += updated * u_rows;
    }
  }
  UNROLLED for (int j = 0; j < kCount; ++j) {
    pending.y[first + j] = tau * sum_of(sums[j]);
    row[first + j] = a(k, first + j) - pending.y[first + j];
    sums[j] = splat(first + j == k + 1 ? 0 : row[first + j]);
  }
  for (Index i = vector_start(k); i < a.rows; i += kLanes) {
    lanes total = load(weighted + i);
    UNROLLED for (int j = 0; j < kCount; ++j) total += load(a.at(i, first + j)) * sums[j];
    store(weighted + i, total);
  }
}

/// `a` is tall, and is followed by `kGeneralColumns` columns of zeros. The band is the upper one.
inline void reduce_general(const Padded& given, const Reflections& left, const Reflections& right,
                           number* diagonal, number* beside, Room room) {
  const Padded a = given;
  const Index m = a.rows;
  const Index n = a.columns;
  const Padded columns = room.zeros(m, 2);
  const Padded rows = room.zeros(n + kGeneralColumns, 2);
  number* weighted = columns.at(0, 1);
  number* row = rows.at(0, 1);
  PendingUpdate pending{columns.data, rows.data, columns.data, rows.data};
  for (Index k = 0; k < n; ++k) {
    const Index top = vector_start(k);
    for (Index i = top; i < m; i += kLanes) {
      store(a.at(i, k),
            load(a.at(i, k)) - load(pending.u + i) * pending.y[k] - load(pending.x + i) * pending.v[k]);
      store(weighted + i, splat(0));
    }
    diagonal[k] = make_reflection(left, k, a.at(0, k), k).head;
    if (k + 1 == n) break;
    const number* u = left.vectors.at(0, k);
    const Index last = k + 1 + ((n - k - 2) & -kGeneralColumns);
    for (Index j = k + 1; j <= last; j += kGeneralColumns)
      update_general(a, k % 2 == 0 ? j : k + 1 + last - j, pending, k, u, left.taus[k], row, weighted);
    const Reflected reflected = make_reflection(right, k, row, k + 1);
    beside[k] = reflected.head;
    const number* v = right.vectors.at(0, k);
    if (reflected.factor == 0) {
      clear(weighted + top, m - top);
      subtract_columns(weighted + top, a.from(top, k + 2), v + k + 2, 1, -1);
    }
    const number factor = reflected.factor == 0 ? 1 : reflected.factor;
    const Index start = vector_start(k + 1);
    const number along = dot(pending.y + start, v + start, n - start);
    for (Index i = top; i < m; i += kLanes) {
      const lanes product = load(a.at(i, k + 1)) + load(weighted + i) * factor;
      store(pending.x + i, only_after(k, i, (product - load(u + i) * along) * right.taus[k]));
    }
    pending.u = u;
    pending.v = v;
  }
}

}  // namespace
}  // namespace ferrule::runtime
