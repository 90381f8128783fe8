// Elementary functions on F32 and F64 registers of any width, as inline code. Their error bounds stand in
// docs/numerics.md and are tested in tests/loop/math_test.cpp.
#pragma once

#include <functional>

#include "loop/builder.hpp"

namespace ferrule::loop::math {

Reg exp(Reg x);
Reg expm1(Reg x);
Reg log(Reg x);
Reg log1p(Reg x);
Reg logistic(Reg x);
Reg tanh(Reg x);
Reg erf(Reg x);
Reg cbrt(Reg x);
Reg pow(Reg x, Reg y);

struct SineAndCosine {
  Reg sine;
  Reg cosine;
};
SineAndCosine sin_cos(Reg x);
Reg atan2(Reg y, Reg x);
Reg fmod(Reg x, Reg y);

Reg decode_f16(Reg bits);
/// For a value that F16 holds exactly.
Reg encode_f16(Reg x);
/// Rounds an F32 or F64 to the nearest F16 or BF16, in one step, and gives it as F32.
Reg round_to_half(Reg x, ElementType type);

// What they are built from.

struct Polynomial;

inline bool is_single(Reg x) { return x.element() == ElementType::F32; }
inline int fraction_bits(Reg x) { return is_single(x) ? 23 : 52; }
inline int exponent_bias(Reg x) { return is_single(x) ? 127 : 1023; }
/// The bits of a float as a signed integer.
inline Reg bits_of(Reg x) { return bitcast(x, signed_type(byte_width(x.element()))); }

Reg evaluate(const Polynomial& polynomial, Reg x);
/// The even and the odd powers apart: one more product, and half as long a chain of steps that wait for
/// another.
Reg evaluate_in_pairs(const Polynomial& polynomial, Reg x);
Reg sign_bit(Reg x);
/// For a `magnitude` whose sign bit is clear.
Reg with_sign_of(Reg magnitude, Reg x);
/// These keep a NaN in `x`, and are one instruction each.
inline Reg at_most(Reg x, double limit) { return select(limit < x, limit, x); }
inline Reg at_least(Reg x, double limit) { return select(limit > x, limit, x); }

/// `x*factor`, rounded to the nearest integer, which must be below 2^22 in F32 and 2^51 in F64.
struct Rounded {
  Reg real;
  Reg integer;
};
Rounded round_product(Reg x, double factor);

/// If `rare` holds in any lane, replaces those lanes of `values` by what the runtime's `symbol` makes of
/// them. It gets all lanes of each value in turn, as doubles that it changes in place, and the number of
/// lanes.
loop::Regs mend_rare_lanes(Reg rare, const loop::Regs& values, const std::string& symbol);

inline bool needs_builtin(Reg x) { return is_single(x) && x.builder->avoids_doubles; }
/// `usual`, or if `rare` holds, what OpenCL's function of this name makes of the arguments.
Reg rarely_builtin(Reg rare, Reg usual, const std::string& name, const loop::Regs& arguments);

}  // namespace ferrule::loop::math
