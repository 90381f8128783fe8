// The support vector machines of ai.onnx.ml. Where the specification is silent, they follow ONNX Runtime.
#include <numeric>

#include "import/onnx/operators.hpp"
#include "import/onnx/scores.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Size;
using ir::Value;
using ir::Values;
using library::along;

/// An attribute's numbers, as a matrix with this many rows.
Value matrix(Node& node, std::string_view name, ElementType type, int64_t rows) {
  const std::vector<double> numbers = node.numbers(name);
  if (rows < 1 || numbers.empty() || numbers.size() % rows != 0)
    fail("the {} numbers of '{}' do not make {} rows", numbers.size(), name, rows);
  return reshape(number_list(node, type, numbers), {rows, std::ssize(numbers) / rows});
}

/// `x` with the numbers of an attribute combined into each row.
Value with_each_row(Node& node, ir::BinaryOp op, Value x, std::string_view name) {
  return binary(op, x, broadcast_to(number_list(node, x.element(), node.numbers(name)), x.shape()));
}

/// [rows, vectors]
Value kernel_values(Node& node, int64_t count) {
  const Value x = feature_rows(node);
  const Value vectors = matrix(node, "support_vectors", x.element(), count);
  std::vector<double> parameters = node.numbers("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const std::string_view kind = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == "RBF") {
    // From the differences, since the expanded square cancels for a point near a vector.
    const ir::Shape pairs{x.extent(0), count, vectors.extent(1)};
    const Value difference = broadcast(x, pairs, {0, 2}) - broadcast(vectors, pairs, {1, 2});
    return exp(sum(difference * difference, {2}) * -gamma);
  }
  const Value product = dot(x, vectors, {{1}, {1}});
  if (kind == "LINEAR") return product;
  const Value shifted = product * gamma + parameters[1];
  return kind == "POLY" ? pow(shifted, parameters[2]) : tanh(shifted);
}

/// With no vectors, the coefficients weigh the features themselves.
Value decisions(Node& node, int64_t vectors, const std::function<Value(ElementType)>& weights) {
  node.ignore({"kernel_params", "kernel_type", "support_vectors"});
  const Value terms = vectors > 0 ? kernel_values(node, vectors) : feature_rows(node);
  return with_each_row(node, ir::BinaryOp::Add, dot(terms, weights(terms.element()), {{1}, {1}}), "rho");
}

Value regress(Node& node) {
  node.ignore({"post_transform"});
  const Value y = decisions(node, node.integer("n_supports", 0),
                            [&](ElementType type) { return matrix(node, "coefficients", type, 1); });
  return convert(node.flag("one_class", false) ? select(y > 0, full_like(y, 1), -1) : y, F32);
}

/// Each two classes have a decision: (0, 1), (0, 2), ..., (1, 2), ...
class Pairs {
 public:
  Pairs(Node& node, int64_t classes) : node_(node), classes_(classes) {
    if (classes < 2 || std::ssize(node.numbers("rho")) != classes * (classes - 1) / 2)
      fail("'rho' must have a number for each pair of the {} classes", classes);
  }

  /// [pairs, vectors]. A vector has a coefficient against each class but its own.
  Value weights(const Dims& counts, ElementType type) const {
    const Value coefficients = matrix(node_, "coefficients", type, classes_ - 1);
    const Values own = library::split(coefficients, 1, ir::to_shape(counts));
    Values columns;
    for (int64_t c = 0; c < classes_; ++c) {
      const Value first = member(0);
      const Value second = member(1);
      const Value is_first = equal(first, static_cast<double>(c));
      const Value against = take(own[c], 0, select(is_first, second - 1, first));
      columns.push_back(
          select(along(is_first | equal(second, static_cast<double>(c)), against, {0}), against, 0));
    }
    return concat(columns, 1);
  }

  /// [rows, classes, classes]: each pair's number at (first, second), `mirrored` at (second, first), and
  /// zeros.
  Value table(Value numbers, Value mirrored) const {
    const Value zeros = full(node_.graph(), {numbers.element(), {classes_, classes_, numbers.extent(0)}}, 0);
    const Value upper = library::put_points(zeros, {member(0), member(1)}, transpose(numbers, {1, 0}), {});
    return move_axis(library::put_points(upper, {member(1), member(0)}, transpose(mirrored, {1, 0}), {}), 2,
                     0);
  }

 private:
  Value member(int which) const {
    std::vector<double> all;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) all.push_back(static_cast<double>(which == 0 ? i : j));
    }
    return number_list(node_, I64, all);
  }

  Node& node_;
  int64_t classes_;
};

/// The classes' probabilities from those of one against another: the second method of Wu, Lin and Weng
/// (2004). It stops where LIBSVM does, well before it has converged.
Value coupled(Value pairwise) {
  constexpr int kMostRounds = 100;
  ir::Graph& graph = pairwise.graph();
  const Size classes = pairwise.extent(1);
  const auto count = static_cast<double>(classes.constant());
  const Value against = transpose(pairwise, {0, 2, 1});
  const Value diagonal = sum(against * against, {2});
  const Value q = select(equal(library::depth_below_diagonal(pairwise), 0), along(diagonal, pairwise, {0, 1}),
                         -(against * pairwise));
  const auto per_row = [&](Value x) { return along(x, diagonal, {0}); };
  const auto residual = [&](Value p) {
    const Value qp = sum(q * along(p, q, {0, 2}), {2});
    return qp - per_row(sum(p * qp, {1}));
  };
  const auto is_open = [&](Value p) {
    return reduce(ir::BinaryOp::Max, abs(residual(p)), {1}) >= 0.005 / count;
  };
  const auto improve = [&](Value index, const Values& p) {
    const Value step = per_row(-take(residual(p[0]) / diagonal, 1, index));
    return Values{(p[0] + select(equal(library::positions_in(step, 1), index), step, 0)) / (step + 1)};
  };
  const auto goes_on = [&](const Values& s) {
    return (s[0] < kMostRounds) & reduce(ir::BinaryOp::Or, is_open(s[1]), {0});
  };
  return ir::while_loop({integer(graph, I32, 0), full_like(diagonal, 1 / count)}, goes_on,
                        [&](const Values& s) {
                          const Value better = repeat(graph, classes, {s[1]}, improve)[0];
                          return Values{s[0] + 1, select(per_row(is_open(s[1])), better, s[1])};
                        })[1];
}

Values classify_linearly(Node& node, const Dims& labels) {
  node.ignore({"prob_a", "prob_b"});
  const Value scores = decisions(
      node, 0, [&](ElementType type) { return matrix(node, "coefficients", type, std::ssize(labels)); });
  return {label_of_highest(node, labels, scores),
          convert(post_transform(scores, post_transform_name(node)), F32)};
}

Values classify(Node& node) {
  const Dims labels = class_labels(node, "classlabels_ints");
  const Dims counts = node.integers("vectors_per_class", {});
  if (std::ranges::all_of(counts, [](int64_t count) { return count == 0; }))
    return classify_linearly(node, labels);
  if (counts.size() != labels.size())
    fail("there are {} counts for {} classes", counts.size(), labels.size());
  const Pairs pairs(node, std::ssize(labels));
  const Size vectors = std::accumulate(counts.begin(), counts.end(), Size(0));
  Value scores =
      decisions(node, vectors.constant(), [&](ElementType type) { return pairs.weights(counts, type); });
  const Value wins = convert(scores > 0, I32);
  const Value label = label_of_highest(node, labels, sum(pairs.table(wins, 1 - wins), {2}));
  const std::string_view transform = post_transform_name(node);
  node.ignore({"prob_b"});
  if (!node.numbers("prob_a").empty()) {
    constexpr double kLeast = 1e-7;
    const Value scaled = with_each_row(node, ir::BinaryOp::Multiply, scores, "prob_a");
    const Value first = minimum(
        maximum(logistic(-with_each_row(node, ir::BinaryOp::Add, scaled, "prob_b")), kLeast), 1 - kLeast);
    scores = coupled(pairs.table(first, 1 - first));
  } else if (labels.size() == 2) {
    // The one decision becomes a score for each class, and no transform applies.
    return {label, convert(ir::concat({transform == "NONE" ? -scores : 1 - scores, scores}, 1), F32)};
  }
  return {label, convert(post_transform(scores, transform), F32)};
}

}  // namespace

OperatorTable support_vector_operators() {
  return {
      {"ai.onnx.ml.SVMRegressor", 1, regress},
      {"ai.onnx.ml.SVMClassifier", 1, classify},
  };
}

}  // namespace ferrule::import::onnx
