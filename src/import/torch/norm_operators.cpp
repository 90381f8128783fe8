// Normalisation layers, and their gradients.
#include <limits>

#include "import/torch/operators.hpp"
#include "library/channel_norms.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using library::along;

Value scaled_and_shifted(Node& node, Value y) {
  if (node.has("weight")) y = y * broadcast_to(node.operand("weight"), y.shape());
  return node.has("bias") ? y + broadcast_to(node.operand("bias"), y.shape()) : y;
}

Axes normalized_axes(Node& node, Value x) {
  return axis_range(to_axis(-std::ssize(node.sizes("normalized_shape")), x.rank()), x.rank());
}

Values layer_norm(Node& node) {
  node.ignore({"cudnn_enable"});
  const Axes axes = normalized_axes(node, node.tensor(0));
  const auto [y, mean, inverse_deviation] =
      library::standardize(node.operand(0), axes, node.number("eps", 1e-5));
  return {scaled_and_shifted(node, y), expand_axes(mean, axes), expand_axes(inverse_deviation, axes)};
}

Value rms_norm(Node& node) {
  const Value x = node.operand(0);
  const double usual = x.element() == ElementType::F64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon();
  return scaled_and_shifted(node,
                            library::rms_normalize(x, normalized_axes(node, x), node.number("eps", usual)));
}

Value with_channel_weights(Node& node, Value y) {
  return library::scale_channels(y, node.tensor_or_null("weight"), node.tensor_or_null("bias"));
}

Values group_norm(Node& node) {
  node.ignore({"cudnn_enabled", "N", "C", "HxW"});
  const Size groups = node.size(node.has("group") ? "group" : "num_groups");
  const auto [y, mean, inverse_deviation] =
      library::standardize_groups(node.operand(0), groups, node.number("eps", 1e-5));
  return {with_channel_weights(node, y), mean, inverse_deviation};
}

/// The running mean and variance after a step of training. A functional op returns them; any other writes
/// them.
Values advance_running_statistics(Node& node, Value x, const Axes& axes) {
  const double momentum = node.number("momentum");
  const auto [mean, variance] = library::moments(x, axes, 1);
  const auto advanced = [&](Key key, Value statistic) {
    const Value old = node.tensor(key);
    const Value average = statistic.rank() > 1 ? library::mean(statistic, {0}) : statistic;
    const Value next =
        convert(convert(old, average.element()) * (1 - momentum) + average * momentum, old.element());
    if (node.call().target.find("_functional") == std::string::npos) node.handle(key).write(next);
    return next;
  };
  return {advanced("running_mean", mean), advanced("running_var", variance)};
}

/// The statistics come from the input if `own_key` says so.
Values batch_or_instance_norm(Node& node, Key own_key, bool is_per_row) {
  node.ignore({"momentum", "cudnn_enabled"});
  const Value x = node.operand(0);
  const double epsilon = node.number("eps");
  if (!node.flag(own_key, node.call().target.starts_with("aten._batch_norm_with_update"))) {
    const Value none = full(node.graph(), {x.element(), {0}}, 0);
    return {library::batch_normalize(x, {node.tensor("running_mean"), node.tensor("running_var")},
                                     node.tensor_or_null("weight"), node.tensor_or_null("bias"), epsilon),
            none, none};
  }
  const Axes axes = is_per_row ? axis_range(2, x.rank()) : other_axes(x.rank(), {1});
  const auto [y, mean, inverse_deviation] = library::standardize(x, axes, epsilon);
  return joined({with_channel_weights(node, y), mean, inverse_deviation},
                node.has("running_mean") ? advance_running_statistics(node, x, axes) : Values{});
}

/// The weight, and the norms that it was divided by.
Values weight_norm(Node& node) {
  const Value v = node.operand(0);
  const Axes rest = node.integer("dim", 0) == -1 ? Axes{} : Axes{node.axis("dim")};
  const Value norms = library::vector_norm(v, other_axes(v.rank(), rest), 2);
  return {v * (broadcast_to(node.operand(1), v.shape()) / along(norms, v, rest)),
          node.has_output(1) ? reshape(norms, node.tensor(1).shape()) : Value{}};
}

struct Backward {
  Value to_input;
  Value normalized;
};

/// Through a standardisation along the axes from `first` on. `gradient` has met the layer's weight.
Backward through_standardization(Node& node, Value gradient, Value x, int first) {
  const Axes outer = axis_range(0, first);
  const auto spread = [&](Value statistic) {
    return along(reshape(statistic, pick(x.shape(), outer)), x, outer);
  };
  const auto average = [&](Value y) { return spread(library::mean(y, axis_range(first, x.rank()))); };
  const Value scale = spread(library::widened(node.tensor("rstd")));
  const Value normalized = (x - spread(library::widened(node.tensor("mean")))) * scale;
  return {(gradient - average(gradient) - normalized * average(gradient * normalized)) * scale, normalized};
}

Values layer_norm_gradients(Node& node) {
  node.ignore({"bias", "output_mask"});
  const Value gradient = library::widened(node.tensor(0));
  if (gradient.rank() != node.tensor(1).rank()) fail("the gradient and the input differ in rank");
  const int first = normalized_axes(node, gradient)[0];
  const Value weighed =
      node.has("weight") ? gradient * broadcast_to(library::widened(node.tensor("weight")), gradient.shape())
                         : gradient;
  const auto [to_input, normalized] =
      through_standardization(node, weighed, library::widened(node.tensor(1)), first);
  return {to_input, sum(gradient * normalized, axis_range(0, first)), sum(gradient, axis_range(0, first))};
}

Values group_norm_gradients(Node& node) {
  node.ignore({"N", "C", "HxW", "output_mask"});
  const Value gradient = library::widened(node.tensor(0));
  const auto grouped = [&](Value x) {
    return library::regroup(library::widened(x), 1, x.rank(), {node.size("group"), -1});
  };
  const auto [to_input, normalized] = through_standardization(
      node, grouped(with_channel_weights(node, gradient)), grouped(node.tensor(1)), 2);
  const Axes rest = other_axes(gradient.rank(), {1});
  return {reshape(to_input, gradient.shape()), sum(gradient * reshape(normalized, gradient.shape()), rest),
          sum(gradient, rest)};
}

/// After the statistics comes a reserve, which is empty on a CPU.
Values batch_norm_with_reserve(Node& node) {
  Values results = batch_or_instance_norm(node, "training", false);
  results.insert(results.begin() + 3, full(node.graph(), {ElementType::U8, {0}}, 0));
  return results;
}

Values batch_norm_gradients(Node& node) {
  node.ignore({"running_mean", "running_var", "save_mean", "save_invstd", "eps", "output_mask", "reserve"});
  const Value gradient = library::widened(node.tensor(0));
  const Axes rest = other_axes(gradient.rank(), {1});
  const auto given = [&](Key key) { return convert(node.tensor(key), gradient.element()); };
  const auto spread = [&](Value statistic) { return along(statistic, gradient, {1}); };
  const bool is_training = node.flag(node.has("train") ? "train" : "update");
  const Value scale =
      is_training ? given("save_invstd") : 1 / sqrt(given("running_var") + node.number("eps"));
  const Value normalized =
      (given("input") - spread(given(is_training ? "save_mean" : "running_mean"))) * spread(scale);
  Value inner = gradient;
  if (is_training)
    inner = gradient - spread(library::mean(gradient, rest)) -
            normalized * spread(library::mean(gradient * normalized, rest));
  return {inner * spread(node.has("weight") ? scale * given("weight") : scale),
          sum(gradient * normalized, rest), sum(gradient, rest)};
}

Values weight_norm_gradients(Node& node) {
  const Value v = node.operand("saved_v");
  const Axes kept{node.axis("dim")};
  const auto spread = [&](Value y) { return along(library::flattened(y), v, kept); };
  const Value direction = v / spread(node.operand("saved_norms"));
  const Value to_size = sum(node.operand(0) * direction, other_axes(v.rank(), kept));
  return {(node.operand(0) - direction * spread(to_size)) *
              spread(node.operand("saved_g") / node.operand("saved_norms")),
          reshape(to_size, node.tensor("saved_g").shape())};
}

}  // namespace

OperatorTable norm_operators() {
  return {
      {"layer_norm native_layer_norm", layer_norm},
      {"rms_norm _fused_rms_norm", rms_norm},
      {"group_norm native_group_norm", group_norm},
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
       "_native_batch_norm_legit_functional",
       [](Node& node) { return batch_or_instance_norm(node, "training", false); }},
      {"instance_norm", [](Node& node) { return batch_or_instance_norm(node, "use_input_stats", true); }},
      {"_weight_norm _weight_norm_interface", weight_norm},
      {"native_layer_norm_backward", layer_norm_gradients},
      {"native_group_norm_backward", group_norm_gradients},
      {"_batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional",
       batch_norm_with_reserve},
      {"native_batch_norm_backward batch_norm_backward", batch_norm_gradients},
      {"_weight_norm_interface_backward", weight_norm_gradients},
  };
}

}  // namespace ferrule::import::torch
