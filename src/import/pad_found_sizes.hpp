#pragma once

#include "ir/graph.hpp"

namespace ferrule::import {

/// Puts upper bounds in place of the sizes of library/found_sizes.hpp, and fills in the findings. Fails where
/// PaddedArrays has no rule.
ir::Function pad_found_sizes(ir::Function function, bool for_derivatives);

}  // namespace ferrule::import
