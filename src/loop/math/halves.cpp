// Floats of 16 bits, by arithmetic that any machine has.
#include <cmath>

#include "loop/math/functions.hpp"

namespace ferrule::loop::math {

static Reg as_unsigned(Reg x) { return bitcast(x, ElementType::U32); }

Reg decode_f16(Reg bits) {
  const Reg wide = convert(bits, ElementType::U32);
  const Reg magnitude = wide & 0x7fff;
  const Reg shifted = magnitude << 13;
  const Reg normal = shifted + (112 << 23);
  const Reg subnormal =
      bitcast(convert(bitcast(magnitude, ElementType::I32), ElementType::F32) * 0x1p-24, ElementType::U32);
  const Reg special = shifted | 0x7f800000;
  Reg result = select(magnitude < 0x400, subnormal, normal);
  result = select(magnitude >= 0x7c00, special, result);
  return bitcast(result | ((wide & 0x8000) << 16), ElementType::F32);
}

Reg encode_f16(Reg x) {
  const Reg size = abs(x);
  const Reg shifted = as_unsigned(size) >> 13;
  const Reg normal = shifted - (112 << 10);
  // Beside one half, the subnormals' unit is the last place.
  const Reg subnormal = as_unsigned(size + 0.5) & 0x3ff;
  const Reg special = shifted & 0x7fff;
  Reg result = select(size < 0x1p-14, subnormal, normal);
  result = select(size < 0x1p16, result, special);
  return convert(result | ((as_unsigned(x) >> 16) & 0x8000), ElementType::U16);
}

Reg round_to_half(Reg x, ElementType type) {
  const bool f16 = type == ElementType::F16;
  if (!f16 && is_single(x)) {
    const Reg bits = as_unsigned(x);
    const Reg rounded = (bits + ((bits >> 16) & 1) + 0x7fff) & 0xffff0000;
    const Reg quiet = (bits | 0x400000) & 0xffff0000;
    return bitcast(select(equal(x, x), rounded, quiet), ElementType::F32);
  }
  // Adding a number whose last place is the result's, and taking it away again, does the rounding.
  const double overflow = f16 ? 0x1p16 : 0x1p128;
  const Reg size = at_most(abs(x), overflow);
  const Reg exponent_mask = bits_of(x.builder->number({x.element()}, INFINITY));
  const Reg binade = bitcast(bits_of(at_least(size, f16 ? 0x1p-14 : 0x1p-126)) & exponent_mask, x.element());
  const Reg shift = binade * std::ldexp(1.0, fraction_bits(x) - (f16 ? 10 : 7));
  const Reg rounded = (size + shift) - shift;
  return convert(with_sign_of(abs(select(rounded >= overflow, INFINITY, rounded)), x), ElementType::F32);
}

}  // namespace ferrule::loop::math
