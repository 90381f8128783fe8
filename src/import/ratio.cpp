#include "import/ratio.hpp"

#include <cmath>

#include "support/error.hpp"

namespace ferrule::import {

Ratio Ratio::near(double factor) {
  if (!(factor > 0 && factor < ir::kMaxSize)) fail("the scale {} is out of range", factor);
  constexpr int64_t kLargestPlain = 1000;
  for (int64_t denominator = 1; denominator <= kLargestPlain; ++denominator) {
    const int64_t numerator = std::llround(factor * denominator);
    if (static_cast<float>(static_cast<double>(numerator) / denominator) == static_cast<float>(factor))
      return {numerator, denominator};
  }
  constexpr int64_t kFine = int64_t{1} << 28;
  return {std::llround(factor * kFine), kFine};
}

Ratio add(const Ratio& a, const Ratio& b) {
  return {a.numerator * b.denominator + b.numerator * a.denominator, a.denominator * b.denominator};
}
Ratio negate(const Ratio& x) { return {-x.numerator, x.denominator}; }
Ratio multiply(const Ratio& a, const Ratio& b) {
  return {a.numerator * b.numerator, a.denominator * b.denominator};
}
Ratio divide(const Ratio& a, const Ratio& b) {
  if (!provably_at_most(0, b.numerator)) fail("a negative divisor");
  return multiply(a, {b.denominator, b.numerator});
}

}  // namespace ferrule::import
