// The losses of torch.nn.
#include "import/torch/operators.hpp"
#include "library/activations.hpp"
#include "library/arithmetic.hpp"
#include "library/indexing.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using library::LossReduction;

LossReduction reduction_of(Node& node) {
  return std::array{LossReduction::None, LossReduction::Mean,
                    LossReduction::Sum}[to_axis(node.integer("reduction", 1), 3)];
}

Value reduced(Node& node, Value losses) {
  const Axes all = axis_range(0, losses.rank());
  if (reduction_of(node) == LossReduction::None) return losses;
  return reduction_of(node) == LossReduction::Mean ? library::mean(losses, all) : sum(losses, all);
}

Lowering pointwise(Value (*loss)(Node& node, Value x, Value target)) {
  return [loss](Node& node) {
    const Values x = broadcast_together({node.operand(0), node.operand(1)});
    const Value losses = loss(node, x[0], x[1]);
    return reduced(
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
    return reduced(node, smoothing == 0 ? losses : losses + even);
  }
  const Value plain = likelihood_loss(node, log_probabilities);
  if (smoothing == 0) return plain;
  const Value counts = not_equal(node.tensor(1), node.number("ignore_index", -100));
  Value extra = reduced(node, select(counts, even, 0));
  if (reduction_of(node) == LossReduction::Mean) {
    extra = extra / reduced(node, select(counts,
                                         node.has("weight") ? take(node.operand("weight"), 0, node.tensor(1))
                                                            : full_like(even, 1),
                                         0));
  }
  return plain * (1 - smoothing) + extra;
}

}  // namespace

OperatorTable loss_operators() {
  return {
      {"mse_loss", pointwise([](Node&, Value x, Value target) { return (x - target) * (x - target); })},
      {"l1_loss", pointwise([](Node&, Value x, Value target) { return abs(x - target); })},
      {"smooth_l1_loss", pointwise(smooth_l1)},
      {"huber_loss", pointwise([](Node& node, Value x, Value target) {
         return huber(x - target, node.number("delta", 1));
       })},
      {"binary_cross_entropy", pointwise(binary_entropy)},
      {"binary_cross_entropy_with_logits", pointwise(binary_entropy_of_logits)},
      {"kl_div", pointwise(divergence)},
      {"nll_loss nll_loss_nd nll_loss2d", [](Node& node) { return likelihood_loss(node, node.operand(0)); }},
      {"cross_entropy_loss", cross_entropy},
  };
}

}  // namespace ferrule::import::torch
