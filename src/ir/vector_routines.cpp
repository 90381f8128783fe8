// Each bound on a scratch follows what its routine takes from it, with room for rounding up to cache lines.
#include "ir/vector_routines.hpp"

#include "../../runtime/dense/options.h"
#include "../../runtime/fourier/lengths.h"
#include "support/error.hpp"
#include "support/limits.hpp"

namespace ferrule::ir {
namespace {

/// In numbers, as are the next two.
Size fourier_scratch(const Routine& op, int64_t lanes) {
  const Size& n = op.rows;
  Size length = n;
  Size padded = floor_div(5 * n, 2);
  // Both lie above sqrt(FOURIER_LARGEST_RADIX padded).
  Size columns = min(floor_div(padded, 16) + 400, floor_div(padded, 256) + 6300);
  bool convolves = true;
  if (n.is_constant() && n.constant() > 0 && n.constant() <= limits::kLongestTransform) {
    const uint32_t complex_length = fourier_complex_length(n.constant(), op.option);
    const uint32_t padded_length = fourier_padded_length(complex_length);
    length = complex_length;
    padded = padded_length;
    columns = padded_length / fourier_folded_rows(padded_length);
    convolves = padded_length != complex_length;
  }
  const Size convolution = convolves ? 2 * length + 4 * padded : 0;
  const Size mirrors = op.option & FOURIER_REAL ? 3 * length : 0;
  const auto tiles = [&](const Size& entries) {
    return lanes * (4 * (entries + 1) + 2 * min(entries, FOURIER_LARGEST_RADIX));
  };
  constexpr int64_t kRounding = 1024;
  const Size along = tiles(columns) + (38 + 4 * lanes) * columns + 2 * padded + floor_div(padded, 8);
  const Size in_lanes = op.columns != 1 ? padded
                        : provably_at_most(FOURIER_LONGEST_IN_LANES + 1, length)
                            ? Size(0)
                            : min(padded, 5 * FOURIER_LONGEST_IN_LANES / 2);
  const Size across = tiles(op.option & FOURIER_WHOLE_SPECTRUM ? 2 * in_lanes : in_lanes) + 2 * in_lanes;
  const bool may_go_along = !op.columns.is_constant() || op.columns == 1;
  return (may_go_along ? max(along, across) : across) + convolution + mirrors + kRounding;
}

Size scratch_across(const Routine& op, int64_t lanes) {
  const Size& m = op.rows;
  const Size& n = op.columns;
  constexpr int64_t kRounding = 80;
  switch (op.kind) {
    case RoutineKind::Cholesky: return lanes * n * n + kRounding;
    case RoutineKind::Lu: return lanes * m * (op.option & DENSE_BY_COLUMNS ? 2 * n + 2 : n + 2) + kRounding;
    case RoutineKind::TriangularSolve: return lanes * m * (m + n) + kRounding;
    case RoutineKind::TridiagonalSolve: return lanes * (m * (3 + n) + 1) + kRounding;
    case RoutineKind::HermitianEigen: return lanes * (n * (2 * n + 1) + 1) + kRounding;
    default: FERRULE_BUG("{} does not run across lanes", symbol_of(op));
  }
}

/// Without what a product packs.
Size scratch_in_panels(const Routine& op, int64_t lanes) {
  const Size& m = op.rows;
  const Size& n = op.columns;
  const int64_t panel = std::max<int64_t>(lanes, 8);
  const auto padded = [&](const Size& rows) { return rows + 2 * panel; };
  const auto to_reflect = [](const Size& columns) {
    return 2 * DENSE_REFLECTION_BLOCK * (DENSE_REFLECTION_BLOCK + columns);
  };
  switch (op.kind) {
    case RoutineKind::Cholesky: return padded(n) * n;
    case RoutineKind::Lu: return padded(n) * m + (padded(m) + panel) * panel;
    case RoutineKind::TriangularSolve: return padded(n) * m;
    case RoutineKind::Qr:
    case RoutineKind::ReflectionProduct: return 2 * padded(m) * n + to_reflect(n);
    case RoutineKind::HermitianEigen:
      return padded(n) * ((op.option & DENSE_VALUES_ONLY ? 2 : 4) * n + 32) + to_reflect(n);
    case RoutineKind::SingularValues: {
      const Size left = op.option == 0 ? 0 : op.option == 1 ? n : m;
      return padded(m) * (2 * n + left + 6) + padded(n) * (6 * n + 48) + to_reflect(max(n, left));
    }
    default: FERRULE_BUG("{} does not run in panels", symbol_of(op));
  }
}

bool runs_in_panels(const Routine& op, int64_t lanes) {
  switch (op.kind) {
    case RoutineKind::Cholesky:
    case RoutineKind::Lu:
    case RoutineKind::TriangularSolve:
    case RoutineKind::Qr:
    case RoutineKind::ReflectionProduct: return true;
    // The plain routines are as fast on a small matrix or with no vectors, and far shorter.
    case RoutineKind::HermitianEigen:
    case RoutineKind::SingularValues: return lanes > 1 && !provably_at_most(op.rows, DENSE_LEAF_ORDER);
    default: return false;
  }
}

/// About as many problems as have `numbers` between them, in whole `unit`s.
int64_t problems_with(int64_t numbers, const Size& each, int64_t unit) {
  constexpr int64_t kForUnknownSizes = 64;
  if (!each.is_constant()) return kForUnknownSizes;
  return std::max<int64_t>(numbers / std::max<int64_t>(each.constant(), 1) / unit, 1) * unit;
}

}  // namespace

bool runs_across(const Routine& op) {
  using enum RoutineKind;
  const RoutineKind kind = op.kind;
  return (kind == Cholesky || kind == Lu || kind == TriangularSolve || kind == TridiagonalSolve ||
          kind == HermitianEigen) &&
         (op.option & DENSE_ACROSS_LANES) != 0;
}

int64_t problems_in_row(const Routine& op) {
  return runs_across(op) && (op.option & DENSE_INTERLEAVED) != 0 ? DENSE_INTERLEAVED_PROBLEMS : 1;
}

std::optional<VectorCall> vector_call(const Routine& op, int vector_bytes, bool same_bits) {
  if (op.element != ElementType::F32 && op.element != ElementType::F64) return {};
  const int width = byte_width(op.element);
  const int64_t lanes = std::max(vector_bytes / width, 1);
  const auto call = [&](std::string_view suffix, int option, int64_t problems, const Size& scratch) {
    const auto symbol =
        fmt::format("{}{}_{}_v{}", form_of(op).name, suffix, ferrule::to_string(op.element), vector_bytes);
    return VectorCall{symbol, option, problems, scratch * width};
  };
  if (op.kind == RoutineKind::Fourier) {
    const bool fills_lanes_alone =
        op.columns != 1 || provably_at_most(2 * FOURIER_LONGEST_IN_LANES + 1, op.rows);
    return call("", op.option | (same_bits ? FOURIER_SAME_BITS : 0),
                problems_with(1 << 16, op.rows * op.columns, fills_lanes_alone ? 1 : FOURIER_MOST_LANES),
                fourier_scratch(op, lanes));
  }
  if (runs_across(op) && !same_bits)
    return call("_across", op.option,
                problems_with(1 << 12, op.rows * op.rows, DENSE_INTERLEAVED_PROBLEMS) / problems_in_row(op),
                scratch_across(op, lanes));
  if (!runs_in_panels(op, lanes)) return {};
  constexpr int64_t kRounding = 512;
  return call("", op.option, 1,
              scratch_in_panels(op, lanes) + DENSE_PACKED_BYTES(vector_bytes) / width + kRounding);
}

}  // namespace ferrule::ir
