#include "lower/scalars.hpp"

#include <bit>
#include <cmath>

#include "loop/math/functions.hpp"
#include "support/error.hpp"

namespace ferrule::lower {
namespace {

using ir::BinaryOp;
using ir::UnaryOp;
using loop::Opcode;
namespace math = loop::math;

Reg as_unsigned(Reg x) { return bitcast(x, unsigned_type(byte_width(x.element()))); }

/// An integer with few enough bits for F32, which rounds to BF16 as `x` does: its last bit stands for all
/// that were dropped.
Reg rounded_to_odd(Reg x) {
  constexpr int kFewestKept = 10;
  constexpr int kStep = 24 - kFewestKept;
  const Reg size = abs(convert(x, ElementType::F32));
  for (int dropped = kStep; dropped + kFewestKept < bit_width(x.element()); dropped += kStep) {
    const Reg mask = x.builder->bits({x.element()}, {(int64_t{1} << dropped) - 1});
    x = select(size >= std::ldexp(1.0, dropped + kFewestKept), (x | ((x & mask) + mask)) & ~mask, x);
  }
  return x;
}

Reg divide_integers(BinaryOp op, Reg a, Reg b) {
  const std::optional<int64_t> known = constant_integer(b);
  if (known && *known > 0) return binary(op, a, b);
  const Reg by_zero = equal(b, 0);
  if (is_unsigned(a.element())) {
    const Reg result = binary(op, a, select(by_zero, 1, b));
    return op == BinaryOp::Divide ? select(by_zero, -1, result) : select(by_zero, a, result);
  }
  const Reg by_minus_one = equal(b, -1);
  const Reg result = binary(op, a, select(by_zero | by_minus_one, 1, b));
  return op == BinaryOp::Divide ? select(by_zero, -1, select(by_minus_one, -a, result))
                                : select(by_zero, a, result);
}

Reg integer_power(Reg base, Reg exponent) {
  loop::Builder& b = *base.builder;
  const loop::Type type{base.element(), std::max(base.lanes(), exponent.lanes())};
  const Reg result = b.variable(b.number(type, 1));
  const Reg square = b.variable(splat(base, type.lanes));
  b.for_each(b.index(bit_width(type.element)), [&](Reg bit) {
    const Reg so_far = b.get(result);
    const Reg factor = b.get(square);
    const Reg set = not_equal((exponent >> convert(bit, type.element)) & 1, 0);
    b.set(result, select(set, so_far * factor, so_far));
    b.set(square, factor * factor);
  });
  if (is_unsigned(type.element)) return b.get(result);
  const Reg negative = exponent < 0;
  const Reg vanishes = negative & not_equal(abs(base), 1);
  return select(vanishes, 0, b.get(result));
}

Reg shift(BinaryOp op, Reg a, Reg count) {
  const int width = bit_width(a.element());
  const Reg in_range = as_unsigned(count) < width;
  if (op == BinaryOp::ShiftRightArithmetic) return binary(op, a, select(in_range, count, width - 1));
  return select(in_range, binary(op, a, count & (width - 1)), 0);
}

std::optional<double> constant_float(Reg x) {
  const loop::Instruction& definition = x.definition();
  if (definition.opcode != Opcode::Constant || definition.immediates.size() != 1) return std::nullopt;
  const int64_t bits = definition.immediates[0];
  return math::is_single(x) ? std::bit_cast<float>(static_cast<int32_t>(bits)) : std::bit_cast<double>(bits);
}

/// Against a constant, as in ReLU and clipping, one comparison gets NaN and signed zeros right.
Reg float_extremum(BinaryOp op, Reg a, Reg b) {
  if (constant_float(a)) std::swap(a, b);
  const std::optional<double> bound = constant_float(b);
  if (!bound || std::isnan(*bound)) return binary(op, a, b);
  const bool wins_ties = *bound == 0 && std::signbit(*bound) == (op == BinaryOp::Min);
  if (op == BinaryOp::Max) return select(wins_ties ? b >= a : b > a, b, a);
  return select(wins_ties ? b <= a : b < a, b, a);
}

/// For `round_even(y)`, or that plus a small whole constant: `y` and the constant.
std::optional<std::pair<Reg, double>> as_rounded(Reg x) {
  const auto is = [](Reg y, Opcode opcode, auto op) {
    return y.definition().opcode == opcode && y.definition().immediates[0] == static_cast<int>(op);
  };
  const auto operand = [](Reg y, int position) { return Reg{y.builder, y.definition().operands[position]}; };
  const bool adds = is(x, Opcode::Binary, BinaryOp::Add);
  const std::optional<double> offset = adds ? constant_float(operand(x, 1)) : 0;
  if (adds) x = operand(x, 0);
  if (!offset || *offset != std::round(*offset) || std::abs(*offset) > UINT16_MAX ||
      !is(x, Opcode::Unary, UnaryOp::RoundEven))
    return std::nullopt;
  return std::pair(operand(x, 0), *offset);
}

/// To 16 bits or fewer, whose bounds a float holds.
Reg saturate_narrowly(Reg x, ElementType to) {
  const auto rounded = math::is_single(x) ? as_rounded(x) : std::nullopt;
  const auto [y, offset] = rounded.value_or(std::pair(x, 0.0));
  const double count = std::ldexp(1.0, bit_width(to));
  const double lowest = (is_signed(to) ? -count / 2 : 0) - offset;
  // For an unsigned type, the first comparison takes NaN to 0 too.
  const Reg raised =
      is_signed(to) ? math::at_least(select(equal(y, y), y, -offset), lowest) : select(y > lowest, y, lowest);
  const Reg limited = math::at_most(raised, lowest + count - 1);
  if (!rounded) return convert(convert(limited, ElementType::I32), to);
  // Beside so large a number, the sum does the rounding, and its low bits are the result.
  const double odd = std::fmod(offset, 2);
  return convert(math::bits_of(limited + (0x1.8p23 + offset - odd)) + odd, to);
}

Reg saturate(Reg x, ElementType to) {
  if (byte_width(to) < 4) return saturate_narrowly(x, to);
  loop::Builder& b = *x.builder;
  const int value_bits = bit_width(to) - (is_signed(to) ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  const Reg highest = b.bits({to}, {static_cast<int64_t>(UINT64_MAX >> (64 - value_bits))});
  const Reg too_large = x >= limit;
  const Reg raised = math::at_least(x, is_signed(to) ? -limit : 0);
  return select(too_large, highest, convert(select(x < limit, raised, 0), to));
}

Reg sign(Reg x) {
  const Reg positive = select(x > 0, 1, x);
  return is_unsigned(x.element()) ? positive : select(x < 0, -1, positive);
}

Reg round_away(Reg x) {
  const Reg whole = floor(abs(x));
  const Reg up = abs(x) - whole >= 0.5;
  return math::with_sign_of(select(up, whole + 1, whole), x);
}

}  // namespace

Reg from_memory(Reg stored, ElementType type) {
  if (type == ElementType::BF16) return bitcast(convert(stored, ElementType::U32) << 16, ElementType::F32);
  return type == ElementType::F16 ? half(loop::HalfOp::Decode, stored) : stored;
}

Reg to_memory(Reg value, ElementType type) {
  if (type == ElementType::BF16) return convert(as_unsigned(value) >> 16, ElementType::U16);
  return type == ElementType::F16 ? half(loop::HalfOp::Encode, value) : value;
}

Reg round_to(Reg value, ElementType type) {
  if (type == ElementType::F16 && math::is_single(value)) return half(loop::HalfOp::Round, value);
  return is_half(type) ? math::round_to_half(value, type) : value;
}

Reg element_constant(loop::Builder& builder, const Tensor& tensor, int64_t position) {
  const loop::Type type{register_type(tensor.type())};
  if (tensor.type() == ElementType::F32) return builder.bits(type, {tensor.load<int32_t>(position)});
  if (is_float(type.element)) return builder.number(type, tensor.double_at(position));
  return builder.bits(type, {tensor.integer_at(position)});
}

Reg apply(UnaryOp op, Reg x) {
  switch (op) {
    case UnaryOp::Abs: return is_unsigned(x.element()) ? x : abs(x);
    case UnaryOp::Negate:
    case UnaryOp::Not:
    case UnaryOp::PopCount:
    case UnaryOp::LeadingZeros:
    case UnaryOp::Floor:
    case UnaryOp::Ceil:
    case UnaryOp::RoundEven:
    case UnaryOp::Sqrt: return unary(op, x);
    case UnaryOp::Sign: return sign(x);
    case UnaryOp::RoundAway: return round_away(x);
    case UnaryOp::Cbrt: return math::cbrt(x);
    case UnaryOp::Exp: return math::exp(x);
    case UnaryOp::Expm1: return math::expm1(x);
    case UnaryOp::Log: return math::log(x);
    case UnaryOp::Log1p: return math::log1p(x);
    case UnaryOp::Logistic: return math::logistic(x);
    case UnaryOp::Tanh: return math::tanh(x);
    case UnaryOp::Erf: return math::erf(x);
    case UnaryOp::Sin: return math::sin_cos(x).sine;
    case UnaryOp::Cos: return math::sin_cos(x).cosine;
    case UnaryOp::Tan: {
      const math::SineAndCosine both = math::sin_cos(x);
      return both.sine / both.cosine;
    }
    case UnaryOp::Real:
    case UnaryOp::Imag: break;
  }
  FERRULE_BUG("{} reached lowering", to_string(op));
}

Reg apply(BinaryOp op, Reg a, Reg b) {
  const bool real = is_float(a.element());
  switch (op) {
    case BinaryOp::Add:
    case BinaryOp::Subtract:
    case BinaryOp::Multiply:
    case BinaryOp::And:
    case BinaryOp::Or:
    case BinaryOp::Xor: return binary(op, a, b);
    case BinaryOp::Divide: return real ? a / b : divide_integers(op, a, b);
    case BinaryOp::Remainder: return real ? math::fmod(a, b) : divide_integers(op, a, b);
    case BinaryOp::Power: return real ? math::pow(a, b) : integer_power(a, b);
    case BinaryOp::Atan2: return math::atan2(a, b);
    case BinaryOp::Max:
    case BinaryOp::Min: return real ? float_extremum(op, a, b) : binary(op, a, b);
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRightLogical:
    case BinaryOp::ShiftRightArithmetic: return shift(op, a, b);
    case BinaryOp::Complex: break;
  }
  FERRULE_BUG("{} reached lowering", to_string(op));
}

Reg convert_element(Reg x, ElementType to) {
  if (to == ElementType::Bool) return not_equal(x, 0);
  if (is_half(to)) {
    // An integer that F32 would round is too large for F16 anyway.
    if (is_integer(x.element()) && to == ElementType::BF16) x = rounded_to_odd(x);
    return round_to(is_float(x.element()) ? x : convert(x, ElementType::F32), to);
  }
  return is_float(x.element()) && is_integer(to) ? saturate(x, to) : convert(x, to);
}

}  // namespace ferrule::lower
