// The products that the factorisations spend their time in.
#pragma once

#include "padded.hpp"

namespace ferrule::runtime {
namespace {

/// A matrix that is read one number at a time, so that it may lie in any way.
struct View {
  const number* data;
  Index row_step;
  Index column_step;

  const number* at(Index row, Index column) const { return data + row * row_step + column * column_step; }
  View from(Index row, Index column) const { return {at(row, column), row_step, column_step}; }
  View transposed() const { return {data, column_step, row_step}; }
};

INLINED View view_of(const Padded& a) { return {a.data, 1, a.stride}; }

constexpr Index kTileVectors = 3;
constexpr Index kTileColumns = kHasManyRegisters ? 8 : 4;
constexpr Index kPackedCount = packed_bytes(FERRULE_VECTOR_BYTES) / sizeof(number);
constexpr Index kDepth = kPackedCount / (kTileVectors * kLanes) > 256
                             ? 256
                             : kPackedCount / (kTileVectors * kLanes);
/// So many columns of the right operand stay in the second cache.
constexpr Index kSweptColumns = (384 << 10) / sizeof(number) / kDepth;

/// A few vectors of rows of a product: `c = sign a b`, or `c += sign a b`.
struct Strip {
  Padded c;
  const number* a;
  Index a_step;
  View b;
  Index depth;
  number sign;
  bool adds;
};

template <int kVectors>
OUT_OF_LINE void multiply_strip(const Strip& given) {
  const Strip s = given;
  for (Index first = 0; first < s.c.columns; first += kTileColumns) {
    const Index width = s.c.columns - first;
    lanes sums[kTileColumns][kVectors];
    Index offsets[kTileColumns];
    UNROLLED for (int j = 0; j < kTileColumns; ++j) {
      offsets[j] = smaller<Index>(j, width - 1) * s.b.column_step;
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[j][v] = splat(0);
        if (v * FERRULE_VECTOR_BYTES % 64 == 0 && kLanes > 1)
          PREFETCH(s.c.at(v * kLanes, first) + smaller<Index>(j, width - 1) * s.c.stride);
      }
    }
    const number* a = s.a;
    const number* b = s.b.at(0, first);
    for (Index k = s.depth; k > 0; --k, a += s.a_step, b += s.b.row_step) {
      lanes left[kVectors];
      UNROLLED for (int v = 0; v < kVectors; ++v) left[v] = load(a + v * kLanes);
      UNROLLED for (int j = 0; j < kTileColumns; ++j) {
        const lanes right = splat(b[offsets[j]]);
        UNROLLED for (int v = 0; v < kVectors; ++v) sums[j][v] += left[v] * right;
      }
    }
    UNROLLED for (int j = 0; j < kTileColumns; ++j) {
      if (j >= width) break;
      number* c = s.c.at(0, first + j);
      UNROLLED for (int v = 0; v < kVectors; ++v)
          store(c + v * kLanes, s.adds ? load(c + v * kLanes) + s.sign * sums[j][v] : s.sign * sums[j][v]);
    }
  }
}

enum ProductForm : unsigned char {
  kSets = 0,
  kSubtracts = 1,
  kTransposesLeft = 2,
  kLowerPart = 4,  ///< What lies above the diagonal of `c` may or may not be computed.
};

/// `c = a b` or `c -= a b`.
OUT_OF_LINE void multiply(const Padded& c, const Padded& a, const View& b, int form, Room room) {
  number* packed = room.take(kPackedCount);
  const bool transposes = (form & kTransposesLeft) != 0;
  const bool subtracts = (form & kSubtracts) != 0;
  const Index depth = transposes ? a.rows : a.columns;
  for (Index j = 0; j < c.columns && depth == 0 && !subtracts; ++j) clear(c.at(0, j), c.rows);
  for (Index column = 0; column < c.columns; column += kSweptColumns) {
    for (Index k = 0; k < depth; k += kDepth) {
      for (Index row = 0, rows = 0; row < c.rows; row += rows) {
        const Index left = (c.rows - row + kLanes - 1) / kLanes;
        const Index vectors = left == 4 ? 2 : smaller(left, kTileVectors);
        rows = vectors * kLanes;
        const Index end =
            smaller(column + kSweptColumns, form & kLowerPart ? smaller(c.columns, row + rows) : c.columns);
        if (end <= column) continue;
        Strip strip{block(c, row, column, rows, end - column),
                    packed,
                    rows,
                    b.from(k, column),
                    smaller(kDepth, depth - k),
                    subtracts ? number{-1} : number{1},
                    subtracts || k > 0};
        if (transposes) {
          for (Index i = 0; i < rows; i += kLanes)
            rows_to_lanes(a.at(k, row + i), a.stride, c.rows - row - i, strip.depth, packed + i, rows);
        } else if (end - column > 4 * kTileColumns) {
          for (Index i = 0; i < strip.depth; ++i) copy_vectors(a.at(row, k + i), packed + i * rows, rows);
        } else {
          strip.a = a.at(row, k);
          strip.a_step = a.stride;
        }
        vectors == 3   ? multiply_strip<3>(strip)
        : vectors == 2 ? multiply_strip<2>(strip)
                       : multiply_strip<1>(strip);
      }
    }
  }
}

/// `y = (y - a x) factor`, where the entries of `x` are `step` apart.
OUT_OF_LINE void subtract_columns(number* y, const Padded& given, const number* x, Index step,
                                  number factor) {
  constexpr Index kTogether = 4;
  const Padded a = given;
  Index i = 0;
  for (; i + (kTogether - 1) * kLanes < a.rows; i += kTogether * kLanes) {
    lanes rest[kTogether];
    UNROLLED for (int v = 0; v < kTogether; ++v) rest[v] = load(y + i + v * kLanes);
    for (Index k = 0; k < a.columns; ++k) {
      UNROLLED for (int v = 0; v < kTogether; ++v) rest[v] -= load(a.at(i + v * kLanes, k)) * x[k * step];
    }
    UNROLLED for (int v = 0; v < kTogether; ++v) store(y + i + v * kLanes, rest[v] * factor);
  }
  for (; i < a.rows; i += kLanes) {
    lanes rest = load(y + i);
    for (Index k = 0; k < a.columns; ++k) rest -= load(a.at(i, k)) * x[k * step];
    store(y + i, rest * factor);
  }
}

}  // namespace
}  // namespace ferrule::runtime
