// The forms that `narrow_products` gives a product. Each gives none if it does not suit the operands.
#pragma once

#include "optimize/optimize.hpp"
#include "optimize/product.hpp"
#include "optimize/scaled_integers.hpp"

namespace ferrule::optimize {

/// For bytes on both sides: exact sums of I32, with the zero points and the scales taken out of them.
ir::Value as_integer_product(const Product& product, const Scaled& left, const Scaled& right,
                             const NarrowForms& forms);

/// For a convolution of 3 x 3 taps, with features last, of I16 differences of bytes by weights of I8.
ir::Value by_winograd(const Product& product);

/// For quantised weights beside floats: the same right operand, from arrays that a kernel reads in order.
ir::Value as_narrow_panel(const Product& product, const Scaled& right);

}  // namespace ferrule::optimize
