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

/// For bytes, and weights of four bits that have a scale for each block of terms: exact sums of each block.
ir::Value as_block_products(const Product& product, const Scaled& left, const Scaled& right);

/// For quantised weights beside floats: the same right operand, from arrays that a kernel reads in order.
ir::Value as_narrow_panel(const Product& product, const Scaled& right);

/// Four-bit weights with one axis of columns, as U8, with 8 added to signed ones, from bytes that lie as a
/// product of integers reads them. None for any other array.
ir::Value nibbles_in_groups(ir::Value steps, const ir::Axes& summed);
/// How many of these columns of such weights lie together.
int64_t tile_width(int64_t columns);
/// Zero points in a new layout. Those of four bits are packed anew, along `axis`.
ir::Value repacked(ir::Value zero, int axis);

}  // namespace ferrule::optimize
