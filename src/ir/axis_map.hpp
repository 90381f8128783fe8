// Which axis of an operand becomes which axis of a primitive's results.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace ferrule::ir {

/// The axis of the results along which index `i` reads, of the operand at position `operand`, nothing but
/// index `i` along `axis`. The two extents may differ, as where a slice or a pad changes only the end.
///
/// There is none for an axis that is shifted, strided, stretched, split, joined or reduced, nor for any axis
/// of a control primitive's operands.
std::optional<int> result_axis(const Node& node, int operand, int axis);

/// The operand's axes that have no `result_axis`, in increasing order.
Axes mixed_axes(const Node& node, int operand);

}  // namespace ferrule::ir
