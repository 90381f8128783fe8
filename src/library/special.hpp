// Special functions of floats. At poles and outside their domains they give what JAX gives.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// sin(x) / x
ir::Value sine_ratio(ir::Value x);
ir::Value erfc(ir::Value x);
ir::Value erf_inv(ir::Value x);
/// log|gamma(x)|
ir::Value lgamma(ir::Value x);
ir::Value digamma(ir::Value x);
/// The derivative of `digamma` of that order, which is a float too.
ir::Value polygamma(ir::Value order, ir::Value x);
/// Hurwitz's: the sum of `(q+k)^-s` over all k from 0.
ir::Value zeta(ir::Value s, ir::Value q);
/// exp(-|x|) I1(x)
ir::Value bessel_i1e(ir::Value x);

}  // namespace ferrule::library
