#pragma once

#include <vector>

#include "ir/ops.hpp"

namespace ferrule::interpreter {

/// For an op whose sizes are constants.
std::vector<Tensor> routine(const ir::Routine& op, const std::vector<Tensor>& operands);

}  // namespace ferrule::interpreter
