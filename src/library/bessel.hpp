// Bessel functions of order 0 or 1, and Airy's. They take floats, and are computed in F64.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

ir::Value bessel_j(int order, ir::Value x);
ir::Value bessel_y(int order, ir::Value x);
/// If `is_scaled`, times `exp(-|x|)`.
ir::Value bessel_i(int order, ir::Value x, bool is_scaled);
/// If `is_scaled`, times `exp(x)`.
ir::Value bessel_k(int order, ir::Value x, bool is_scaled);
ir::Value airy_ai(ir::Value x);

}  // namespace ferrule::library
