// Batches of matrices: the last two axes of a value are rows and columns, and any others are the batch.
#pragma once

#include "ir/builder.hpp"
#include "ir/routines.hpp"

namespace ferrule::library {

inline ir::Size row_count(ir::Value a) { return a.extent(a.rank() - 2); }
inline ir::Size column_count(ir::Value a) { return a.extent(a.rank() - 1); }
/// The batch's shape, followed by `rest`.
ir::Shape batch_shape(ir::Value a, const ir::Shape& rest = {});

ir::Value conjugate(ir::Value x);
ir::Value real_part(ir::Value x);
ir::Value transposed(ir::Value a);
inline ir::Value adjoint(ir::Value a) { return conjugate(transposed(a)); }

/// From `begin` up to `end`.
ir::Value rows(ir::Value a, const ir::Size& begin, const ir::Size& end);
ir::Value columns(ir::Value a, const ir::Size& begin, const ir::Size& end);
inline ir::Value side_by_side(ir::Value a, ir::Value b) { return ir::concat({a, b}, a.rank() - 1); }
inline ir::Value one_above_other(ir::Value a, ir::Value b) { return ir::concat({a, b}, a.rank() - 2); }

/// Each element's row less its column, as I32: positive below the diagonal.
ir::Value depth_below_diagonal(ir::Value a);
ir::Value diagonal(ir::Value a);
ir::Value identity_like(ir::Value a);
/// The Hermitian matrix that has the lower triangle of `a`, and the real part of its diagonal.
ir::Value hermitian_from_lower(ir::Value a);

/// An array of a Routine, without the batch. A matrix has its rows first, as everywhere else.
struct RoutineArray {
  ElementType element;
  ir::Shape shape;
};

/// The option of a routine that takes a problem to a lane, if `a` is a large enough batch of real matrices
/// with at most this many rows and columns; otherwise 0.
int across_lanes(ir::Value a, int64_t largest_order);

/// Runs a routine on each problem of a batch. The first operand or `shaped_by` is its m x n matrix.
ir::Values run_routine(ir::RoutineKind kind, int option, const ir::Values& operands,
                       const std::vector<RoutineArray>& results, size_t shaped_by = 0);

}  // namespace ferrule::library
