#include "library/activations.hpp"

#include <numbers>

#include "library/precision.hpp"

namespace ferrule::library {

using ir::Value;

Value relu(Value x) {
  return widened_composite("relu", {}, x, [](Value x) { return maximum(x, 0); });
}

Value leaky_relu(Value x, double slope) {
  return widened_composite("leaky_relu", {{"slope", slope}}, x,
                           [&](Value x) { return select(x > 0, x, x * slope); });
}

Value elu(Value x, double alpha) {
  return widened_composite("elu", {{"alpha", alpha}}, x,
                           [&](Value x) { return select(x > 0, x, expm1(x) * alpha); });
}

Value celu(Value x, double alpha) {
  return widened_composite("celu", {{"alpha", alpha}}, x,
                           [&](Value x) { return select(x > 0, x, expm1(x / alpha) * alpha); });
}

Value softplus(Value x) {
  return widened_composite("softplus", {}, x, [](Value x) {
    const Value excess = log1p(exp(-abs(x)));
    return maximum(x, 0) + excess;
  });
}

Value log_add_exp(Value a, Value b) {
  return ir::composite("log_add_exp", {}, {a, b}, [&](const ir::Values& x) {
    const Value first = widened(x[0]);
    const Value second = widened(x[1]);
    const Value gap = select(equal(first, second), 0, abs(first - second));  // Not NaN for equal infinities.
    const Value excess = log1p(exp(-gap));
    return ir::Values{convert(maximum(first, second) + excess, a.element())};
  })[0];
}

Value softsign(Value x) {
  return widened_composite("softsign", {}, x, [](Value x) { return x / (abs(x) + 1); });
}

Value swish(Value x, double beta) {
  return widened_composite("swish", {{"beta", beta}}, x,
                           [&](Value x) { return x * logistic(beta == 1 ? x : x * beta); });
}

Value mish(Value x) {
  return widened_composite("mish", {}, x, [](Value x) { return x * tanh(softplus(x)); });
}

Value gelu(Value x) {
  return widened_composite("gelu", {}, x,
                           [](Value x) { return x * (erf(x * (std::numbers::sqrt2 / 2)) * 0.5 + 0.5); });
}

Value gelu_tanh(Value x) {
  // (1 + tanh(u))/2 is logistic(2u), which does not cancel for negative u.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return widened_composite("gelu_tanh", {}, x,
                           [](Value x) { return x * logistic(x * (x * x * (0.044715 * kScale) + kScale)); });
}

Value hard_sigmoid(Value x, double slope, double offset) {
  return widened_composite("hard_sigmoid", {{"slope", slope}, {"offset", offset}}, x,
                           [&](Value x) { return minimum(maximum(x * slope + offset, 0), 1); });
}

Value hard_swish(Value x) {
  return widened_composite("hard_swish", {}, x, [](Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); });
}

}  // namespace ferrule::library
