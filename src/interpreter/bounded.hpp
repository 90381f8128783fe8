// Evaluation while compiling, where a model must not decide how long it takes.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::interpreter {

/// As `evaluate`, but takes about one from `work_left` for each element that it computes, and gives up before
/// a step that needs more than is left.
std::optional<std::vector<Tensor>> evaluate_within(int64_t& work_left, const ir::Node& node,
                                                   std::vector<Tensor> inputs);

}  // namespace ferrule::interpreter
