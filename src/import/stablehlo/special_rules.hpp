// An export spells out special functions in hundreds of ops, with cases of their own for special points.
// Differentiated as written, those give NaN or 0 at ordinary points, such as lgamma at 1.
#pragma once

#include <string_view>

#include "ir/builder.hpp"

namespace ferrule::import::stablehlo {

/// A value with the derivatives that `y` should have, if it is the last op of such a function; otherwise
/// null.
ir::Value special_model(ir::Value y);

/// How many arrays JAX's function of this name takes, if it is jitted and has a rule here; otherwise 0.
size_t special_arity(std::string_view name);
/// `function(arguments)`. Each result that has the values of JAX's function of this name gets its rule.
ir::Values call_special(std::string_view name, const ir::RegionBuilder& function,
                        const ir::Values& arguments);

}  // namespace ferrule::import::stablehlo
