// Lowering erases JAX's derivative rules. This puts back those that can be told from the ops they leave.
#pragma once

#include "import/stablehlo/lowering.hpp"

namespace ferrule::import::stablehlo {

/// `standard_ops`, or for derivatives the same with JAX's rules. The values are the same either way.
const OpTable& ops_for(const Options& options);

/// For a model that has no stored VJP.
constexpr std::string_view kLostRulesNote =
    "this file lacks JAX's custom derivative rules and stop_gradient, so apart from those of JAX's own "
    "functions the "
    "program is differentiated as written; to keep them all, export it with serialize(vjp_order=1)";

}  // namespace ferrule::import::stablehlo
