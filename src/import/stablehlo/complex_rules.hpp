// An export spells out functions of complex numbers in their parts, with cases of their own on the axes.
// There `exp(x + 0i)` has the constant 0 for its imaginary part, and so, as written, no slope across the
// axis.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::import::stablehlo {

/// The function of a complex array that `y` has the values of, if it is made of that array's parts; or null.
ir::Value complex_model(ir::Value y);

}  // namespace ferrule::import::stablehlo
