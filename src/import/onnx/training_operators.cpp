// Losses, and the steps of optimisers.
#include "import/onnx/operators.hpp"
#include "library/arithmetic.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;

Value loss_of(Node& node, Value log_probabilities) {
  using enum library::LossReduction;
  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  return library::negative_log_likelihood(
      log_probabilities, node.input(1), node.input_or_null(2),
      node.has("ignore_index") ? std::optional(node.integer("ignore_index")) : std::nullopt,
      reduction == "mean" ? Mean : (reduction == "sum" ? Sum : None));
}

Values cross_entropy(Node& node) {
  const Value log_probabilities = library::log_softmax(node.input(0), {to_axis(1, node.input(0).rank())});
  return {loss_of(node, log_probabilities), log_probabilities};
}

struct Step {
  Value rate;
  Value time;
  Value x;
  Value gradient;  ///< With the weight decay.
  Values moments;
};

/// The inputs are the rate, the time, and then groups of equal length: tensors, gradients and each moment.
Lowering optimizer(int moment_count, Values (*update)(Node&, const Step&)) {
  return [=](Node& node) {
    const int count = (static_cast<int>(node.inputs().size()) - 2) / (2 + moment_count);
    Values results(count * (1 + moment_count));
    for (int i = 0; i < count; ++i) {
      const auto member = [&](int group) { return node.input(2 + group * count + i); };
      const Value x = member(0);
      const Values made = update(
          node, {convert(node.scalar_input(0), x.element()), convert(node.scalar_input(1), x.element()), x,
                 x * node.number("norm_coefficient", 0) + member(1),
                 map_each(ir::axis_range(2, 2 + moment_count), member)});
      for (int group = 0; group <= moment_count; ++group) results[group * count + i] = made[group];
    }
    return results;
  };
}

Values adagrad(Node& node, const Step& s) {
  const Value squares = s.moments[0] + s.gradient * s.gradient;
  const Value rate = s.rate / (s.time * node.number("decay_factor", 0) + 1);
  return {s.x - rate * s.gradient / (sqrt(squares) + node.number("epsilon", 1e-6F)), squares};
}

Values momentum(Node& node, const Step& s) {
  const double alpha = node.number("alpha", 0);
  const Value velocity =
      s.moments[0] * alpha + select(s.time > 0, s.gradient * node.number("beta", 1), s.gradient);
  const bool looks_ahead = node.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return {s.x - s.rate * (looks_ahead ? s.gradient + velocity * alpha : velocity), velocity};
}

Values adam(Node& node, const Step& s) {
  const double alpha = node.number("alpha", 0.9F);
  const double beta = node.number("beta", 0.999F);
  const Value mean = s.moments[0] * alpha + s.gradient * (1 - alpha);
  const Value squares = s.moments[1] * beta + s.gradient * s.gradient * (1 - beta);
  const Value rate =
      select(s.time > 0, s.rate * sqrt(1 - ir::pow(beta, s.time)) / (1 - ir::pow(alpha, s.time)), s.rate);
  const Value moved = s.x - rate * mean / (sqrt(squares) + node.number("epsilon", 1e-6F));
  return {moved * (1 - node.number("norm_coefficient_post", 0)), mean, squares};
}

}  // namespace

OperatorTable training_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, [](Node& node) { return loss_of(node, node.input(0)); }},
      {"SoftmaxCrossEntropyLoss", 12, cross_entropy},
      {"ai.onnx.preview.training.Adagrad", 1, optimizer(1, adagrad)},
      {"ai.onnx.preview.training.Momentum", 1, optimizer(1, momentum)},
      {"ai.onnx.preview.training.Adam", 1, optimizer(2, adam)},
  };
}

}  // namespace ferrule::import::onnx
