// Near 0 each function is its power series. Further out, all but I follow from one integral for K. Each
// formula is given an argument inside its range, so that those not chosen stay finite. Formula numbers are
// those of NIST's Digital Library of Mathematical Functions.
#include "library/bessel.hpp"

#include <cmath>
#include <numbers>

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;
using std::numbers::pi;

/// The integral has all the digits of an F64 from here on, along the real and the imaginary axis.
constexpr double kDecayingFrom = 2;
constexpr double kWavesFrom = 4;

/// J if `sign` is -1, or I if it is 1 (10.2.2, 10.25.2). With `has_digammas`, the sum that Y and K add to a
/// multiple of those (10.8.1, 10.31.1).
Value series(int order, double sign, Value x, int terms, bool has_digammas = false) {
  std::vector<double> coefficients;
  double term = 1;
  double digamma_mean = order / 2.0 - std::numbers::egamma;
  for (int k = 1; k <= terms; ++k) {
    coefficients.push_back(has_digammas ? term * digamma_mean : term);
    term *= sign / (k * (k + order));
    digamma_mean += 0.5 / k + 0.5 / (k + order);
  }
  const Value total = polynomial(x * x * 0.25, coefficients);
  return order == 0 ? total : total * x * 0.5;
}

/// What K and Y share.
Value logarithmic_series(int order, double sign, Value x) {
  constexpr int kTerms = 18;
  return log(x * 0.5) * series(order, sign, x, kTerms) - series(order, sign, x, kTerms, true);
}

/// `exp(z) K(z)`: 10.32.9 with `u^2 = z (cosh t - 1)`, by the trapezoid rule.
Value scaled_k_integral(double order, Value z) {
  constexpr int kPoints = 22;
  constexpr double kStep = 0.3;
  z = broadcast_to(z, joined({kPoints}, z.shape()));
  const Value u = positions(z.graph(), kPoints, F64) * kStep;
  const auto spread = [&](Value list) { return along(convert(list, z.element()), z, {0}); };
  Value terms = spread(exp(-(u * u)) * select(equal(u, 0), kStep, full_like(u, 2 * kStep))) /
                sqrt(z * 2 + spread(u * u));
  const Value excess = spread(u * u) / z;
  if (order == 1) terms = terms * (1 + excess);
  if (order != 0 && order != 1) {
    const Value power = pow(1 + excess + spread(u) * sqrt(excess + 2) / sqrt(z), order);
    terms = terms * (power + 1 / power) * 0.5;
  }
  return sum(terms, {0});
}

/// J + iY (10.27.8), turned by `angle`.
Parts hankel(double order, Value x, double angle = 0) {
  const double turn = angle - (order + 1) * pi / 2;
  const Parts factor{full_like(x, 2 / pi * std::cos(turn)), full_like(x, 2 / pi * std::sin(turn))};
  return product(product(factor, {cos(x), sin(x)}),
                 parts_of(scaled_k_integral(order, complex_of({full_like(x, 0), -x}))));
}

/// `exp(-x) I(x)` for a large `x` (10.40.1).
Value scaled_i_expansion(int order, Value x) {
  std::vector<double> coefficients{1};
  for (int k = 1; k < 22; ++k)
    coefficients.push_back(coefficients.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  return polynomial(1 / x, coefficients) / sqrt(x * (2 * pi));
}

/// 9.4.1
Value airy_series(Value x) {
  std::vector<double> even{1 / (std::cbrt(9) * std::tgamma(2.0 / 3))};
  std::vector<double> odd{-1 / (std::cbrt(3) * std::tgamma(1.0 / 3))};
  for (int k = 3; k < 60; k += 3) {
    even.push_back(even.back() / (k * (k - 1)));
    odd.push_back(odd.back() / (k * (k + 1)));
  }
  return polynomial(x * x * x, even) + x * polynomial(x * x * x, odd);
}

using Formula = std::function<Value(Value)>;

/// `far` where `is_far`, and elsewhere `near`. Both are finite at `border`.
Value piecewise(Value x, Value is_far, double border, const Formula& near, const Formula& far) {
  return select(is_far, far(select(is_far, x, border)), near(select(is_far, border, x)));
}

Value with_parity(int order, Value x, Value y) { return order == 0 ? y : negated_if(x < 0, y); }

}  // namespace

Value bessel_j(int order, Value x) {
  const Value y = piecewise(
      convert(x, F64), abs(x) > kWavesFrom, kWavesFrom, [&](Value a) { return series(order, -1, a, 18); },
      [&](Value a) { return with_parity(order, a, hankel(order, abs(a)).re); });
  return convert(y, x.element());
}

Value bessel_y(int order, Value x) {
  const auto near = [&](Value a) {
    const Value rest = logarithmic_series(order, -1, a);
    return (order == 0 ? rest : rest - 1 / a) * (2 / pi);
  };
  const Value y = piecewise(convert(x, F64), x > kWavesFrom, kWavesFrom, near,
                            [&](Value a) { return hankel(order, a).im; });
  return select(equal(x, 0), -kInfinity, convert(y, x.element()));
}

Value bessel_i(int order, Value x, bool is_scaled) {
  constexpr double kBorder = 20;
  const auto near = [&](Value a) {
    return is_scaled ? series(order, 1, a, 38) * exp(-abs(a)) : series(order, 1, a, 38);
  };
  const auto far = [&](Value a) {
    const Value y = with_parity(order, a, scaled_i_expansion(order, abs(a)));
    return is_scaled ? y : y * exp(abs(a));
  };
  return convert(piecewise(convert(x, F64), abs(x) > kBorder, kBorder, near, far), x.element());
}

Value bessel_k(int order, Value x, bool is_scaled) {
  const auto near = [&](Value a) {
    const Value rest = logarithmic_series(order, 1, a);
    const Value y = order == 0 ? -rest : rest + 1 / a;
    return is_scaled ? y * exp(a) : y;
  };
  const auto far = [&](Value a) {
    return is_scaled ? scaled_k_integral(order, a) : scaled_k_integral(order, a) * exp(-a);
  };
  const Value y = piecewise(convert(x, F64), x > kDecayingFrom, kDecayingFrom, near, far);
  return select(equal(x, 0), kInfinity, convert(y, x.element()));
}

/// 9.6.1 and 9.6.6. At the borders, `phase` has just reached the integral's range.
Value airy_ai(Value x) {
  constexpr double kHigh = 2.1;
  constexpr double kLow = -3.4;
  const auto phase = [](Value a) { return a * sqrt(a) * (2.0 / 3); };
  const auto decaying = [&](Value a) {
    return sqrt(a / 3) * scaled_k_integral(1.0 / 3, phase(a)) * exp(-phase(a)) / pi;
  };
  const auto waving = [&](Value a) { return sqrt(a / -3) * hankel(1.0 / 3, phase(-a), pi / 6).re; };
  const auto rest = [&](Value a) { return piecewise(a, a < kLow, kLow, airy_series, waving); };
  return convert(piecewise(convert(x, F64), x > kHigh, kHigh, rest, decaying), x.element());
}

}  // namespace ferrule::library
