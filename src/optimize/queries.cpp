#include "optimize/queries.hpp"

#include <algorithm>
#include <limits>

namespace ferrule::optimize {

static int significand_bits(ElementType type) {
  if (is_half(type)) return type == ElementType::F16 ? 11 : 8;
  return type == ElementType::F32 ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits;
}

bool is_lossless(ElementType from, ElementType to) {
  if (from == ElementType::Bool) return true;
  if (is_integer(from) && is_float(to)) return bit_width(from) <= significand_bits(to);
  if (byte_width(to) <= byte_width(from)) return false;
  if (is_integer(from)) return is_signed(to) || (is_unsigned(from) && is_unsigned(to));
  return is_float(from) ? is_float(to) : is_complex(to);
}

bool is_small_bytes(ir::Value x, int largest) {
  const auto* constant = x.as<ir::Constant>();
  if (constant == nullptr || x.element() != ElementType::I8) return false;
  return std::all_of(constant->value.data(), constant->value.data() + constant->value.count(),
                     [&](std::byte each) { return std::abs(static_cast<int8_t>(each)) <= largest; });
}

}  // namespace ferrule::optimize
