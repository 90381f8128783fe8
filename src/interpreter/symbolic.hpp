#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::interpreter {

using Sizes = std::vector<ir::Size>;

/// Evaluates a node of static shape on tensors of size expressions, if its op allows. The arithmetic is that
/// of unbounded integers, so the answer holds only where it fits the node's element type.
std::optional<Sizes> evaluate_symbolically(const ir::Node& node, const std::vector<Sizes>& operands);

}  // namespace ferrule::interpreter
