// Matrices in the scratch, whose columns are whole vectors, so that no loop over one has a remainder.
#pragma once

#include "../linear_algebra/numbers.hpp"
#include "../vectors.h"
#include "options.hpp"

namespace ferrule::runtime {
namespace {

using Padded = Matrix<number>;

constexpr Index kLanes = LANES;
/// The columns that are eliminated one by one before products take over. Columns are padded to as many rows.
constexpr Index kPanel = kLanes > 8 ? kLanes : 8;
#if defined(__aarch64__) || FERRULE_VECTOR_BYTES == 64
constexpr bool kHasManyRegisters = true;
#else
constexpr bool kHasManyRegisters = false;
#endif

/// The start of the vector that holds this row.
INLINED Index vector_start(Index row) { return row & -kLanes; }
INLINED lanes row_numbers(Index first) {
  return CONVERT(lane_numbers() + static_cast<int32_t>(first), lanes);
}

#if LANES == 1
INLINED lanes sizes(lanes x) { return magnitude(x); }
INLINED lanes roots(lanes x) { return root(x); }
#else
INLINED lanes sizes(lanes x) { return __builtin_elementwise_abs(x); }
INLINED lanes roots(lanes x) { return __builtin_elementwise_sqrt(x); }
#endif

INLINED number lane_of(lanes x, Index lane) {
  number each[LANES];
  store(each, x);
  return each[lane];
}

#define OTHER_RUN(i, run) ((i) ^ ((run) % LANES))
#define FOLD_LANES(x, combined)                                   \
  UNROLLED for (int run = LANES / 2; run > 0; run /= 2) {         \
    const lanes other = run == 8   ? SHUFFLE(x, x, OTHER_RUN, 8)  \
                        : run == 4 ? SHUFFLE(x, x, OTHER_RUN, 4)  \
                        : run == 2 ? SHUFFLE(x, x, OTHER_RUN, 2)  \
                                   : SHUFFLE(x, x, OTHER_RUN, 1); \
    (x) = (combined);                                             \
  }

INLINED number sum_of(lanes x) {
  FOLD_LANES(x, x + other)
  return lane_of(x, 0);
}

INLINED number largest_of(lanes x) {
  FOLD_LANES(x, other > x ? other : x)
  return lane_of(x, 0);
}

INLINED void clear(number* x, Index count) {
  for (Index i = 0; i < count; i += kLanes) store(x + i, splat(0));
}

INLINED void copy_vectors(const number* from, number* to, Index count) {
  for (Index i = 0; i < count; i += kLanes) store(to + i, load(from + i));
}

/// Touches nothing past `count`.
OUT_OF_LINE void copy_exactly(const number* from, number* to, Index count) {
  if (count < kLanes) return copy(count, from, to);
  for (Index i = 0; i + kLanes < count; i += kLanes) store(to + i, load(from + i));
  store(to + count - kLanes, load(from + count - kLanes));
}

INLINED number dot(const number* x, const number* y, Index count) {
  lanes sums = splat(0);
  for (Index i = 0; i < count; i += kLanes) sums += load(x + i) * load(y + i);
  return sum_of(sums);
}

INLINED Padded block(const Padded& a, Index row, Index column, Index rows, Index columns) {
  return {a.at(row, column), rows, columns, a.stride};
}

/// Hands out the scratch. A copy gives back, when it ends, what was taken from it.
class Room {
 public:
  explicit Room(void* scratch) : next_(static_cast<char*>(scratch)) {}

  /// Rounded up to whole cache lines.
  template <class T = number>
  T* take(Index count) {
    T* taken = reinterpret_cast<T*>(next_);
    next_ += rounded_up(count * static_cast<Index>(sizeof(T)), 64);
    return taken;
  }

  /// Long columns are an odd number of panels apart, which spreads a row over the cache's sets.
  Padded matrix(Index rows, Index columns) {
    const Index stride = rounded_up(rows, kPanel) | (rows > 4 * kPanel ? kPanel : 0);
    return {take(stride * columns), rows, columns, stride};
  }

  Padded zeros(Index rows, Index columns) {
    const Padded a = matrix(rows, columns);
    clear(a.data, a.stride * columns);
    return a;
  }

 private:
  char* next_;
};

/// From a matrix that lies column by column. The padding becomes zeros.
OUT_OF_LINE void read_columns(const number* from, const Padded& a) {
  for (Index j = 0; j < a.columns && a.rows > 0; ++j) {
    store(a.at(vector_start(a.rows - 1), j), splat(0));
    copy_exactly(from + j * a.rows, a.at(0, j), a.rows);
  }
}

OUT_OF_LINE void write_columns(const Padded& a, number* to) {
  for (Index j = 0; j < a.columns; ++j) copy_exactly(a.at(0, j), to + j * a.rows, a.rows);
}

/// From rows that are `stride` apart. The padding becomes zeros.
OUT_OF_LINE void read_rows(const number* from, Index stride, const Padded& a, bool is_lower = false) {
  for (Index i = 0; i < a.rows; i += kLanes) {
    const Index length = is_lower ? smaller(a.columns, i + kLanes) : a.columns;
    rows_to_lanes(from + i * stride, stride, a.rows - i, length, a.at(i, 0), a.stride);
  }
  const Index last = vector_start(a.rows);
  const auto is_row = row_numbers(0) < as_number(a.rows - last);
  for (Index j = 0; j < a.columns && last < a.rows; ++j)
    store(a.at(last, j), is_row ? load(a.at(last, j)) : splat(0));
}

OUT_OF_LINE void write_rows(const Padded& a, number* to, Index stride) {
  for (Index i = 0; i < a.rows; i += kLanes)
    lanes_to_rows(a.at(i, 0), a.stride, a.columns, to + i * stride, stride, a.rows - i);
}

/// The arrays of one problem among those of a call.
struct Problem {
  void* const* arrays;
  Index index;

  template <class T = number>
  T* array(int position, Index count) const {
    return static_cast<T*>(arrays[position]) + index * count;
  }
};

}  // namespace
}  // namespace ferrule::runtime
