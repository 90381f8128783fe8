// Activations, softmax and dropout.
#include "import/torch/operators.hpp"
#include "library/activations.hpp"
#include "library/attention.hpp"
#include "library/indexing.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

Lowering activation(Value (*function)(Value)) {
  return [function](Node& node) { return function(node.tensor(0)); };
}

Lowering activation(Value (*function)(Value, double), const char* key, double fallback) {
  return [=](Node& node) { return function(node.tensor(0), node.number(key, fallback)); };
}

Value elu(Node& node) {
  const Value x = node.operand(0);
  const double alpha = node.number("alpha", 1);
  const double input_scale = node.number("input_scale", 1);
  const Value y =
      input_scale == 1 ? library::elu(x, alpha) : select(x > 0, x, library::elu(x * input_scale, alpha));
  return y * node.number("scale", 1);
}

Value gelu(Node& node) {
  return node.choice("approximate", {"none", "tanh"}) == "none" ? library::gelu(node.tensor(0))
                                                                : library::gelu_tanh(node.tensor(0));
}

Value softplus(Node& node) {
  const Value x = node.operand(0);
  const double beta = node.number("beta", 1);
  return select(x * beta > node.number("threshold", 20), x, library::softplus(x * beta) / beta);
}

/// As in PyTorch, the slope is 0 at the limits.
Value hard_tanh(Value x, double low, double high) {
  return select(x <= low, low, select(x >= high, high, x));
}

Value parametric_relu(Node& node) {
  const Value x = node.operand(0);
  const Value weight = node.operand(1);
  const Value slope =
      element_count(weight.shape()) == 1
          ? reshape(weight, {})
          : (weight.rank() == 1 ? library::along(weight, x, {1}) : broadcast_to(weight, x.shape()));
  return select(x > 0, x, x * slope);
}

void refuse_training(bool is_training) {
  if (is_training)
    fail("it draws random numbers in training mode; call eval() on the model before exporting it");
}

Value randomized_relu(Node& node) {
  refuse_training(node.flag("training"));
  node.ignore({"noise"});
  return library::leaky_relu(node.tensor(0),
                             (node.number("lower", 1.0 / 8) + node.number("upper", 1.0 / 3)) / 2);
}

Value gated_linear_unit(Node& node) {
  const int axis = node.axis("dim", -1);
  const Values halves =
      library::split(node.operand(0), axis, Shape(2, floor_div(node.tensor(0).extent(axis), 2)));
  return halves[0] * logistic(halves[1]);
}

Lowering normalizing(Value (*function)(Value, const Axes&)) {
  return [function](Node& node) {
    node.ignore({"half_to_float"});
    return function(convert(node.subject(), node.result_type()), {node.axis("dim")});
  };
}

Handles dropout(Node& node) {
  node.ignore({"p", "train"});
  refuse_training(node.number("p") != 0 && node.flag("train", true));
  return {node.handle(0), Handle(full(node.graph(), {ElementType::Bool, node.tensor(0).shape()}, 1))};
}

/// The second result is what PyTorch keeps for the gradient.
Values log_sigmoid(Node& node) {
  const Value x = node.tensor(0);
  return {-library::softplus(-x), node.has_output(1) ? exp(-abs(x)) : Value{}};
}

}  // namespace

OperatorTable activation_operators() {
  return {
      {"relu", activation(library::relu)},
      {"relu6", activation([](Value x) { return hard_tanh(x, 0, 6); })},
      {"hardtanh",
       [](Node& node) {
         return hard_tanh(node.tensor(0), node.number("min_val", -1), node.number("max_val", 1));
       }},
      {"leaky_relu", activation(library::leaky_relu, "negative_slope", 0.01)},
      {"prelu _prelu_kernel", parametric_relu},
      {"rrelu rrelu_with_noise rrelu_with_noise_functional", randomized_relu},
      {"elu", elu},
      {"celu", activation(library::celu, "alpha", 1)},
      {"selu",
       [](Node& node) { return library::elu(node.operand(0), 1.6732632423543772) * 1.0507009873554805; }},
      {"gelu", gelu},
      {"silu", activation([](Value x) { return library::swish(x); })},
      {"mish", activation(library::mish)},
      {"softplus", softplus},
      {"log_sigmoid log_sigmoid_forward", log_sigmoid},
      {"hardsigmoid", activation([](Value x) { return library::hard_sigmoid(x, 1.0 / 6, 0.5); })},
      {"hardswish", activation(library::hard_swish)},
      {"hardshrink",
       activation([](Value x, double edge) { return select(abs(x) <= edge, 0, x); }, "lambd", 0.5)},
      {"softshrink",
       activation(
           [](Value x, double edge) { return select(abs(x) <= edge, 0, select(x > 0, x - edge, x + edge)); },
           "lambd", 0.5)},
      {"threshold",
       [](Node& node) { return select(node.tensor(0) <= node.number(1), node.number(2), node.tensor(0)); }},
      {"glu", gated_linear_unit},
      {"softmax _softmax special_softmax", normalizing(library::softmax)},
      {"log_softmax _log_softmax special_log_softmax", normalizing(library::log_softmax)},
      {"_safe_softmax",
       normalizing([](Value x, const Axes& axes) { return library::masked_softmax(x, axes[0]); })},
      {"dropout native_dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout},
  };
}

}  // namespace ferrule::import::torch
