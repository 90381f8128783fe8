// Distributions whose samples take a loop. Each gives F64, for floats of one shape.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// The logarithm of a gamma-distributed number of scale 1, which does not underflow for a small `shape`.
ir::Value random_log_gamma(ir::Value shape);
/// How many of `trials` succeed.
ir::Value random_binomial(ir::Value trials, ir::Value probability);
ir::Value random_poisson(ir::Value mean);

}  // namespace ferrule::library
