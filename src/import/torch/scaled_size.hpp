// A size times a Python float. The product is rounded to a double, so `int(90 * 0.7)` is 62, though
// `int(10 * 0.7)` is 7.
#pragma once

#include "import/ratio.hpp"
#include "ir/graph.hpp"

namespace ferrule::import::torch {

/// Fractions that have the floor of the double. The size may not be negative. Following one such rounding
/// through a second would take too long a formula, so `checks`, unless null, gets a constraint that the
/// second has no effect.
Ratio rounded_product(const ir::Size& size, double factor, ir::Graph* checks);
Ratio rounded_quotient(const ir::Size& size, double divisor, ir::Graph* checks);

}  // namespace ferrule::import::torch
