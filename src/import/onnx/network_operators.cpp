// Products, activations and normalisation.
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "library/activations.hpp"
#include "library/arithmetic.hpp"
#include "library/channel_norms.hpp"
#include "library/einsum.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/sliding.hpp"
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
  return product + stretched(node, scaled(node.input(2), beta), product.shape());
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
  const Value sloped = x * stretched(node, node.input(1), x.shape());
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

ir::Values batch_normalization(Node& node) {
  node.ignore({"spatial"});
  const double momentum = node.number("momentum", 0.9F);
  const Value x = node.input(0);
  const auto normalized = [&](const library::Moments& by) {
    return library::batch_normalize(x, by, node.input(1), node.input(2), node.number("epsilon", 1e-5F));
  };
  if (!node.flag("training_mode", false)) {
    if (node.has_output(1)) fail("training mode needs opset 14; export the model in evaluation mode");
    return {normalized({node.input(3), node.input(4)})};
  }
  const library::Moments batch = library::moments(x, ir::other_axes(x.rank(), {1}));
  const auto updated = [&](Value running, Value now) {
    return running * momentum + convert(now, running.element()) * (1 - momentum);
  };
  return {normalized(batch), updated(node.input(3), batch.mean), updated(node.input(4), batch.variance)};
}

Value in_groups(Node& node, const ir::Size& groups, const ir::Size& features_per_scale = 1) {
  const Value normalized =
      library::standardize_groups(stashed_input(node), groups, node.number("epsilon", 1e-5F)).value;
  const auto per_feature = [&](int position) {
    return library::repeat_each(node.input_of_rank(position, 1), 0, features_per_scale);
  };
  return convert(library::scale_channels(normalized, per_feature(1), per_feature(2)),
                 node.input(0).element());
}

ir::Size feature_count(Node& node) { return node.input(0).extent(to_axis(1, node.input(0).rank())); }

/// Before opset 21, the scale and the shift had one entry for each group.
Value group_normalization(Node& node) {
  const int64_t groups = node.integer("num_groups");
  const bool is_per_group = node.opset() < 21 && groups > 0 && node.input_of_rank(1, 1).extent(0) == groups;
  return in_groups(node, groups, is_per_group ? floor_div(feature_count(node), groups) : 1);
}

Value mean_variance_normalization(Node& node) {
  const Value x = node.input(0);
  const Axes axes = to_axes(node.integers("axes", {0, 2, 3}), x.rank());
  const auto [mean, variance] = library::moments(x, axes);
  const auto spread = [&](Value y) { return library::along(y, x, ir::other_axes(x.rank(), axes)); };
  return convert((library::widened(x) - spread(mean)) / spread(sqrt(variance) + 1e-9), x.element());
}

Value norm_normalization(Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(-1);
  const Value norm =
      library::along(library::vector_norm(x, {axis}, static_cast<double>(node.integer("p", 2))), x,
                     ir::other_axes(x.rank(), {axis}));
  return select(equal(norm, 0), 0, x / norm);
}

Value local_response_normalization(Node& node) {
  const Value x = library::widened(node.input(0));
  const int64_t size = node.integer("size");
  if (size < 1) fail("its size must be positive, but is {}", size);
  const int last = x.rank() - 1;
  const Value squares = move_axis(
      library::sum_pool(move_axis(x * x, 1, last), {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}}), last,
      1);
  const Value base =
      squares * (node.number("alpha", 1e-4F) / static_cast<double>(size)) + node.number("bias", 1);
  return convert(x / pow(base, node.number("beta", 0.75)), node.input(0).element());
}

}  // namespace

OperatorTable network_operators() {
  return {
      {"Gemm", 7, gemm},
      {"MatMul", 1, [](Node& node) { return multiply_matrices(node, node.input(0), node.input(1)); }},
      {"Einsum", 12, [](Node& node) { return library::einsum(node.text("equation"), node.inputs()); }},
      {"Det", 11, [](Node& node) { return library::determinant(node.input(0)); }},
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
      // ONNX Runtime's optimisers write these two in the standard domain, whatever the opset.
      {"LayerNormalization", 1, layer_normalization},
      {"SimplifiedLayerNormalization", 1, rms_normalization},
      {"RMSNormalization", 23, rms_normalization},
      {"BatchNormalization", 7, batch_normalization},
      {"InstanceNormalization", 6, [](Node& node) { return in_groups(node, feature_count(node)); }},
      {"GroupNormalization", 18, group_normalization},
      {"MeanVarianceNormalization", 9, mean_variance_normalization},
      {"LpNormalization", 1, norm_normalization},
      {"LRN", 1, local_response_normalization},
  };
}

}  // namespace ferrule::import::onnx
