#include "import/torch/scaled_size.hpp"

#include <cmath>
#include <utility>

#include "ir/builder.hpp"
#include "support/error.hpp"

namespace ferrule::import::torch {
namespace {

using ir::Size;
using Wide = __int128;

constexpr int kDigits = 53;
constexpr int64_t kBeyondSizes = 2 * (ir::kMaxSize + 1);

/// `top/bottom` is the last convergent of a number's continued fraction that has modest terms, and the number
/// is `1 - shortfall` times that.
struct Convergent {
  int64_t top = 1;
  int64_t bottom = 0;
  double shortfall = 0;
};

Convergent convergent_of(Wide numerator, Wide denominator) {
  constexpr int64_t kLargestTerm = int64_t{1} << 26;  // Leaves room in 64 bits for a size and kFineness.
  Convergent last;
  Convergent earlier{0, 1};
  for (Wide a = numerator, b = denominator; b != 0; a = std::exchange(b, a % b)) {
    const Wide top = a / b * last.top + earlier.top;
    const Wide bottom = a / b * last.bottom + earlier.bottom;
    if (top > kLargestTerm || bottom > kLargestTerm) break;
    earlier = std::exchange(last, {static_cast<int64_t>(top), static_cast<int64_t>(bottom)});
  }
  const Wide whole = last.top * denominator;
  last.shortfall = static_cast<double>(whole - numerator * last.bottom) / static_cast<double>(whole);
  return last;
}

/// 1 or 0. Unlike `at_least`, it gives proofs about the result no cases to try.
Size reaches(const Size& size, int64_t least) { return floor_div(size - least, kBeyondSizes) + 1; }

/// Whether `reaches` made a part of it.
bool follows_rounding(const Size& size) {
  return std::ranges::any_of(size.terms(), [](const ir::Term& term) {
    return std::ranges::any_of(term.factors, [](const auto& atom) {
      if (atom->kind == ir::Atom::Kind::Variable) return false;
      const bool is_step =
          atom->kind == ir::Atom::Kind::FloorDiv && atom->second.bounds().low >= kBeyondSizes;
      return is_step || follows_rounding(atom->first) || follows_rounding(atom->second);
    });
  });
}

/// 1 where the product is rounded to below the fraction's. That is so where the shortfall passes half a unit
/// in the last place: towards the top of each span between two powers of two.
Size falls_short(const Size& size, const Convergent& factor) {
  const double threshold = std::ldexp(1, -kDigits) / factor.shortfall;
  if (!(threshold > 0 && threshold < 2)) return 0;
  if (threshold <= 1) return min(size, 1);
  const auto first_above = [&](double product) {
    return static_cast<int64_t>(product * static_cast<double>(factor.bottom) /
                                static_cast<double>(factor.top)) +
           1;
  };
  Size count = 0;
  for (int power = 0; first_above(std::ldexp(threshold, power)) <= ir::kMaxSize; ++power) {
    count += reaches(size, first_above(std::ldexp(threshold, power))) -
             reaches(size, first_above(std::ldexp(2, power)));
  }
  return clamp(count, 0, 1);
}

Ratio scaled(const Size& size, double number, bool divides, ir::Graph* checks) {
  constexpr double kLargest = 1 << 24;
  constexpr int64_t kFineness = 16;
  if (!(number > 1 / kLargest && number < kLargest)) fail("the scale {} is out of range", number);
  int exponent = 0;
  const auto digits = static_cast<Wide>(std::ldexp(std::frexp(number, &exponent), kDigits));
  const Wide unit = Wide{1} << (kDigits - exponent);
  const Convergent factor = divides ? convergent_of(unit, digits) : convergent_of(digits, unit);
  const Ratio plain{size * factor.top, factor.bottom};
  if (follows_rounding(size)) {
    if (checks != nullptr) {
      const Size is_fraction = min(floor_mod(plain.numerator, plain.denominator), 1);
      require(*checks, max(is_fraction, 1 - falls_short(size, factor)),
              fmt::format("PyTorch's rounding makes the size {{0}}, scaled by {}, one less than Ferrule "
                          "does; export the model with "
                          "that size fixed",
                          divides ? 1 / number : number),
              {size});
    }
    return plain;
  }
  const Size lack = falls_short(size, factor);
  if (lack == 0) return plain;
  return {size * (factor.top * kFineness) - lack, factor.bottom * kFineness};
}

}  // namespace

Ratio rounded_product(const Size& size, double factor, ir::Graph* checks) {
  return scaled(size, factor, false, checks);
}
Ratio rounded_quotient(const Size& size, double divisor, ir::Graph* checks) {
  return scaled(size, divisor, true, checks);
}

}  // namespace ferrule::import::torch
