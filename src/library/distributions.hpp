// The distribution functions of the normal and the gamma distribution, accurate far into their tails. They
// take floats, and are computed in F64.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// `exp(x^2) erfc(x)`
ir::Value scaled_erfc(ir::Value x);
/// The logarithm of the probability of a standard normal number below `x`.
ir::Value log_normal_probability(ir::Value x);
/// The `x` below which that probability is `p`.
ir::Value normal_quantile(ir::Value p);
/// The regularised incomplete gamma function, for operands of one shape: the share of gamma(a) from below
/// `x`, or from above it.
ir::Value gamma_probability(ir::Value a, ir::Value x, bool is_above);

}  // namespace ferrule::library
