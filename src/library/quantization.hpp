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

}  // namespace ferrule::library
