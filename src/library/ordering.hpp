// Finds the order of elements from their keys. Sorts and rankings then gather by it.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Bools, integers or floats. Floats have IEEE 754's total order: -NaN, -inf, ..., -0, +0, ..., NaN.
struct SortKey {
  ir::Value values;
  bool descends = false;
};

/// Integers that are in the total order of these floats.
ir::Value total_order_key(ir::Value x);
/// The floats that `total_order_key` made `key` of; or `key`, if it is something else.
ir::Value without_total_order(ir::Value key);
/// `x` with one NaN and one zero, so that its total order is NumPy's: NaN is highest, and -0 equals 0.
ir::Value canonical_key(ir::Value x);

/// The I32 positions of the first `count` elements along the last axis, in the order of the first key, and
/// at a tie of the next, and lastly of position. It takes a time in proportion to the length.
ir::Value first_positions(const std::vector<SortKey>& keys, const ir::Size& count);
/// What `node`, the Composite of `first_positions`, gives for other keys' values.
ir::Value first_positions_like(const ir::Node& node, const ir::Values& values);

}  // namespace ferrule::library
