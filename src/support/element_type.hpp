#pragma once

#include <cstdint>
#include <string_view>

#include "ferrule/abi.h"

namespace ferrule {

/// Numbered as in the C ABI.
enum class ElementType : uint8_t {
  Bool = FERRULE_BOOL,
  I8 = FERRULE_I8,
  I16 = FERRULE_I16,
  I32 = FERRULE_I32,
  I64 = FERRULE_I64,
  U8 = FERRULE_U8,
  U16 = FERRULE_U16,
  U32 = FERRULE_U32,
  U64 = FERRULE_U64,
  F16 = FERRULE_F16,
  BF16 = FERRULE_BF16,
  F32 = FERRULE_F32,
  F64 = FERRULE_F64,
  C64 = FERRULE_C64,
  C128 = FERRULE_C128,
};

constexpr bool is_signed(ElementType type) { return type >= ElementType::I8 && type <= ElementType::I64; }
constexpr bool is_unsigned(ElementType type) { return type >= ElementType::U8 && type <= ElementType::U64; }
constexpr bool is_integer(ElementType type) { return is_signed(type) || is_unsigned(type); }
constexpr bool is_float(ElementType type) { return type >= ElementType::F16 && type <= ElementType::F64; }
constexpr bool is_half(ElementType type) { return type == ElementType::F16 || type == ElementType::BF16; }
constexpr bool is_complex(ElementType type) { return type >= ElementType::C64; }

int byte_width(ElementType type);
inline int bit_width(ElementType type) { return 8 * byte_width(type); }

/// "f32", "u8", "bool", "c64".
std::string_view to_string(ElementType type);

ElementType signed_type(int bytes);
ElementType unsigned_type(int bytes);
/// The type of a complex number's parts; any other type is its own.
ElementType real_type(ElementType type);
/// For F32 and F64.
ElementType complex_type(ElementType part);

/// Conversions of the 16-bit floats' bit patterns. They round to nearest, ties to even.
double decode_half(ElementType type, uint16_t bits);
uint16_t encode_half(ElementType type, double value);

}  // namespace ferrule
