// The tensor IR's operations on elements, with their full meaning, in terms of the loop IR's narrower ones.
// F16 and BF16 values live in F32 registers, already rounded, and as U16 in memory.
#pragma once

#include "loop/builder.hpp"

namespace ferrule::lower {

using loop::Reg;
using loop::Regs;

inline ElementType register_type(ElementType type) { return is_half(type) ? ElementType::F32 : type; }
inline ElementType memory_type(ElementType type) { return is_half(type) ? ElementType::U16 : type; }

Reg from_memory(Reg stored, ElementType type);
Reg to_memory(Reg value, ElementType type);
/// Rounds a result that was computed in `register_type(type)`.
Reg round_to(Reg value, ElementType type);
Reg element_constant(loop::Builder& builder, const Tensor& tensor, int64_t position);

/// These two leave rounding to `round_to`.
Reg apply(ir::UnaryOp op, Reg x);
Reg apply(ir::BinaryOp op, Reg a, Reg b);
Reg convert_element(Reg x, ElementType to);
/// One more term of a product, whose factors may be narrower than its total.
inline Reg add_product(Reg left, Reg right, Reg total) {
  left = convert(left, total.element());
  return multiply_add(left, convert(right, total.element()), total);
}

}  // namespace ferrule::lower
