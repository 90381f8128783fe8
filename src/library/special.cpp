// Each range's formula is given an argument inside that range, so that those not chosen stay finite.
#include "library/special.hpp"

#include <cmath>
#include <numbers>

#include "library/floats.hpp"
#include "library/precision.hpp"
#include "library/special_coefficients.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

constexpr double kPi = std::numbers::pi;

Value evaluate(const Fit& fit, Value x) {
  return polynomial(fit.center == 0 ? x : x - fit.center,
                    x.element() == ElementType::F32 ? fit.f32 : fit.f64);
}

Value nearest(Value x) { return unary(UnaryOp::RoundEven, x); }
Value is_whole(Value x) { return equal(x, floor(x)); }
Value is_odd(Value whole) { return not_equal(floor(whole * 0.5) * 2, whole); }

Value erfc_formula(Value x) {
  const Value size = negated_if(x < 0, x);
  const Value a = select(size > 28, 28, size);
  // The square is split, since exp would magnify its rounding error.
  const Value high = leading_half(a);
  const Value scaled = evaluate(kErfc, (a - 3) / (a + 3)) / (1 + 2 * a);
  const Value tail = (scaled + scaled * expm1((high - a) * (high + a))) * exp(-high * high);
  return select(x < 0, 2 - tail, tail);
}

Value erf_inv_formula(Value x) {
  const Value w = -log((1 - x) * (1 + x));
  const Value is_near = w < 6.25;
  const Value root = sqrt(select(is_near, 9, w));
  Value far = evaluate(kErfInvFar, root);
  if (x.element() == ElementType::F64) far = select(root < 4.125, far, evaluate(kErfInvFarthest, root));
  return x * select(equal(abs(x), 1), kInfinity, select(is_near, evaluate(kErfInvNear, w), far));
}

/// For x >= 0. Below 7.5, gamma(x+1) = x gamma(x) leads to within 1/2 of 2.
Value positive_lgamma(Value x) {
  const Value is_far = x >= 7.5;
  const Value near = select(is_far, 2, x);
  const Value whole = nearest(near);
  const Value u = near - whole;
  Value factor = select(whole < 1, near * (near + 1), select(whole < 2, near, 1));
  for (int k = 2; k < 7; ++k) factor = select(whole > k, factor * (u + k), factor);
  const Value logarithm = log(select(is_far, x, factor));
  const Value inverse = 1 / select(is_far, x, 8);
  const Value rest = evaluate(kLogGammaFar, inverse * inverse) * inverse + (std::log(2 * kPi) - 1) / 2;
  return select(is_far, (x - 0.5) * (logarithm - 1) + rest,
                u * evaluate(kLogGammaNear, u) + negated_if(whole < 2, logarithm));
}

Value lgamma_formula(Value x) {
  const Value direct = positive_lgamma(abs(x));
  // Closer to 0, both sides are -log|x| to all digits.
  const Value reflects = x < -0x1p-60;
  const Value y = select(reflects, x, -0.5);
  const Value reflected = -log(abs(y * sin(kPi * (y - nearest(y)))) * (1 / kPi)) - direct;
  return select(is_infinite(x) | (reflects & is_whole(x)), kInfinity, select(reflects, reflected, direct));
}

/// For x > 0. Below 8, digamma(x+1) = digamma(x) + 1/x leads to between 1 and 2.
Value positive_digamma(Value x) {
  const Value is_far = x >= 8;
  const Value near = select(is_far, 1, x);
  const Value whole = floor(near);
  const Value u = near - whole;
  Value top = select(whole < 1, -1, full_like(x, 0));
  Value bottom = select(whole < 1, u, 1);
  for (int k = 1; k < 7; ++k) {
    top = select(whole > k, top * (u + k) + bottom, top);
    bottom = select(whole > k, bottom * (u + k), bottom);
  }
  const Value far = select(is_far, x, 8);
  const Value inverse = 1 / far;
  return select(is_far, log(far) - inverse * (0.5 + inverse * evaluate(kDigammaFar, inverse * inverse)),
                (u - kDigammaRootHigh - kDigammaRootLow) * evaluate(kDigammaNear, u) + top / bottom);
}

Value digamma_formula(Value x) {
  const Value reflects = x < 0;
  const Value direct = positive_digamma(select(reflects, 1 - x, x));
  const Value y = select(reflects, x, -0.25);
  const Value reflected = direct - kPi / unary(UnaryOp::Tan, kPi * (y - nearest(y)));
  return select((x <= 0) & is_whole(x), kNaN, select(reflects, reflected, direct));
}

/// For q > 0: ten terms, and the Euler-Maclaurin formula for the rest.
Value positive_zeta(Value s, Value q) {
  constexpr int kTerms = 10;
  const Shape shape = joined({kTerms}, q.shape());
  const Value bases = broadcast_to(q, shape) + iota(q.graph(), {q.element(), shape}, 0);
  const Value head = sum(pow(bases, broadcast_to(-s, shape)), {0});
  const Value a = q + kTerms;
  const Value inverse_square = 1 / (a * a);
  Value series = full_like(q, 0);
  for (int k = static_cast<int>(kEulerMaclaurin.size()); k > 0; --k)
    series = series * (s + (2 * k - 1)) * (s + 2 * k) * inverse_square + kEulerMaclaurin[k - 1];
  const Value scale = pow(a, 1 - s);
  return head + select(equal(scale, 0), 0, scale * (1 / (s - 1) + 0.5 / a + series * s * inverse_square));
}

Value zeta_formula(Value s, Value q) {
  const Value is_negative = q < 0;
  const Value fraction = q - floor(q);
  const Value direct = positive_zeta(s, select(is_negative, fraction, q));
  // The terms with a negative base are those from `1 - fraction` on, less those from `1 - q` on.
  const auto with_negative_bases = [&] {
    const Value starts = stack({select(is_negative, ceil(q) - q, 1), select(is_negative, 1 - q, 1)}, 0);
    const Value sums = positive_zeta(broadcast_to(s, starts.shape()), starts);
    const Value difference = squeeze(slice_axis(sums, 0, 0, 1) - slice_axis(sums, 0, 1, 1), {0});
    return Values{select(is_negative, direct + negated_if(is_odd(s), difference), direct)};
  };
  const Value total = if_else(reduce(BinaryOp::Or, is_negative, axis_range(0, q.rank())), with_negative_bases,
                              [&] { return Values{direct}; })[0];
  const Value at_pole = select(is_whole(s) & ~is_odd(s), kInfinity, full_like(s, kNaN));
  const Value result =
      select((q <= 0) & is_whole(q), at_pole, select(is_negative & ~is_whole(s), kNaN, total));
  return select(equal(s, 1), kInfinity, select(s < 1, kNaN, result));
}

Value polygamma_formula(Value order, Value x) {
  const Value factorial = nearest(exp(positive_lgamma(order + 1)));
  const Value higher = negated_if(~is_odd(order), factorial * zeta_formula(order + 1, x));
  return select((order < 0) | ~is_whole(order), kNaN, select(equal(order, 0), digamma_formula(x), higher));
}

Value bessel_i1e_formula(Value x) {
  return odd_extension(x, [](Value a) {
    const Value is_far = a > 10;
    const Value near = select(is_far, 0, a);
    const Value far = select(is_far, a, 10);
    return select(is_far, evaluate(kBesselI1Far, 1 / far) / sqrt(far),
                  near * evaluate(kBesselI1Near, near * near) * exp(-near));
  });
}

void expect_float(std::string_view name, Value x) {
  if (!is_float(x.element())) fail("{} needs floats, not {}", name, to_string(x.type()));
}

Value function_of(const std::string& name, Value x, Value (*formula)(Value)) {
  expect_float(name, x);
  return widened_composite(name, {}, x, formula);
}

/// These raise rounded numbers to high powers, so they are always computed in F64.
Value function_of(const std::string& name, Value a, Value x, Value (*formula)(Value, Value)) {
  expect_float(name, x);
  return composite(name, {}, broadcast_together({a, x}), [&](const Values& operands) {
    const Value first = convert(operands[0], ElementType::F64);
    return Values{convert(formula(first, convert(operands[1], ElementType::F64)), x.element())};
  })[0];
}

}  // namespace

/// Near 0 it is the series, since the terms of the quotient's slope cancel there.
Value sine_ratio(Value x) {
  const Value is_near = abs(x) < 0.01;
  return select(is_near, polynomial(x * x, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040}),
                sin(x) / select(is_near, 1, x));
}

Value erfc(Value x) { return function_of("erfc", x, erfc_formula); }
Value erf_inv(Value x) { return function_of("erf_inv", x, erf_inv_formula); }
Value lgamma(Value x) { return function_of("lgamma", x, lgamma_formula); }
Value digamma(Value x) { return function_of("digamma", x, digamma_formula); }
Value polygamma(Value order, Value x) { return function_of("polygamma", order, x, polygamma_formula); }
Value zeta(Value s, Value q) { return function_of("zeta", s, q, zeta_formula); }
Value bessel_i1e(Value x) { return function_of("bessel_i1e", x, bessel_i1e_formula); }

}  // namespace ferrule::library
