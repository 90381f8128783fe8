// Batches of small problems, one to a lane. Each is the scalar algorithm, with selections in place of
// branches.
#pragma once

#include "padded.hpp"

namespace ferrule::runtime {
namespace {

/// One vector for each element of a problem's array.
struct Spread {
  number* data;
  Index row_step;  ///< In vectors, as is the next.
  Index column_step;

  unaligned_lanes& operator()(Index row, Index column = 0) const {
    return *reinterpret_cast<unaligned_lanes*>(data + (row * row_step + column * column_step) * kLanes);
  }
  /// The matrix read from its last element back.
  Spread reversed(Index rows, Index columns) const {
    return {data + ((rows - 1) * row_step + (columns - 1) * column_step) * kLanes, -row_step, -column_step};
  }
};

/// Up to a vector of problems, from `problem` on; `left` counts all that follow.
struct Group {
  Problem problem;
  Index left;
  bool is_interleaved;
  Room room;

  /// The first element of this group's first problem, in an interleaved array.
  template <class T = number>
  T* interleaved(int position, Index count) const {
    const Index lane = problem.index % kInterleavedProblems;
    return problem.array<T>(position, count) - lane * count + lane;
  }

  Spread where_it_lies(int position, Index n, bool by_columns) const {
    constexpr Index kStep = kInterleavedProblems / kLanes;
    return {interleaved(position, n * n), by_columns ? kStep : n * kStep, by_columns ? n * kStep : kStep};
  }

  Spread take(Index rows, Index columns, bool by_columns = false) {
    return {room.take(rows * columns * kLanes), by_columns ? 1 : columns, by_columns ? rows : 1};
  }

  Spread read(int position, Index rows, Index columns, bool by_columns = false) {
    const Spread a = take(rows, columns, by_columns);
    const Index count = rows * columns;
    if (is_interleaved) {
      const number* from = interleaved(position, count);
      for (Index i = 0; i < count; ++i) store(a.data + i * kLanes, load(from + i * kInterleavedProblems));
    } else {
      rows_to_lanes(problem.array(position, count), count, left, count, a.data, kLanes);
    }
    return a;
  }

  /// Reads little more than one triangle. What it gives may be the operand itself.
  Spread read_triangle(int position, Index n, bool is_upper, bool by_columns) {
    if (is_interleaved) return where_it_lies(position, n, by_columns);
    if (n <= 2 * kLanes) return read(position, n, n, by_columns);
    const Spread a = take(n, n, by_columns);
    for (Index i = 0; i < n; ++i) {
      const Index length = rounded_up(is_upper == by_columns ? i + 1 : n - i, kLanes);
      const Index first =
          is_upper == by_columns ? smaller(i * n, n * n - length) : larger<Index>((i + 1) * n - length, 0);
      rows_to_lanes(problem.array(position, n * n) + first, n * n, left, length, a.data + first * kLanes,
                    kLanes);
    }
    return a;
  }

  void write(int position, const Spread& a, Index count) const {
    if (!is_interleaved)
      return lanes_to_rows(a.data, kLanes, count, problem.array(position, count), count, left);
    number* to = interleaved(position, count);
    for (Index i = 0; i < count; ++i) store(to + i * kInterleavedProblems, load(a.data + i * kLanes));
  }

  void write_integers(int position, const Spread& a, Index count) const {
    int32_t* to =
        is_interleaved ? interleaved<int32_t>(position, count) : problem.array<int32_t>(position, count);
    for (Index lane = 0; lane < smaller(left, kLanes); ++lane) {
      for (Index i = 0; i < count; ++i)
        to[is_interleaved ? i * kInterleavedProblems + lane : lane * count + i] =
            static_cast<int32_t>(a.data[i * kLanes + lane]);
    }
  }
};

/// So many sums are under way at once, and share one of their factors.
constexpr Index kSumsTogether = 4;

inline void cholesky_across(Group group, Index n, Index option) {
  const Spread a = group.read_triangle(0, n, false, (option & kByColumns) != 0);
  const Spread l = group.is_interleaved ? group.where_it_lies(1, n, false) : Spread{a.data, n, 1};
  for (Index j = 0; j < n; ++j) {
    lanes inverse = splat(0);
    for (Index first = j; first < n; first += kSumsTogether) {
      Index rows[kSumsTogether];
      lanes rest[kSumsTogether];
      UNROLLED for (int r = 0; r < kSumsTogether; ++r) {
        rows[r] = smaller(first + r, n - 1);
        rest[r] = a(rows[r], j);
      }
      for (Index k = 0; k < j; ++k) {
        UNROLLED for (int r = 0; r < kSumsTogether; ++r) rest[r] -= l(rows[r], k) * l(j, k);
      }
      lanes diagonal = rest[0];
      if (first == j) {
        diagonal = roots(diagonal);
        inverse = 1 / diagonal;
      }
      UNROLLED for (int r = 0; r < kSumsTogether; ++r) l(rows[r], j) = rest[r] * inverse;
      if (first == j) l(j, j) = diagonal;
    }
    for (Index i = j + 1; i < n; ++i) l(j, i) = splat(0);
  }
  if (!group.is_interleaved) group.write(1, l, n * n);
}

inline void solve_across(Group group, Index m, Index n, Index option) {
  const bool is_upper = (option & kUpperTriangle) != 0;
  const Spread triangle = group.read_triangle(0, m, is_upper, (option & kByColumns) != 0);
  const Spread sides = group.read(1, m, n, (option & kSidesByColumns) != 0);
  const Spread a = is_upper ? triangle.reversed(m, m) : triangle;
  const Spread x = is_upper ? sides.reversed(m, n) : sides;
  for (Index first = 0; first < m; first += kSumsTogether) {
    const Index count = m - first;
    Index rows[kSumsTogether];
    lanes inverses[kSumsTogether];
    UNROLLED for (int r = 0; r < kSumsTogether; ++r) {
      rows[r] = smaller(first + r, m - 1);
      inverses[r] = option & kUnitDiagonal ? splat(1) : 1 / a(rows[r], rows[r]);
    }
    for (Index j = 0; j < n; ++j) {
      lanes rest[kSumsTogether];
      UNROLLED for (int r = 0; r < kSumsTogether; ++r) rest[r] = x(rows[r], j);
      for (Index k = 0; k < first; ++k) {
        UNROLLED for (int r = 0; r < kSumsTogether; ++r) rest[r] -= a(rows[r], k) * x(k, j);
      }
      UNROLLED for (int r = 0; r < kSumsTogether; ++r) {
        if (r >= count) break;
        UNROLLED for (int k = 0; k < r; ++k) rest[r] -= a(first + r, first + k) * rest[k];
        x(first + r, j) = rest[r] *= inverses[r];
      }
    }
  }
  group.write(2, sides, m * n);
}

template <class Mask>
INLINED void exchange_where(Mask mask, unaligned_lanes& a, unaligned_lanes& b) {
  const lanes first = a;
  const lanes second = b;
  a = mask ? second : first;
  b = mask ? first : second;
}

/// For at most 64 rows. It finishes a column and a row at a time, as Crout did.
inline void lu_across(Group group, Index m, Index n, Index option) {
  const Spread given = group.read(0, m, n, (option & kByColumns) != 0);
  const Spread a = option & kByColumns ? group.take(m, n) : given;
  for (Index i = 0; i < m && (option & kByColumns); ++i) {
    for (Index j = 0; j < n; ++j) a(i, j) = given(i, j);
  }
  const Spread pivots = group.take(m, 1);
  const Spread order = group.take(m, 1);
  for (Index i = 0; i < m; ++i) order(i) = splat(as_number(i));
  // Takes the products of the first `k` columns and rows from column `k`, from the row `first` to `end`.
  const auto finish_column = [](const Spread& x, Index k, Index first, Index end) {
    for (; first < end; first += kSumsTogether) {
      Index rows[kSumsTogether];
      lanes rest[kSumsTogether];
      UNROLLED for (int r = 0; r < kSumsTogether; ++r) {
        rows[r] = smaller(first + r, end - 1);
        rest[r] = x(rows[r], k);
      }
      for (Index j = 0; j < k; ++j) {
        UNROLLED for (int r = 0; r < kSumsTogether; ++r) rest[r] -= x(rows[r], j) * x(j, k);
      }
      UNROLLED for (int r = 0; r < kSumsTogether; ++r) x(rows[r], k) = rest[r];
    }
  };
  for (Index k = 0; k < smaller(m, n); ++k) {
    finish_column(a, k, k, m);
    lanes largest = sizes(a(k, k));
    lanes pivot = splat(as_number(k));
    for (Index i = k + 1; i < m; ++i) {
      const auto wins = sizes(a(i, k)) > largest;
      pivot = wins ? splat(as_number(i)) : pivot;
      largest = wins ? sizes(a(i, k)) : largest;
    }
    pivots(k) = pivot;
    uint64_t chosen = 0;
    for (Index lane = 0; lane < kLanes; ++lane)
      chosen |= uint64_t{1} << static_cast<int32_t>(pivots.data[k * kLanes + lane]);
    for (Index i = k + 1; i < m; ++i) {
      if ((chosen >> i & 1) == 0) continue;
      const auto is_pivot = pivot == as_number(i);
      for (Index j = 0; j < n; ++j) exchange_where(is_pivot, a(k, j), a(i, j));
      exchange_where(is_pivot, order(k), order(i));
    }
    const lanes divisor = a(k, k) == 0 ? splat(1) : a(k, k);
    for (Index i = k + 1; i < m; ++i) a(i, k) /= divisor;
    finish_column({a.data, 1, n}, k, k + 1, n);
  }
  group.write(1, a, m * n);
  group.write_integers(2, pivots, smaller(m, n));
  group.write_integers(3, order, m);
}

/// The arithmetic is that of `tridiagonal_solve`. The band below takes the upper factor's second diagonal.
inline void tridiagonal_across(Group group, Index m, Index n) {
  const Spread second = group.read(0, m, 1);
  const Spread diagonal = group.read(1, m, 1);
  const Spread above = group.read(2, m, 1);
  const Spread x = group.read(3, m, n, true);
  const Spread info = group.take(1, 1);
  for (Index k = 0; k + 1 < m; ++k) {
    const auto exchanges = sizes(second(k + 1)) > sizes(diagonal(k));
    const lanes eliminated = exchanges ? diagonal(k) : second(k + 1);
    diagonal(k) = exchanges ? second(k + 1) : diagonal(k);
    exchange_where(exchanges, above(k), diagonal(k + 1));
    second(k) = splat(0);
    if (k + 2 < m) exchange_where(exchanges, second(k), above(k + 1));
    const lanes factor = eliminated / diagonal(k);
    diagonal(k + 1) -= factor * above(k);
    above(k + 1) -= factor * second(k);
    for (Index j = 0; j < n; ++j) {
      exchange_where(exchanges, x(k, j), x(k + 1, j));
      x(k + 1, j) -= factor * x(k, j);
    }
  }
  info(0) = splat(0);
  for (Index k = m - 1; k >= 0; --k) {
    info(0) = diagonal(k) == 0 ? splat(as_number(k + 1)) : info(0);
    for (Index j = 0; j < n; ++j) {
      lanes rest = x(k, j);
      if (k + 1 < m) rest -= above(k) * x(k + 1, j);
      if (k + 2 < m) rest -= second(k) * x(k + 2, j);
      x(k, j) = rest / diagonal(k);
    }
  }
  group.write(4, x, m * n);
  group.write_integers(5, info, 1);
}

/// One of Jacobi's sweeps over the lower triangle. Returns whether any lane had anything to do; the others
/// stay exactly as they are.
inline bool sweep_across(const Spread& a, const Spread& vectors, Index n, Index vector_rows) {
  bool turned = false;
  for (Index p = 0; p < n; ++p) {
    for (Index q = p + 1; q < n; ++q) {
      const lanes coupling = a(q, p);
      const auto matters =
          sizes(coupling) > kEpsilon<number> / 4 * sizes(a(p, p)) + kEpsilon<number> / 4 * sizes(a(q, q));
      if (largest_of(matters ? splat(1) : splat(0)) == 0) continue;
      turned = true;
      const lanes cotangent = (a(q, q) / 2 - a(p, p) / 2) / (matters ? coupling : splat(1));
      const lanes length = roots(cotangent * cotangent + 1);
      const lanes tangent = matters ? 1 / (cotangent + (cotangent < 0 ? -length : length)) : splat(0);
      const lanes c = 1 / roots(tangent * tangent + 1);
      const lanes s = tangent * c;
      a(p, p) -= tangent * coupling;
      a(q, q) += tangent * coupling;
      a(q, p) = matters ? splat(0) : coupling;
      for (Index i = -vector_rows; i < n; ++i) {
        if (i == p || i == q) continue;
        unaligned_lanes& x = i < 0 ? vectors(i + vector_rows, p) : i < p ? a(p, i) : a(i, p);
        unaligned_lanes& y = i < 0 ? vectors(i + vector_rows, q) : i < q ? a(q, i) : a(i, q);
        const lanes first = x;
        x = c * first - s * y;
        y = s * first + c * y;
      }
    }
  }
  return turned;
}

/// Jacobi's method, whose steps, unlike those of a shifted iteration, are the same for every matrix.
inline void eigen_across(Group group, Index n, Index option) {
  constexpr int kMostSweeps = 60;  // Fewer than ten are usual.
  const Index vector_rows = option & kValuesOnly ? 0 : n;
  const Spread a = group.read(0, n, n, true);
  const Spread vectors = group.take(vector_rows, n, true);
  const Spread values = group.take(n, 1);
  const Spread info = group.take(1, 1);
  lanes nan_unless_finite = splat(0);
  for (Index j = 0; j < n; ++j) {
    for (Index i = j; i < n; ++i) nan_unless_finite += a(i, j) * 0;
    for (Index i = 0; i < vector_rows; ++i) vectors(i, j) = splat(i == j ? 1 : 0);
  }
  int sweeps = 0;
  while (sweeps < kMostSweeps && sweep_across(a, vectors, n, vector_rows)) ++sweeps;
  for (Index j = 0; j < n; ++j) {
    values(j) = a(j, j) + nan_unless_finite;
    for (Index k = j; k > 0; --k) {
      const auto is_less = values(k) < values(k - 1);
      exchange_where(is_less, values(k), values(k - 1));
      for (Index i = 0; i < vector_rows; ++i) exchange_where(is_less, vectors(i, k), vectors(i, k - 1));
    }
  }
  info(0) = nan_unless_finite == 0 ? splat(sweeps < kMostSweeps ? 0 : 1) : splat(1);
  group.write(1, vectors, vector_rows * n);
  group.write(2, values, n);
  group.write_integers(3, info, 1);
}

}  // namespace
}  // namespace ferrule::runtime
