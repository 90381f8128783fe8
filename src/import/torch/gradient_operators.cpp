// The gradients of activations and of distances, which `make_fx` leaves where a model calls `autograd.grad`.
// Each takes the gradient of the result, and then the argument or the result.
#include <numbers>

#include "import/torch/arguments.hpp"
#include "library/activations.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using library::along;

Lowering elementwise(Value (*rule)(Node& node, Value gradient, Value x)) {
  return [rule](Node& node) {
    const Values both = broadcast_together(
        {node.operand(0), node.operand(node.has("self_or_result") ? Key("self_or_result") : Key(1))});
    return rule(node, both[0], both[1]);
  };
}

Value silu(Node& /*node*/, Value gradient, Value x) {
  return gradient * logistic(x) * (1 + x * logistic(-x));
}

Value mish(Node& /*node*/, Value gradient, Value x) {
  const Value gate = tanh(library::softplus(x));
  return gradient * (gate + x * logistic(x) * (1 - gate * gate));
}

Value gelu(Node& node, Value gradient, Value x) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  constexpr double kCubic = 0.044715;
  if (node.choice("approximate", {"none", "tanh"}) == "none")
    return gradient * ((1 + erf(x / std::numbers::sqrt2)) * 0.5 + x * exp(x * x * -0.5) * kPeak);
  const Value gate = tanh((x + x * x * x * kCubic) * (2 * kPeak));
  return gradient * ((1 + gate) * 0.5 + x * (1 - gate * gate) * (1 + x * x * (3 * kCubic)) * kPeak);
}

Value softplus(Node& node, Value gradient, Value x) {
  const Value scaled = x * node.number("beta");
  return select(scaled > node.number("threshold"), gradient, gradient * logistic(scaled));
}

Value elu(Node& node, Value gradient, Value x) {
  const double scale = node.number("scale");
  const double depth = node.number("alpha") * scale;
  const double input_scale = node.number("input_scale");
  const Value below = node.flag("is_result") ? x + depth : exp(select(x <= 0, x, 0) * input_scale) * depth;
  return gradient * select(x <= 0, below * input_scale, scale);
}

Value leaky_relu(Node& node, Value gradient, Value x) {
  node.ignore({"self_is_result"});
  return select(x > 0, gradient, gradient * node.number("negative_slope"));
}

Value randomized_relu(Node& node, Value gradient, Value x) {
  node.ignore({"self_is_result", "noise", "lower", "upper"});
  if (node.flag("training")) return gradient * node.operand("noise");
  return select(x > 0, gradient, gradient * ((node.number("lower") + node.number("upper")) / 2));
}

Value log_sigmoid(Node& node, Value gradient, Value x) {
  node.ignore({"buffer"});
  return gradient * logistic(-x);
}

Value logit(Node& node, Value gradient, Value x) {
  const double low = node.number("eps", 0);
  return select((x < low) | (x > 1 - low), node.has("eps") ? 0 : NAN, gradient / (x * (1 - x)));
}

Value hard_tanh(Node& node, Value gradient, Value x) {
  return select((x <= node.number("min_val")) | (x >= node.number("max_val")), 0, gradient);
}

Value hard_swish(Node& /*node*/, Value gradient, Value x) {
  return select(x <= -3, 0, select(x < 3, gradient * (x / 3 + 0.5), gradient));
}

Values parametric_relu(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1), node.operand(2)});
  return {select(x[1] > 0, x[0], x[0] * x[2]), select(x[1] > 0, 0, x[0] * x[1])};
}

Value gated_linear_unit(Node& node) {
  const int axis = node.axis("dim");
  const Value gradient = node.operand(0);
  const Values halves = library::split(node.operand(1), axis, Shape(2, gradient.extent(axis)));
  const Value gate = logistic(halves[1]);
  return concat({gradient * gate, gradient * halves[0] * gate * (1 - gate)}, axis);
}

Lowering softmax(bool is_logarithm) {
  return [is_logarithm](Node& node) {
    node.ignore({"input_dtype"});
    const int axis = node.axis("dim");
    const Value gradient = library::widened(node.subject());
    const Value y = reshape(convert(node.tensor(1), gradient.element()), gradient.shape());
    const auto total = [&](Value x) { return along(sum(x, {axis}), x, other_axes(x.rank(), {axis})); };
    return is_logarithm ? gradient - exp(y) * total(gradient) : y * (gradient - total(gradient * y));
  };
}

/// What the rows of `a` get from their distances, of order "p", to those of `b`.
Value through_distances(Node& node, Value gradient, Value distances, Value a, Value b) {
  const double order = node.number("p");
  const Values both =
      broadcast_together({expand_axes(a, {to_axis(-1, a.rank())}), expand_axes(b, {to_axis(-2, b.rank())})});
  const Value gaps = both[0] - both[1];
  const auto spread = [&](Value x) { return along(x, gaps, axis_range(0, gaps.rank() - 1)); };
  const Value shares = gaps / spread(select(equal(distances, 0), 1, distances));
  Value slopes = order == 2 ? shares : sign(gaps) * pow(select(equal(gaps, 0), 1, abs(shares)), order - 1);
  if (order == 0) slopes = full_like(gaps, 0);
  if (std::isinf(order)) slopes = select(equal(abs(gaps), spread(distances)), sign(gaps), 0);
  return sum(slopes * spread(gradient), {gaps.rank() - 2});
}

/// The distances are the upper triangle of a symmetric matrix, row by row.
Value own_distances(Node& node) {
  const Value x = node.operand("self");
  const Type type{ElementType::I64, Shape(2, x.extent(0))};
  const Value i = minimum(iota(node.graph(), type, 0), iota(node.graph(), type, 1));
  const Value j = maximum(iota(node.graph(), type, 0), iota(node.graph(), type, 1));
  const Value places = i * size_value(node.graph(), x.extent(0)) - i * (i + 1) / 2 + j - i - 1;
  const auto square = [&](Value list) {
    return select(i < j, take(library::with_length(list, 0, max(list.extent(0), 1)), 0, places), 0);
  };
  return through_distances(node, square(node.operand(0)), square(node.operand("pdist")), x, x);
}

}  // namespace

OperatorTable gradient_operators() {
  return {
      {"tanh_backward",
       elementwise([](Node&, Value gradient, Value y) { return gradient * library::conjugate(1 - y * y); })},
      {"sigmoid_backward", elementwise([](Node&, Value gradient, Value y) {
         return gradient * library::conjugate((1 - y) * y);
       })},
      {"threshold_backward", elementwise([](Node& node, Value gradient, Value x) {
         return select(x <= node.number("threshold"), 0, gradient);
       })},
      {"silu_backward", elementwise(silu)},
      {"mish_backward", elementwise(mish)},
      {"gelu_backward", elementwise(gelu)},
      {"softplus_backward", elementwise(softplus)},
      {"elu_backward", elementwise(elu)},
      {"leaky_relu_backward", elementwise(leaky_relu)},
      {"rrelu_with_noise_backward", elementwise(randomized_relu)},
      {"log_sigmoid_backward", elementwise(log_sigmoid)},
      {"logit_backward", elementwise(logit)},
      {"hardtanh_backward", elementwise(hard_tanh)},
      {"hardswish_backward", elementwise(hard_swish)},
      {"hardsigmoid_backward",
       elementwise([](Node&, Value gradient, Value x) { return select(abs(x) < 3, gradient / 6, 0); })},
      {"hardshrink_backward softshrink_backward", elementwise([](Node& node, Value gradient, Value x) {
         return select(abs(x) <= node.number("lambd"), 0, gradient);
       })},
      {"native_dropout_backward", elementwise([](Node& node, Value gradient, Value mask) {
         return gradient * mask * node.number("scale");
       })},
      {"_prelu_kernel_backward", parametric_relu},
      {"glu_backward", gated_linear_unit},
      {"_softmax_backward_data", softmax(false)},
      {"_log_softmax_backward_data", softmax(true)},
      {"_cdist_backward",
       [](Node& node) {
         return through_distances(node, node.operand(0), node.operand("cdist"), node.operand("x1"),
                                  node.operand("x2"));
       }},
      {"_pdist_backward", own_distances},
  };
}

}  // namespace ferrule::import::torch
