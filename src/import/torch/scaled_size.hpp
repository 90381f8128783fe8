// A size times a Python float. The product is rounded to a double, so `int(90 * 0.7)` is 62, though
// `int(10 * 0.7)` is 7.
#pragma once

#include "import/ratio.hpp"

namespace ferrule::import::torch {

/// Fractions that have the floor of the double. The size may not be negative.
Ratio rounded_product(const ir::Size& size, double factor);
Ratio rounded_quotient(const ir::Size& size, double divisor);

}  // namespace ferrule::import::torch
