// Operations that some CPUs have an instruction for, in terms of those that all have.
#include <cmath>

#include "loop/math/functions.hpp"
#include "loop/rewrite.hpp"

namespace ferrule::loop {
namespace {

/// A double as two halves whose products are exact.
std::pair<Reg, Reg> halves(Reg x) {
  const Reg high = bitcast((math::bits_of(x) + (1 << 26)) & -(1 << 27), x.element());
  return {high, x - high};
}

/// Dekker's product and Knuth's sum give the two rounding errors, which are then added back.
Reg compensated_fma(Reg x, Reg y, Reg z) {
  const auto [x_high, x_low] = halves(x);
  const auto [y_high, y_low] = halves(y);
  const Reg product = x * y;
  Reg error = x_high * y_high - product;
  for (const auto& [u, v] : {std::pair(x_high, y_low), std::pair(x_low, y_high), std::pair(x_low, y_low)})
    error = error + u * v;
  const Reg sum = product + z;
  const Reg taken = sum - product;
  const Reg missed = product - (sum - taken);
  error = (missed + (z - taken)) + error;
  // With no error a zero keeps its sign; past an overflow the error is NaN.
  const Reg matters = abs(error) > 0;
  return select(matters, sum + error, sum);
}

Reg emulated_fma(Reg x, Reg y, Reg z, bool may_round_twice) {
  if (may_round_twice) return x * y + z;
  if (!math::is_single(x)) return compensated_fma(x, y, z);
  Regs wide{x, y, z};
  for (Reg& each : wide) each = convert(each, ElementType::F64);
  return convert(wide[0] * wide[1] + wide[2], ElementType::F32);
}

Reg emulated_scale(Reg x, Reg n) {
  const int fraction_bits = math::fraction_bits(x);
  // After this sum, the low bits hold n plus twice the bias. Two factors reach the subnormals and infinity,
  // which one cannot.
  const double shift = std::ldexp(1.5, fraction_bits) + 2.0 * math::exponent_bias(x);
  const Reg sum = bitcast(n + shift, unsigned_type(byte_width(x.element())));
  const Reg half = sum >> 1;
  const auto power = [&](Reg biased) { return bitcast(biased << fraction_bits, x.element()); };
  const Reg partial = x * power(half);
  return partial * power(sum - half);
}

Reg emulated_short_dot(const Regs& x, const target::ShortDot& kind) {
  const auto part = [](Reg word, ElementType type, int number) {
    const int bits = bit_width(type);
    if (is_unsigned(type)) return (word >> number * bits) & ((1 << bits) - 1);
    return (word << (32 - (number + 1) * bits)) >> (32 - bits);
  };
  Reg total = x[2];
  for (int i = 0; i < kind.terms(); ++i) {
    const Reg left = part(x[0], kind.left, i);
    total = left * part(x[1], kind.right, i) + total;
  }
  return total;
}

Reg emulated_half(HalfOp op, Reg x) {
  if (op == HalfOp::Round) return math::round_to_half(x, ElementType::F16);
  return op == HalfOp::Decode ? math::decode_f16(x) : math::encode_f16(x);
}

bool is_missing(const Instruction& instruction, const target::Target& target) {
  const Type type = instruction.type;
  const int bytes = type.lanes * byte_width(type.element);
  switch (instruction.opcode) {
    case Opcode::Fma: return !target.has_fma(type.element == ElementType::F64);
    // Only AVX-512 has it, and it is used on whole vectors alone.
    case Opcode::Scale: return target.vector_bytes != 64 || bytes != 64;
    case Opcode::ShortDot: {
      const target::ShortDot kind = kind_of(instruction);
      const bool is_known =
          target.own_short_dot() == kind ||
          (target.architecture == target::Architecture::X86 && kind.largest_right < INT8_MAX);
      return !is_known || (target.has_vectors() && bytes < 16);
    }
    case Opcode::Half: return !target.converts_halves;
    default: return false;
  }
}

}  // namespace

target::ShortDot kind_of(const Instruction& short_dot) {
  return {static_cast<ElementType>(short_dot.immediates[0]),
          static_cast<ElementType>(short_dot.immediates[1]), static_cast<int>(short_dot.immediates[2])};
}

Reg emulate(Builder& /*builder*/, const Instruction& instruction, const Regs& x) {
  if (instruction.opcode == Opcode::Scale) return emulated_scale(x[0], x[1]);
  if (instruction.opcode == Opcode::ShortDot) return emulated_short_dot(x, kind_of(instruction));
  if (instruction.opcode == Opcode::Half)
    return emulated_half(static_cast<HalfOp>(instruction.immediates[0]), x[0]);
  return emulated_fma(x[0], x[1], x[2], !instruction.immediates.empty() && instruction.immediates[0] != 0);
}

void emulate_missing_instructions(Program& program, const target::Target& target) {
  const std::vector<target::Target> tiers = target.tiers();
  for (Function& function : program.functions) {
    if (function.tier == kAnyCpu) continue;  // These compute with no floats.
    expand(
        function, [&](const Instruction& each) { return is_missing(each, tiers.at(function.tier)); },
        emulate);
  }
}

}  // namespace ferrule::loop
