#pragma once

#include "ir/graph.hpp"

namespace ferrule::import {

/// Puts upper bounds in place of the sizes of library/found_sizes.hpp, and fills in the findings. Each value
/// is padded at the end of each axis, and whatever could mix padding into a true element is masked. Fails
/// where no such rule is known.
ir::Function pad_found_sizes(ir::Function function);

}  // namespace ferrule::import
