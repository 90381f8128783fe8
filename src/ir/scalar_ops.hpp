// The operations on single elements, shared by the tensor IR and the loop IR.
//
// Floats follow IEEE 754 with round-to-nearest, and the C library's rules for NaN, infinities and signed
// zeros. F16 and BF16 are computed in a wider type and rounded after each operation. Integers wrap. No
// operation traps.
#pragma once

#include <cstdint>
#include <string_view>

#include "support/element_type.hpp"
#include "support/tensor.hpp"

namespace ferrule::ir {

enum class UnaryOp : uint8_t {
  Negate,
  Abs,   ///< The lowest integer is its own. Of a complex number, a real.
  Sign,  ///< -1, 0 or 1; NaN and signed zeros are kept. Of a complex number, `z/|z|`, or 0.
  Not,   ///< Logical on Bool, bitwise on integers.
  PopCount,
  LeadingZeros,
  Floor,
  Ceil,
  RoundEven,
  RoundAway,  ///< Ties go away from zero.
  Sqrt,
  Cbrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Logistic,  ///< `1/(1+exp(-x))`
  Tanh,
  Erf,
  Sin,
  Cos,
  Tan,
  Real,
  Imag,
};

enum class BinaryOp : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,     ///< Integers round towards zero; `x/0` has all bits set, and `lowest/-1` is `lowest`.
  Remainder,  ///< Has the dividend's sign, as C's `%` and `fmod`. For integers `x%0` is `x`.
  Power,      ///< An integer to a negative power is 0, but for the bases 1 and -1.
  Atan2,
  Max,  ///< NaN if either is; -0 is below +0. Complex numbers order by real part, then imaginary.
  Min,
  And,
  Or,
  Xor,
  ShiftLeft,  ///< The count is unsigned; one of the width or more shifts everything out.
  ShiftRightLogical,
  ShiftRightArithmetic,
  Complex,  ///< From a real and an imaginary part.
};

/// Only NotEqual holds for NaN. Complex numbers order by real part, then imaginary.
enum class CompareOp : uint8_t { Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual };

std::string_view to_string(UnaryOp op);
std::string_view to_string(BinaryOp op);
std::string_view to_string(CompareOp op);

bool accepts(UnaryOp op, ElementType type);
bool accepts(BinaryOp op, ElementType type);

/// On Bool, Or for Add and Max, and And for Multiply and Min. Otherwise `op`.
BinaryOp for_type(BinaryOp op, ElementType type);

/// Add, Multiply, Max, Min, And, Or and Xor, whose operands may be combined in any order.
bool is_reducer(BinaryOp op);
/// The scalar that a reduction of no elements gives.
Tensor identity_of(BinaryOp reducer, ElementType type);

}  // namespace ferrule::ir
