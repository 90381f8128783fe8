// The inverse circular and the hyperbolic functions, of floats and of complex numbers. Branch cuts and signed
// zeros are those of C.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

ir::Value asin(ir::Value x);
ir::Value acos(ir::Value x);
ir::Value atan(ir::Value x);
ir::Value sinh(ir::Value x);
ir::Value cosh(ir::Value x);
ir::Value asinh(ir::Value x);
ir::Value acosh(ir::Value x);
ir::Value atanh(ir::Value x);

}  // namespace ferrule::library
