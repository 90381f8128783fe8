#include "helpers/ulps.hpp"

#include <algorithm>
#include <cmath>

namespace ferrule::testing {
namespace {

struct Format {
  int fraction_bits;
  int highest_exponent;
};

Format format_of(ElementType type) {
  if (is_half(type)) return type == ElementType::F16 ? Format{10, 15} : Format{7, 127};
  return type == ElementType::F32 ? Format{23, 127} : Format{52, 1023};
}

}  // namespace

double spacing(long double value, ElementType type) {
  const auto [fraction_bits, highest] = format_of(type);
  return std::ldexp(1.0, std::clamp(std::ilogb(value), 1 - highest, highest) - fraction_bits);
}

double ulp_error(double got, long double exact, ElementType type) {
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : INFINITY;
  if (std::isinf(exact)) return got == exact ? 0 : INFINITY;
  // An infinity counts as the power of 2 after the highest number.
  const long double limit = std::ldexp(1.0L, format_of(type).highest_exponent + 1);
  const auto bounded = [&](long double x) { return std::clamp(x, -limit, limit); };
  return static_cast<double>(std::abs(bounded(got) - bounded(exact)) / spacing(exact, type));
}

}  // namespace ferrule::testing
