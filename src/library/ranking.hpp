// Sorting by value as NumPy and PyTorch do: NaN is above every number, and -0 equals 0. Indices are I64.
#pragma once

#include "library/sort.hpp"

namespace ferrule::library {

/// Integers in the same order as `x`.
ir::Value order_keys(ir::Value x);
/// Stable.
Ranking sort_with_indices(ir::Value x, int axis, bool descending);
/// The `k` largest from the top down, or the smallest from the bottom up.
Ranking extremes(ir::Value x, int axis, const ir::Size& k, bool largest);
/// For each of `values`, how many elements along the last axis of `sorted` are below it, or with
/// `counts_equal` not above it. A `sorted` of several axes has one list for each row of `values`.
ir::Value count_below(ir::Value sorted, ir::Value values, bool counts_equal);

}  // namespace ferrule::library
