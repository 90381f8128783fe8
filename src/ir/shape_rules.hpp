#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace ferrule::ir {

/// The types of an op's results: the one place that knows them. Throws an Error that gives what was expected
/// and what was found if the operands do not suit the op. Extents that must agree must be provably equal;
/// for inequalities it is enough that they are not provably false, since the builder adds a Require.
std::vector<Type> infer_types(const Op& op, const Values& operands,
                              const std::vector<const Region*>& regions);

/// The extent of an axis of `extent` elements after padding.
Size padded_extent(const Size& extent, const Size& low, const Size& high, int64_t interior);

}  // namespace ferrule::ir
