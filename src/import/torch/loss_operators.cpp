// The losses of torch.nn.
#include <numbers>
#include "import/torch/arguments.hpp"
#include "library/activations.hpp"
#include "library/arithmetic.hpp"
#include "library/channel_norms.hpp"
#include "library/indexing.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using library::LossReduction;

Lowering pointwise(Value (*loss)(Node& node, Value x, Value target)) {
  return [loss](Node& node) {
    const Values x = broadcast_together({node.operand(0), node.operand(1)});
    const Value losses = loss(node, x[0], x[1]);
    return reduced_loss(
        node, node.has("weight") ? losses * broadcast_to(node.operand("weight"), losses.shape()) : losses);
  };
}

Value huber(Value error, double edge) {
  return select(abs(error) < edge, error * error * 0.5, (abs(error) - edge / 2) * edge);
}

Value smooth_l1(Node& node, Value x, Value target) {
  const double beta = node.number("beta", 1);
  return beta == 0 ? abs(x - target) : huber(x - target, beta) / beta;
}

/// PyTorch keeps each logarithm above -100.
Value binary_entropy(Node& /*node*/, Value x, Value target) {
  return (target - 1) * maximum(log1p(-x), -100) - target * maximum(log(x), -100);
}

Value binary_entropy_of_logits(Node& node, Value x, Value target) {
  const Value positive =
      node.has("pos_weight") ? target * broadcast_to(node.operand("pos_weight"), x.shape()) : target;
  return positive * library::softplus(-x) + (1 - target) * library::softplus(x);
}

Value divergence(Node& node, Value x, Value target) {
  return node.flag("log_target") ? exp(target) * (target - x)
                                 : select(equal(target, 0), 0, target * log(target)) - target * x;
}

Value likelihood_loss(Node& node, Value log_probabilities) {
  return library::negative_log_likelihood(log_probabilities, node.tensor(1), node.operand_or_null("weight"),
                                          node.integer("ignore_index", -100), reduction_of(node));
}

Value cross_entropy(Node& node) {
  const int axis = node.tensor(0).rank() > 1 ? 1 : 0;
  const Value log_probabilities = library::log_softmax(node.operand(0), {axis});
  const double smoothing = node.number("label_smoothing", 0);
  const Value weighed = node.has("weight") ? log_probabilities * library::along(node.operand("weight"),
                                                                                log_probabilities, {axis})
                                           : log_probabilities;
  const Value even = -library::mean(weighed, {axis}) * smoothing;
  if (is_float(node.tensor(1).element())) {
    node.ignore({"ignore_index"});
    const Value losses = -sum(weighed * node.operand(1), {axis}) * (1 - smoothing);
    return reduced_loss(node, smoothing == 0 ? losses : losses + even);
  }
  const Value plain = likelihood_loss(node, log_probabilities);
  if (smoothing == 0) return plain;
  const Value counts = not_equal(node.tensor(1), node.number("ignore_index", -100));
  Value extra = reduced_loss(node, select(counts, even, 0));
  if (reduction_of(node) == LossReduction::Mean) {
    extra =
        extra / reduced_loss(node, select(counts,
                                          node.has("weight") ? take(node.operand("weight"), 0, node.tensor(1))
                                                             : full_like(even, 1),
                                          0));
  }
  return plain * (1 - smoothing) + extra;
}

/// A cut at 0, on which the slope is that of `x`.
Value hinge(Value x) { return library::limited(BinaryOp::Max, x, 0); }

Value hinge_embedding(Node& node, Value x, Value target) {
  return select(not_equal(target, 1), hinge(node.number("margin", 1) - x), 0) +
         select(not_equal(target, -1), x, 0);
}

/// With "full", Stirling's terms for the logarithm of the target's factorial.
Value poisson(Node& node, Value x, Value target) {
  const double epsilon = node.number("eps");
  const Value plain = node.flag("log_input") ? exp(x) - target * x : x - target * log(x + epsilon);
  if (!node.flag("full")) return plain;
  const Value count = select(target > 1, target, 1);
  return plain +
         select(target > 1, count * log(count) - count + log(count * (2 * std::numbers::pi)) * 0.5, 0);
}

Value margin_ranking(Node& node) {
  // Integers stay so until they meet the margin.
  const ElementType type = promote(node.common_type(0, 1), node.tensor(2).element());
  const auto operand = [&](int k) {
    return is_integer(type) ? convert(node.tensor(k), type) : node.operand(k);
  };
  const Values x = broadcast_together({operand(0), operand(1), operand(2)});
  return reduced_loss(
      node, hinge(convert(-x[2] * (x[0] - x[1]), node.operand(0).element()) + node.number("margin", 0)));
}

Value cosine_embedding(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1)});
  const auto product = [](Value a, Value b) { return sum(a * b, {to_axis(-1, a.rank())}); };
  const Value cosine =
      product(x[0], x[1]) / sqrt((product(x[0], x[0]) + 1e-12) * (product(x[1], x[1]) + 1e-12));
  const Values y = broadcast_together({cosine, node.operand(2)});
  return reduced_loss(node, select(equal(y[1], 1), 1 - y[0],
                                   select(equal(y[1], -1), hinge(y[0] - node.number("margin", 0)), 0)));
}

Value triplet_margin(Node& node) {
  const auto distance = [&](int a, int b) {
    const Value gaps = difference(node, a, b);
    return library::vector_norm(gaps + node.number("eps", 1e-6), {to_axis(-1, gaps.rank())},
                                node.number("p", 2));
  };
  const Values d =
      broadcast_together({distance(0, 1), distance(0, 2), distance(node.flag("swap") ? 1 : 0, 2)});
  return reduced_loss(
      node, hinge(node.number("margin", 1) + d[0] - (node.flag("swap") ? minimum(d[1], d[2]) : d[1])));
}

Lowering pointwise_gradient(Value (*slope)(Node& node, Value x, Value target)) {
  return [slope](Node& node) {
    const Values x = broadcast_together({node.operand(1), node.operand(2)});
    const Value y = slope(node, x[0], x[1]) * unreduced(node, x[0].shape());
    return node.has("weight") ? y * broadcast_to(node.operand("weight"), y.shape()) : y;
  };
}

Value huber_slope(Value error, double edge) {
  return select(error < -edge, -edge, select(error > edge, edge, error));
}

Value smooth_l1_slope(Node& node, Value x, Value target) {
  const double beta = node.number("beta");
  return beta == 0 ? sign(x - target) : huber_slope(x - target, beta) / beta;
}

/// Each target's weight, or 0 if it is ignored.
Value target_weights(Node& node) {
  const Value target = convert(node.tensor("target"), ElementType::I64);
  const Value weights = node.has("weight")
                            ? take(node.operand("weight"), 0, target)
                            : full(node.graph(), {node.operand(0).element(), target.shape()}, 1);
  return select(equal(target, size_value(node.graph(), node.size("ignore_index", -100))), 0, weights);
}

/// The loss and the total weight.
Values likelihood_and_weight(Node& node) {
  const Value weights = target_weights(node);
  const bool has_total = reduction_of(node) != LossReduction::None || node.tensor(0).rank() == 1;
  return {likelihood_loss(node, node.operand(0)),
          sum(has_total ? weights : full_like(weights, 0), axis_range(0, weights.rank()))};
}

Value likelihood_gradient(Node& node) {
  node.ignore({"total_weight"});
  const Value x = node.tensor("self");
  const int axis = x.rank() > 1 ? 1 : 0;
  const Axes rest = other_axes(x.rank(), {axis});
  const Value weights = reshape(target_weights(node), pick(x.shape(), rest));
  Value gradient = broadcast_to(node.operand(0), weights.shape());
  if (reduction_of(node) == LossReduction::Mean) gradient = gradient / node.operand("total_weight");
  return select(library::one_hot(reshape(node.tensor("target"), weights.shape()), axis, x.extent(axis)),
                library::along(select(equal(weights, 0), 0, -gradient * weights), x, rest), 0);
}

}  // namespace

OperatorTable loss_operators() {
  return {
      {"mse_loss", pointwise([](Node&, Value x, Value target) { return (x - target) * (x - target); })},
      {"l1_loss", [](Node& node) { return reduced_loss(node, abs(difference(node, 0, 1))); }},
      {"smooth_l1_loss", pointwise(smooth_l1)},
      {"huber_loss", pointwise([](Node& node, Value x, Value target) {
         return huber(x - target, node.number("delta", 1));
       })},
      {"binary_cross_entropy", pointwise(binary_entropy)},
      {"binary_cross_entropy_with_logits", pointwise(binary_entropy_of_logits)},
      {"kl_div", pointwise(divergence)},
      {"nll_loss nll_loss_nd nll_loss2d", [](Node& node) { return likelihood_loss(node, node.operand(0)); }},
      {"cross_entropy_loss", cross_entropy},
      {"nll_loss_forward nll_loss2d_forward", likelihood_and_weight},
      {"soft_margin_loss",
       pointwise([](Node&, Value x, Value target) { return library::softplus(-x * target); })},
      {"hinge_embedding_loss", pointwise(hinge_embedding)},
      {"poisson_nll_loss", pointwise(poisson)},
      {"margin_ranking_loss", margin_ranking},
      {"cosine_embedding_loss", cosine_embedding},
      {"triplet_margin_loss", triplet_margin},
      {"mse_loss_backward",
       pointwise_gradient([](Node&, Value x, Value target) { return (x - target) * 2; })},
      {"smooth_l1_loss_backward", pointwise_gradient(smooth_l1_slope)},
      {"huber_loss_backward", pointwise_gradient([](Node& node, Value x, Value target) {
         return huber_slope(x - target, node.number("delta"));
       })},
      {"binary_cross_entropy_backward", pointwise_gradient([](Node&, Value x, Value target) {
         return (x - target) / maximum((1 - x) * x, 1e-12);
       })},
      {"soft_margin_loss_backward",
       pointwise_gradient([](Node&, Value x, Value target) { return -target * logistic(-x * target); })},
      {"nll_loss_backward nll_loss2d_backward", likelihood_gradient},
  };
}

}  // namespace ferrule::import::torch
