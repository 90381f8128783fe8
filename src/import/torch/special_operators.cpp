// The functions of torch.special.
#include <numbers>

#include "import/torch/arguments.hpp"
#include "library/bessel.hpp"
#include "library/distributions.hpp"
#include "library/floats.hpp"
#include "library/slopes.hpp"
#include "library/special.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::kInfinity;
using std::numbers::pi;

Lowering of_order(Value (*function)(int, Value), int order) {
  return [=](Node& node) { return function(order, node.operand(0)); };
}

Lowering of_order(Value (*function)(int, Value, bool), int order, bool is_scaled) {
  return [=](Node& node) { return function(order, node.operand(0), is_scaled); };
}

Value logit(Node& node) {
  Value x = node.operand(0);
  if (node.has("eps")) {
    const double low = node.number("eps");
    x = select(x < low, low, select(x > 1 - low, 1 - low, x));
  }
  return log(x / (1 - x));
}

/// Where `x` is 0, it still has a slope by `x` unless the logarithm has no value.
Value times_log(Value x, Value y, Value logarithm) {
  const Value is_zero = equal(x, 0) & ~is_nan(y);
  return library::with_slope_of(select(is_zero, 0, x * logarithm),
                                x * select(is_zero & ~(logarithm > -kInfinity), 0, logarithm));
}

Value entropy(Value x) {
  return library::with_slope_of(select(x < 0, -kInfinity, -times_log(x, x, log(x))),
                                library::sloped(x, -1 - log(x)));
}

/// Where JAX has NaN at 0, PyTorch has the limit from the zero's side.
Value digamma(Value x) { return select(equal(x, 0), -1 / x, library::digamma(x)); }

/// PyTorch's is infinite at every pole.
Value zeta(Value s, Value q) {
  return select((s > 1) & (q <= 0) & equal(q, floor(q)), kInfinity, library::zeta(s, q));
}

Value polygamma(Node& node) {
  const Value x = node.operand("self");
  const auto order = static_cast<double>(node.integer("n"));
  if (order == 0) return digamma(x);
  return select((x <= 0) & equal(x, floor(x)), std::fmod(order, 2) == 1 ? kInfinity : -kInfinity,
                library::polygamma(full_like(x, order), x));
}

Value multivariate_log_gamma(Node& node) {
  const Value x = node.operand(0);
  const int64_t count = node.integer("p");
  const Shape shape = joined({count}, x.shape());
  return sum(library::lgamma(broadcast_to(x, shape) - iota(node.graph(), {x.element(), shape}, 0) * 0.5),
             {0}) +
         static_cast<double>(count) * static_cast<double>(count - 1) * std::log(pi) / 4;
}

/// Gives the polynomial of degree `k + 1` from those of degrees `k` and `k - 1`.
using Recurrence = Value (*)(Value x, Value k, Value last, Value earlier);

Value chebyshev(Value x, Value /*k*/, Value last, Value earlier) { return x * 2 * last - earlier; }
Value hermite(Value x, Value k, Value last, Value earlier) { return (x * last - k * earlier) * 2; }
Value hermite_of_probability(Value x, Value k, Value last, Value earlier) { return x * last - k * earlier; }
Value laguerre(Value x, Value k, Value last, Value earlier) {
  return ((k * 2 + 1 - x) * last - k * earlier) / (k + 1);
}
Value legendre(Value x, Value k, Value last, Value earlier) {
  return ((k * 2 + 1) * x * last - k * earlier) / (k + 1);
}

/// That of degree 1 is `slope*x + offset`. A degree is rounded towards 0, and a negative one gives 0.
Lowering polynomials(Recurrence next, double slope, double offset, bool is_shifted = false) {
  return [=](Node& node) {
    const Values both = broadcast_together({node.operand(0), node.operand(1)});
    const Value x = is_shifted ? both[0] * 2 - 1 : both[0];
    const Value degree = convert(select(library::is_finite(both[1]), both[1], -1), I64);
    // Once a polynomial has overflowed to NaN it stays so, and a huge degree need not be reached.
    const auto is_open = [&](const Values& state) { return (state[0] < degree) & ~is_nan(state[1]); };
    const auto step = [&](const Values& state) {
      const Value higher = next(x, convert(state[0], x.element()), state[1], state[2]);
      return Values{state[0] + 1, select(is_open(state), higher, state[1]), state[1]};
    };
    const auto goes_on = [&](const Values& state) {
      return reduce(BinaryOp::Or, is_open(state), axis_range(0, x.rank()));
    };
    const Values start{integer(node.graph(), I64, 1), x * slope + offset, full_like(x, 1)};
    // A loop of a known count has every kind of derivative.
    const std::optional<Size> known = node.try_size(1);
    const Value y = known ? repeat(node.graph(), max(*known - 1, 0), start,
                                   [&](Value, const Values& state) { return step(state); })[1]
                          : while_loop(start, goes_on, step)[1];
    return select(degree < 0, 0, select(equal(degree, 0), 1, y));
  };
}

}  // namespace

OperatorTable special_operators() {
  return {
      {"logit special_logit", logit},
      {"sinc special_sinc", mapping([](Value x) { return library::sine_ratio(x * pi); })},
      {"special_spherical_bessel_j0",
       mapping([](Value x) { return select(library::is_infinite(x), 0, library::sine_ratio(x)); })},
      {"xlogy special_xlogy", combining([](Value x, Value y) { return times_log(x, y, log(y)); })},
      {"special_xlog1py", combining([](Value x, Value y) { return times_log(x, y, log1p(y)); })},
      {"special_entr", mapping(entropy)},
      {"erf special_erf", mapping(erf)},
      {"erfc special_erfc", mapping(library::erfc)},
      {"erfinv special_erfinv", mapping(library::erf_inv)},
      {"special_erfcx", mapping(library::scaled_erfc)},
      {"special_ndtr", mapping([](Value x) { return library::erfc(x / -std::numbers::sqrt2) * 0.5; })},
      {"special_log_ndtr", mapping(library::log_normal_probability)},
      {"special_ndtri", mapping(library::normal_quantile)},
      {"lgamma special_gammaln", mapping(library::lgamma)},
      {"mvlgamma special_multigammaln", multivariate_log_gamma},
      {"digamma special_digamma special_psi", mapping(digamma)},
      {"polygamma special_polygamma", polygamma},
      {"special_zeta", combining(zeta)},
      {"igamma special_gammainc",
       combining([](Value a, Value x) { return library::gamma_probability(a, x, false); })},
      {"igammac special_gammaincc",
       combining([](Value a, Value x) { return library::gamma_probability(a, x, true); })},
      {"special_bessel_j0", of_order(library::bessel_j, 0)},
      {"special_bessel_j1", of_order(library::bessel_j, 1)},
      {"special_bessel_y0", of_order(library::bessel_y, 0)},
      {"special_bessel_y1", of_order(library::bessel_y, 1)},
      {"i0 special_i0 special_modified_bessel_i0", of_order(library::bessel_i, 0, false)},
      {"special_i1 special_modified_bessel_i1", of_order(library::bessel_i, 1, false)},
      {"special_i0e", of_order(library::bessel_i, 0, true)},
      {"special_i1e", mapping(library::bessel_i1e)},
      {"special_modified_bessel_k0", of_order(library::bessel_k, 0, false)},
      {"special_modified_bessel_k1", of_order(library::bessel_k, 1, false)},
      {"special_scaled_modified_bessel_k0", of_order(library::bessel_k, 0, true)},
      {"special_scaled_modified_bessel_k1", of_order(library::bessel_k, 1, true)},
      {"special_airy_ai", mapping(library::airy_ai)},
      {"special_chebyshev_polynomial_t", polynomials(chebyshev, 1, 0)},
      {"special_chebyshev_polynomial_u", polynomials(chebyshev, 2, 0)},
      {"special_chebyshev_polynomial_v", polynomials(chebyshev, 2, -1)},
      {"special_chebyshev_polynomial_w", polynomials(chebyshev, 2, 1)},
      {"special_shifted_chebyshev_polynomial_t", polynomials(chebyshev, 1, 0, true)},
      {"special_shifted_chebyshev_polynomial_u", polynomials(chebyshev, 2, 0, true)},
      {"special_shifted_chebyshev_polynomial_v", polynomials(chebyshev, 2, -1, true)},
      {"special_shifted_chebyshev_polynomial_w", polynomials(chebyshev, 2, 1, true)},
      {"special_hermite_polynomial_h", polynomials(hermite, 2, 0)},
      {"special_hermite_polynomial_he", polynomials(hermite_of_probability, 1, 0)},
      {"special_laguerre_polynomial_l", polynomials(laguerre, -1, 1)},
      {"special_legendre_polynomial_p", polynomials(legendre, 1, 0)},
  };
}

}  // namespace ferrule::import::torch
