// Real numbers that are kept as small integers: `(steps - zero) * scale`. The optimiser knows these formulas,
// and makes integer products of them.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Each U8 holds two numbers of four bits, the low half first, so the last axis doubles. `type` is I8 or U8.
ir::Value unpack_nibbles(ir::Value bytes, ElementType type);
/// The reverse, for I8 or U8 numbers that fit. An odd last axis gains a zero.
ir::Value pack_nibbles(ir::Value numbers);

// A `zero` or a `scale` is a scalar, or a broadcast to the shape of the array. A `zero` may be null.

/// `steps - zero`, as I32.
ir::Value centred(ir::Value steps, ir::Value zero);
/// In the type of `scale`, or F32 if that is narrower. `zero` is an integer, or else a real number.
ir::Value dequantize(ir::Value steps, ir::Value zero, ir::Value scale);
/// Rounds `scaled`, which is already divided by its scale, to even, adds `zero`, and saturates.
ir::Value quantize(ir::Value scaled, ir::Value zero, ElementType type);
/// For a range that may be narrower than the type's.
ir::Value clamp_steps(ir::Value steps, int64_t low, int64_t high);

/// The identity, as the Composite that `quantize` ends with and `dequantize` begins with, so that derivatives
/// can tell steps from other integers.
ir::Value mark_as_steps(ir::Value x);
bool is_marked_as_steps(const ir::Node& node);

/// A scale or a zero point that has one of `shapes`, as the first of them. Any other is an error, which says
/// that `name` must have that shape for `purpose`.
ir::Value fitted(ir::Value parameter, const std::vector<ir::Shape>& shapes, std::string_view name,
                 std::string_view purpose);
/// Each element `block` times along `axis`, cut to `extent`.
ir::Value repeat_blocks(ir::Value parameter, int axis, const ir::Size& block, const ir::Size& extent);

}  // namespace ferrule::library
