#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Given an array of elements of each operand, twice, says where the first must come before the second.
using Comparator = std::function<ir::Value(const ir::Values& first, const ir::Values& second)>;

/// Sorts arrays of one shape together along `axis`, stably, in O(n log^2 n). Even a comparator that is no
/// order gives a permutation.
ir::Values sort(const ir::Values& operands, int axis, const Comparator& precedes);

struct Ranking {
  ir::Value values;
  ir::Value indices;
};

/// The `k` elements along `axis` whose integer `keys` are highest, from the highest down. Of equal keys, the
/// lower index comes first.
Ranking top_k(ir::Value x, ir::Value keys, int axis, const ir::Size& k);

}  // namespace ferrule::library
