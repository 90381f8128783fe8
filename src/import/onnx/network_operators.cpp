// Products, activations and normalisation.
#include "import/onnx/operators.hpp"
#include "library/activations.hpp"
#include "library/precision.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Axes;
using ir::Value;

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_integer(x.element()) ? convert(convert(x, ElementType::F64) * factor, x.element()) : x * factor;
}

Value gemm(Node& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (a.rank() != 2 || b.rank() != 2) {
    fail("expected two matrices, but found {} and {}", to_string(a.type()), to_string(b.type()));
  }
  const ir::Dot axes{{node.flag("transA", false) ? 0 : 1}, {node.flag("transB", false) ? 1 : 0}};
  const Value product = scaled(dot(a, b, axes), node.number("alpha", 1));
  const double beta = node.number("beta", 1);
  if (!node.has_input(2) || beta == 0) return product;
  return product + broadcast_to(scaled(node.input(2), beta), product.shape());
}

Lowering activation(Value (*function)(Value)) {
  return [function](Node& node) { return function(node.input(0)); };
}

Lowering activation(Value (*function)(Value, double), double default_alpha) {
  return [=](Node& node) { return function(node.input(0), node.number("alpha", default_alpha)); };
}

Value selu(Node& node) {
  const Value unscaled = library::elu(node.input(0), node.number("alpha", 1.67326319217681884765625));
  return unscaled * node.number("gamma", 1.05070102214813232421875);
}

Value gelu(Node& node) {
  const bool exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return exact ? library::gelu(node.input(0)) : library::gelu_tanh(node.input(0));
}

Value hard_sigmoid(Node& node) {
  return library::hard_sigmoid(node.input(0), node.number("alpha", 0.2F), node.number("beta", 0.5));
}

Value parametric_relu(Node& node) {
  const Value x = node.input(0);
  const Value sloped = x * broadcast_to(node.input(1), x.shape());
  return select(x > 0, x, sloped);
}

Value thresholded_relu(Value x, double threshold) { return select(x > threshold, x, 0); }

Axes axes_from(Node& node, int64_t default_axis) {
  const int rank = node.input(0).rank();
  return ir::axis_range(to_axis(node.integer("axis", default_axis), rank), rank);
}

Axes one_axis(Node& node) { return {to_axis(node.integer("axis", -1), node.input(0).rank())}; }

/// The first input, at least as wide as the type that the node asks its statistics in.
Value stashed_input(Node& node) {
  const bool wants_double = element_type(node.integer("stash_type", 1)) == ElementType::F64;
  return wants_double ? convert(node.input(0), ElementType::F64) : node.input(0);
}

Value scale_and_shift(Node& node, Value normalized) {
  const Value y = convert(normalized, node.input(1).element());
  const Value product = y * broadcast_to(node.input(1), y.shape());
  return node.has_input(2) ? product + broadcast_to(node.input(2), y.shape()) : product;
}

ir::Values layer_normalization(Node& node) {
  const Axes axes = axes_from(node, -1);
  const auto result = library::standardize(stashed_input(node), axes, node.number("epsilon", 1e-5F));
  const auto statistic = [&](Value x) {
    return convert(expand_axes(x, axes), element_type(node.integer("stash_type", 1)));
  };
  return {scale_and_shift(node, result.value), statistic(result.mean), statistic(result.inverse_deviation)};
}

Value rms_normalization(Node& node) {
  const Axes axes = axes_from(node, -1);
  return scale_and_shift(node,
                         library::rms_normalize(stashed_input(node), axes, node.number("epsilon", 1e-5F)));
}

Value batch_normalization(Node& node) {
  node.ignore({"momentum", "spatial"});
  if (node.flag("training_mode", false) || node.has_output(1)) {
    fail("training mode is not supported; export the model in evaluation mode");
  }
  const Value x = library::widened(node.input(0));
  const auto parameter = [&](int position) { return convert(node.input(position), x.element()); };
  const auto per_channel = [&](Value values) {
    return broadcast(values, x.shape(), ir::axis_range(1, std::min(1 + values.rank(), x.rank())));
  };
  const Value deviation = sqrt(parameter(4) + node.number("epsilon", 1e-5F));
  const Value centred = x - per_channel(parameter(3));
  const Value product = centred * per_channel(parameter(1) / deviation);
  return convert(product + per_channel(parameter(2)), node.input(0).element());
}

ir::Values dropout(Node& node) {
  node.ignore({"ratio", "seed"});
  const auto is_set = [&](int position) { return node.known_number(position) != 0; };
  if (node.has_input(2) && is_set(2) && (!node.has_input(1) || is_set(1))) {
    fail("training mode is not supported; export the model in evaluation mode");
  }
  const Value x = node.input(0);
  return {x, full(node.graph(), {node.opset() < 10 ? x.element() : ElementType::Bool, x.shape()}, 1)};
}

}  // namespace

OperatorTable network_operators() {
  return {
      {"Gemm", 7, gemm},
      {"MatMul", 1, [](Node& node) { return matmul(node.input(0), node.input(1)); }},
      {"Relu", 1, activation(library::relu)},
      {"LeakyRelu", 1, activation(library::leaky_relu, 0.01F)},
      {"ThresholdedRelu", 10, activation(thresholded_relu, 1)},
      {"PRelu", 7, parametric_relu},
      {"Elu", 1, activation(library::elu, 1)},
      {"Celu", 12, activation(library::celu, 1)},
      {"Selu", 6, selu},
      {"Gelu", 20, gelu},
      {"Softplus", 1, activation(library::softplus)},
      {"Softsign", 1, activation(library::softsign)},
      {"Swish", 24, activation(library::swish, 1)},
      {"Mish", 18, activation(library::mish)},
      {"HardSigmoid", 1, hard_sigmoid},
      {"HardSwish", 14, activation(library::hard_swish)},
      {"Softmax", 1, [](Node& node) { return library::softmax(node.input(0), axes_from(node, 1)); }},
      {"Softmax", 13, [](Node& node) { return library::softmax(node.input(0), one_axis(node)); }},
      {"LogSoftmax", 1, [](Node& node) { return library::log_softmax(node.input(0), axes_from(node, 1)); }},
      {"LogSoftmax", 13, [](Node& node) { return library::log_softmax(node.input(0), one_axis(node)); }},
      {"LayerNormalization", 17, layer_normalization},
      {"RMSNormalization", 23, rms_normalization},
      {"BatchNormalization", 7, batch_normalization},
      {"Dropout", 7, dropout},
  };
}

}  // namespace ferrule::import::onnx
