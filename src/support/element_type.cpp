#include "support/element_type.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "support/error.hpp"

namespace ferrule {
namespace {

struct Description {
  std::string_view name;
  int bytes;
};

const Description& describe(ElementType type) {
  static constexpr std::array<Description, 15> kTypes{{{"bool", 1},
                                                       {"i8", 1},
                                                       {"i16", 2},
                                                       {"i32", 4},
                                                       {"i64", 8},
                                                       {"u8", 1},
                                                       {"u16", 2},
                                                       {"u32", 4},
                                                       {"u64", 8},
                                                       {"f16", 2},
                                                       {"bf16", 2},
                                                       {"f32", 4},
                                                       {"f64", 8},
                                                       {"c64", 8},
                                                       {"c128", 16}}};
  return kTypes.at(static_cast<int>(type) - FERRULE_BOOL);
}

ElementType widened(ElementType one_byte, int bytes) {
  if (bytes > 8) fail("it would need an integer of {} bits; use a type of at most 64", 8 * bytes);
  FERRULE_CHECK(std::has_single_bit(static_cast<unsigned>(bytes)));
  return static_cast<ElementType>(static_cast<int>(one_byte) +
                                  std::countr_zero(static_cast<unsigned>(bytes)));
}

struct HalfFormat {
  int fraction_bits;
  int bias;

  explicit HalfFormat(ElementType type)
      : fraction_bits(type == ElementType::F16 ? 10 : 7), bias(type == ElementType::F16 ? 15 : 127) {}
  int infinity() const { return (2 * bias + 1) << fraction_bits; }
};

}  // namespace

int byte_width(ElementType type) { return describe(type).bytes; }
std::string_view to_string(ElementType type) { return describe(type).name; }
ElementType signed_type(int bytes) { return widened(ElementType::I8, bytes); }
ElementType unsigned_type(int bytes) { return widened(ElementType::U8, bytes); }

ElementType real_type(ElementType type) {
  if (!is_complex(type)) return type;
  return type == ElementType::C64 ? ElementType::F32 : ElementType::F64;
}

ElementType complex_type(ElementType part) {
  if (part != ElementType::F32 && part != ElementType::F64)
    fail("a complex number has parts of f32 or f64, not of {}; cast the operand first", to_string(part));
  return part == ElementType::F32 ? ElementType::C64 : ElementType::C128;
}

double decode_half(ElementType type, uint16_t bits) {
  const HalfFormat format(type);
  const int magnitude = bits & 0x7fff;
  const int exponent = std::max(magnitude >> format.fraction_bits, 1);
  const int significand = magnitude - ((exponent - 1) << format.fraction_bits);
  double value = std::ldexp(significand, exponent - format.bias - format.fraction_bits);
  if (magnitude == format.infinity()) value = std::numeric_limits<double>::infinity();
  if (magnitude > format.infinity()) value = std::numeric_limits<double>::quiet_NaN();
  return std::copysign(value, (bits & 0x8000) != 0 ? -1.0 : 1.0);
}

uint16_t encode_half(ElementType type, double value) {
  const HalfFormat format(type);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | format.infinity() | (1 << (format.fraction_bits - 1));
  if (std::isinf(value)) return sign | format.infinity();
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const double significand = std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  // The significand's leading bit, and a carry out of its rounding, both land in the exponent field.
  const int magnitude =
      ((exponent + format.bias - 1) << format.fraction_bits) + static_cast<int>(significand);
  return sign | std::min(magnitude, format.infinity());
}

}  // namespace ferrule
