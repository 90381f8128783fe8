#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::interpreter {

using Sizes = std::vector<ir::Size>;

/// Evaluates a node of static shape on tensors of size expressions, if its op allows. The arithmetic is that
/// of unbounded integers, so the answer holds only where it fits the node's element type.
std::optional<Sizes> evaluate_symbolically(const ir::Node& node, const std::vector<Sizes>& operands);

/// Frameworks spell the quotient and the remainder that round down as a correction, `select(needs_it,
/// corrected, truncated)`, which comes out right but in a form that nothing can be proved about. For such a
/// scalar Select this gives the plain form. `size_of` gives the size that a scalar holds. The divisor is
/// taken not to be 0.
std::optional<ir::Size> as_floored_division(const ir::Node& node,
                                            const std::function<std::optional<ir::Size>(ir::Value)>& size_of);

}  // namespace ferrule::interpreter
