// JAX's rules for the functions of matrices whose factorisations have no derivative where they themselves do.
// Each gives a value with the first and second derivatives that `y` should have, or null if `y` is not made
// as JAX makes it.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::import::stablehlo {

ir::Value determinant_model(ir::Value y);
ir::Value pseudo_inverse_model(ir::Value a, ir::Value y);

}  // namespace ferrule::import::stablehlo
