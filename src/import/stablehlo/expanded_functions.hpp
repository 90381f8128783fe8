// An export spells out some special functions in a hundred ops. Differentiated as written, those give NaN or
// 0 at ordinary points, such as lgamma at 1, so derivatives need the function itself.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::import::stablehlo {

/// The library's function of `x`, if `y` is a long formula in `x` alone that has its values; otherwise null.
ir::Value find_expanded_function(ir::Value x, ir::Value y);

}  // namespace ferrule::import::stablehlo
