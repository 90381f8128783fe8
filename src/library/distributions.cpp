// Each range's formula is given an argument inside that range, so that those not chosen stay finite.
#include "library/distributions.hpp"

#include <cmath>
#include <numbers>

#include "library/floats.hpp"
#include "library/slopes.hpp"
#include "library/special.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;
using std::numbers::pi;
using std::numbers::sqrt2;

/// For a small `p`: Newton's method on the logarithm, from the leading terms of its expansion.
Value tail_quantile(Value p) {
  const Value target = log(p);
  Value x = -sqrt(target * -2 - log(target * (-4 * pi)));
  for (int step = 0; step < 3; ++step) {
    const Value scaled = scaled_erfc(x / -sqrt2);
    x = x - (log(scaled * 0.5) - x * x * 0.5 - target) * scaled * std::sqrt(pi / 2);
  }
  return x;
}

/// `x^a exp(-x) / gamma(a)`. For a large `a` its logarithm's terms cancel, so Stirling's series joins them.
Value gamma_factor(Value a, Value x) {
  constexpr double kBorder = 100;
  const Value is_joined = (a > kBorder) & (x * 2 > a);
  const Value large = select(is_joined, a, kBorder);
  const Value excess = select(is_joined, x - a, 0) / large;
  const Value rest = polynomial(1 / (large * large), {1.0 / 12, -1.0 / 360, 1.0 / 1260}) / large;
  return exp(select(is_joined, large * (log1p(excess) - excess) + log(large / (2 * pi)) * 0.5 - rest,
                    a * log(x) - x - lgamma(a)));
}

/// The probability from `start` to `end` by Gauss's rule of two points. Where the two are equal, its first
/// four derivatives by `end` are exact, so those need no loop.
Value gamma_between(Value a, Value start, Value end) {
  const auto density = [&](double offset) {
    const Value x = start + (end - start) * (0.5 + offset);
    return gamma_factor(a, x) / x;
  };
  return (density(-0.5 * std::numbers::inv_sqrt3) + density(0.5 * std::numbers::inv_sqrt3)) * (end - start) *
         0.5;
}

/// The series for the lower share and the continued fraction for the upper one (NIST's DLMF, 8.7.1
/// and 8.9.2), both without that factor. The fraction is summed as the differences of
/// its convergents, so one loop serves both.
Value gamma_sum(Value a, Value x, Value is_fraction) {
  constexpr double kNegligible = 0x1p-56;
  // At a whole `a` the fraction ends early, but its derivative by `a` does not.
  constexpr double kFewestTerms = 64;
  const Value first = 1 / select(is_fraction, x + 1 - a, a);
  const auto goes_on = [&](const Values& state) {
    return (state[0] < kFewestTerms) |
           reduce(BinaryOp::Or, abs(state[2]) > abs(state[1]) * kNegligible, axis_range(0, x.rank()));
  };
  return while_loop({scalar(x.graph(), F64, 1), first, first, first}, goes_on, [&](const Values& state) {
    const Value n = state[0];
    const Value numerator = n * (a - n) * state[3];
    const Value inverse = 1 / select(is_fraction, x + (n * 2 + 1) - a + numerator, a + n);
    const Value term = state[2] * select(is_fraction, -numerator, x) * inverse;
    return Values{n + 1, state[1] + term, term, inverse};
  })[1];
}

}  // namespace

Value scaled_erfc(Value x) {
  constexpr double kBorder = 9;  // Up to there, both factors fit in the F32 that to_jax may narrow them to.
  const Value is_far = x > kBorder;
  const Value near = select(is_far, 0, convert(x, F64));
  const Value far = select(is_far, convert(x, F64), kBorder);
  std::vector<double> coefficients{std::numbers::inv_sqrtpi};
  for (int k = 1; k < 16; ++k) coefficients.push_back(coefficients.back() * (0.5 - k));
  return convert(
      select(is_far, polynomial(1 / (far * far), coefficients) / far, exp(near * near) * erfc(near)),
      x.element());
}

Value log_normal_probability(Value x) {
  const Value is_low = x < -1;
  const Value low = select(is_low, convert(x, F64), -1) / -sqrt2;
  const Value high = select(is_low, 0, convert(x, F64)) / sqrt2;
  return convert(select(is_low, log(scaled_erfc(low) * 0.5) - low * low, log1p(erfc(high) * -0.5)),
                 x.element());
}

Value normal_quantile(Value p) {
  constexpr double kTail = 1e-4;
  const Value wide = convert(p, F64);
  const Value is_tail = (wide < kTail) & (wide > 0);
  const Value middle = erf_inv(select(is_tail, 0, wide * 2 - 1)) * sqrt2;
  return convert(select(is_tail, tail_quantile(select(is_tail, wide, kTail)), select(wide < 0, kNaN, middle)),
                 p.element());
}

Value gamma_probability(Value a, Value x, bool is_above) {
  // The sums take about `sqrt(a)` steps. From here on, the cube root of `x` is normal to nine digits.
  constexpr double kLarge = 1e7;
  const ElementType type = x.element();
  a = convert(a, F64);
  x = convert(x, F64);
  const Value is_plain = (a > 0) & (x > 0) & is_finite(a) & is_finite(x);
  const Value is_large = is_plain & (a > kLarge);
  const Value shape = select(is_plain & ~is_large, a, 1);
  const Value at = select(is_plain & ~is_large, x, 1);
  const Value is_fraction = at > shape + 1;
  const Value fixed = with_no_slope(at);
  const Value share = gamma_sum(shape, fixed, is_fraction) * gamma_factor(shape, fixed);
  const Value value = select(is_above ? is_fraction : ~is_fraction, share, 1 - share);
  const Value summed = with_slope_of(value, value + gamma_between(shape, fixed, at) * (is_above ? -1 : 1));

  const Value variance = 1 / (select(is_large, a, kLarge) * 9);
  const Value score =
      (unary(UnaryOp::Cbrt, select(is_large, x, 1) * variance * 9) - 1 + variance) / sqrt(variance * 2);
  const Value normal = erfc(is_above ? score : -score) * 0.5;

  const Value is_defined = (a >= 0) & (x >= 0) & not_equal(a, x);
  const Value limit = select(is_defined, convert(is_above ? x < a : x > a, F64), kNaN);
  return convert(select(is_large, normal, select(is_plain, summed, limit)), type);
}

}  // namespace ferrule::library
