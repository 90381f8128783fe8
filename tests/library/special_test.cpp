// The error of each special function as compiled code, against the C library in extended precision.
#include "library/special.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "helpers/compiled.hpp"
#include "helpers/ulps.hpp"
#include "library/elementary.hpp"
#include "library/floats.hpp"
#include "support/error.hpp"

namespace ferrule::testing {
namespace {

using ir::Value;
using Real = long double;
constexpr Real kPi = std::numbers::pi_v<Real>;

/// By bisection on the C library's erf, or on erfc where erf is close to 1.
Real exact_erf_inv(Real y) {
  const Real a = std::abs(y);
  if (!(a < 1) || a == 0) return a == 1 ? y * INFINITY : a == 0 ? y : NAN;
  Real low = a / 2;
  Real high = a * 8;
  for (int step = 0; step < 70; ++step) {
    const Real middle = (low + high) / 2;
    ((a < 0.5 ? std::erf(middle) < a : std::erfc(middle) > 1 - a) ? low : high) = middle;
  }
  return std::copysign(low, y);
}

/// Abramowitz and Stegun, 6.3.5, 6.3.7 and 6.3.18.
Real exact_digamma(Real x) {
  if (x <= 0)
    return x == std::floor(x) ? NAN : exact_digamma(1 - x) - kPi / std::tan(kPi * (x - std::round(x)));
  const Real y = x + 60;
  const Real z = 1 / (y * y);
  Real total = std::log(y) - 0.5L / y - z * (1 / 12.0L - z * (1 / 120.0L - z * (1 / 252.0L - z / 240)));
  for (int k = 59; k >= 0; --k) total -= 1 / (x + k);
  return total;
}

/// Abramowitz and Stegun, 9.6.10 and 9.7.1.
Real exact_bessel_i1e(Real x) {
  const Real a = std::abs(x);
  Real term = a < 40 ? a / 2 * std::exp(-a) : 1 / std::sqrt(2 * kPi * a);
  Real total = term;
  for (int k = 1; k < 70; ++k)
    total += term *= a < 40 ? a * a / (4 * k * (k + 1)) : ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * a);
  return std::copysign(total, x);
}

struct Case {
  const char* name;
  Value (*function)(Value);
  Real (*exact)(Real);
  double ulps;  ///< In F32 and in F64.
  /// Where terms of this size cancel, the error counts in their last place.
  Real (*scale)(Real) = [](Real) { return 0.0L; };
};

const std::vector<Case> kCases{
    {"asin", library::asin, asinl, 3},
    {"acos", library::acos, acosl, 3},
    {"atan", library::atan, atanl, 2.5},
    {"sinh", library::sinh, sinhl, 3},
    {"cosh", library::cosh, coshl, 3},
    {"asinh", library::asinh, asinhl, 3},
    {"acosh", library::acosh, acoshl, 3},
    {"atanh", library::atanh, atanhl, 3},
    {"erfc", library::erfc, erfcl, 6},
    {"erf_inv", library::erf_inv, exact_erf_inv, 3},
    {"lgamma", library::lgamma, lgammal, 7, [](Real x) { return x < 0 ? 1 + std::abs(std::lgamma(-x)) : 0; }},
    {"digamma", library::digamma, exact_digamma, 7,
     [](Real x) { return x < 0 ? 1 + std::log1p(-x) : 0.01L; }},
    {"bessel_i1e", library::bessel_i1e, exact_bessel_i1e, 8},
};

/// Special values, then any bit pattern, moderate values, and values beside whole numbers.
Tensor arguments(ElementType type) {
  std::vector<double> xs{0,  0.5,  1,    1.5, 2,     2.5,    3,    7.5,     8,        10,
                         27, 88.9, 89.4, 710, 1e-45, 5e-324, 3e38, 1.7e308, INFINITY, NAN};
  for (const double x : std::vector(xs)) xs.push_back(-x);
  std::mt19937_64 random(3);
  const auto uniform = [&](double limit) { return std::uniform_real_distribution(-limit, limit)(random); };
  while (xs.size() < 30000) {
    const double any = type == ElementType::F32 ? std::bit_cast<float>(static_cast<uint32_t>(random()))
                                                : std::bit_cast<double>(random());
    const double beside = std::round(uniform(2.5)) + std::ldexp(uniform(1), -static_cast<int>(random() % 54));
    xs.insert(xs.end(), {any, uniform(1), uniform(3), uniform(12), uniform(120), beside});
  }
  return Tensor::from_doubles(type, {std::ssize(xs)}, xs);
}

TEST(SpecialFunctions, StayWithinTheirStatedError) {
  for (const ElementType type : {ElementType::F32, ElementType::F64}) {
    const Tensor x = arguments(type);
    for (const Case& test : kCases) {
      ir::Function function;
      function.add_output("y", test.function(function.add_input("x", {type, {ir::Size::variable("n")}})));
      const Tensor got = run_compiled(function, {x})[0];
      std::pair<double, int64_t> worst;
      for (int64_t i = 0; i < x.count(); ++i) {
        const Real exact = test.exact(x.double_at(i));
        double error = ulp_error(got.double_at(i), exact, type);
        if (const Real scale = test.scale(x.double_at(i)); scale > std::abs(exact) && std::isfinite(error))
          error *= spacing(exact, type) / spacing(scale, type);
        if (exact == 0 && x.double_at(i) == 0 && std::signbit(exact) != std::signbit(got.double_at(i)))
          error = INFINITY;
        worst = std::max(worst, {error, i});
      }
      EXPECT_LE(worst.first, test.ulps)
          << test.name << " of " << to_string(type) << " " << element_text(x, worst.second) << " gives "
          << element_text(got, worst.second);
    }
  }
}

Tensor run_binary(Value (*operation)(Value, Value), const Tensor& a, const Tensor& b) {
  ir::Function function;
  const Value first = function.add_input("a", ir::type_of(a));
  function.add_output("y", operation(first, function.add_input("b", ir::type_of(b))));
  return run_compiled(function, {a, b})[0];
}

/// Each row holds the two arguments and the result.
void expect_table(Value (*operation)(Value, Value), const std::vector<std::array<double, 3>>& rows,
                  double ulps) {
  for (const ElementType type : {ElementType::F32, ElementType::F64}) {
    const auto column = [&](int k) {
      Tensor result(type, {std::ssize(rows)});
      for (int64_t i = 0; i < result.count(); ++i) result.set_double(i, rows[i][k]);
      return result;
    };
    const Tensor got = run_binary(operation, column(0), column(1));
    for (int64_t i = 0; i < got.count(); ++i) {
      EXPECT_LE(ulp_error(got.double_at(i), rows[i][2], type), type == ElementType::F32 ? 1 : ulps)
          << rows[i][0] << ", " << rows[i][1] << " gives " << element_text(got, i);
    }
  }
}

// Finite values are from mpmath, the others from JAX.

TEST(SpecialFunctions, ZetaAgreesWithMpmath) {
  expect_table(library::zeta,
               {{2, 1, 1.6449340668482264},
                {1.0625, 0.25, 20.587776100280806},
                {1.5, 1000000, 0.002000000500000125},
                {3.5, 0.0078125, 23726567.504442982},
                {7, 9.5, 3.0700681946116793e-07},
                {20, 12, 3.296114780102427e-22},
                {60, 1.5, 2.7197216389365646e-11},
                {2, -0.5, 8.934802200544679},
                {3, -20.25, -62.01139276237192},
                {4, -100.75, 259.75757576954936},
                {1, 2, INFINITY},
                {0.5, 2, NAN},
                {2, 0, INFINITY},
                {3, 0, NAN},
                {2, -3, INFINITY},
                {3, -3, NAN},
                {2.5, -0.5, NAN}},
               8);
}

TEST(SpecialFunctions, PolygammaAgreesWithMpmath) {
  expect_table(library::polygamma,
               {{0, 2.5, 0.7031566406452432},
                {1, 1, 1.6449340668482264},
                {1, 0.125, 65.38813344498803},
                {2, 30, -0.0011487652037286},
                {3, 4.5, 0.030322508542366587},
                {8, 2.25, -28.385122049397832},
                {12, 40, -2.755399787284401e-12},
                {1, -7.25, 19.61035453929327},
                {2, -0.75, -124.58699919679619},
                {-1, 2, NAN},
                {1.5, 2, NAN},
                {1, 0, INFINITY},
                {1, -2, INFINITY},
                {0, 0, NAN}},
               8);
}

TEST(SpecialFunctions, NextAfterIsThatOfC) {
  const std::vector<double> values{0,        -0.0,      1,  -1, 5e-324, -5e-324, 1.7976931348623157e308,
                                   INFINITY, -INFINITY, NAN};
  std::vector<double> from;
  std::vector<double> towards;
  for (const double x : values) {
    from.insert(from.end(), values.size(), x);
    towards.insert(towards.end(), values.begin(), values.end());
  }
  const Tensor got = run_binary(library::next_after, Tensor::from_doubles(ElementType::F64, {100}, from),
                                Tensor::from_doubles(ElementType::F64, {100}, towards));
  for (int i = 0; i < got.count(); ++i)
    EXPECT_EQ(fmt::to_string(got.double_at(i)), fmt::to_string(std::nextafter(from[i], towards[i])));
}

}  // namespace
}  // namespace ferrule::testing
