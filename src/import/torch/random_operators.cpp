// Random numbers. They have PyTorch's distributions, but the call's seed decides them.
#include <cmath>
#include <limits>
#include <numbers>

#include "import/torch/operators.hpp"
#include "library/activations.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/random.hpp"
#include "library/ranking.hpp"
#include "library/samplers.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;

/// Of the result, which has the stated size or else that of the subject.
Type drawn_type(Node& node) {
  node.ignore({"self"});
  return {node.result_type(), node.has("size") ? node.sizes("size") : node.tensor("self").shape()};
}

Value parameter(Node& node, Key key, double fallback, Value like) {
  return node.has(key) ? broadcast_to(convert(node.tensor(key), like.element()), like.shape())
                       : full_like(like, fallback);
}

/// A complex number has a draw for each part.
Value by_parts(const Type& type, const std::function<Value(const Type&)>& draw) {
  if (!is_complex(type.element)) return draw(type);
  const Type part{real_type(type.element), type.shape};
  const Value real = draw(part);
  return binary(BinaryOp::Complex, real, draw(part));
}

Value standard_normal(Node& node, const Type& type) {
  const Value x =
      by_parts(type, [&](const Type& part) { return library::random_normal(node.graph(), part); });
  return is_complex(type.element) ? x * (std::numbers::sqrt2 / 2) : x;
}

Value uniform(Node& node) {
  const double low = node.number("from", 0);
  const double width = node.number("to", 1) - low;
  return by_parts(drawn_type(node), [&](const Type& type) {
    return library::random_uniform(node.graph(), type) * width + low;
  });
}

/// As in PyTorch, no derivative passes through the parameters.
Value normal(Node& node) {
  std::vector<Shape> shapes;
  if (node.has("size") || node.has("self")) shapes.push_back(drawn_type(node).shape);
  for (const char* name : {"mean", "std"}) {
    if (node.has(name)) shapes.push_back(node.tensor(name).shape());
  }
  const Value x = standard_normal(node, {node.result_type(), broadcast_shape(shapes)});
  const Value scaled = x * parameter(node, "std", 1, x);
  return library::with_no_slope(scaled + parameter(node, "mean", 0, x));
}

Value log_normal(Node& node) {
  return exp(standard_normal(node, drawn_type(node)) * node.number("std", 2) + node.number("mean", 1));
}

Value exponential(Node& node) {
  return library::random_exponential(node.graph(), drawn_type(node)) / node.number("lambd", 1);
}

Value geometric(Node& node) {
  const Value x = library::random_exponential(node.graph(), {F64, drawn_type(node).shape});
  return maximum(ceil(x / -std::log1p(-node.number("p"))), 1);
}

Value cauchy(Node& node) {
  const Value angle =
      (library::random_uniform(node.graph(), {F64, drawn_type(node).shape}) - 0.5) * std::numbers::pi;
  return unary(UnaryOp::Tan, angle) * node.number("sigma", 1) + node.number("median", 0);
}

/// As in PyTorch, a draw is never 0, so that its logarithm is finite.
Value above_zero(Node& node, Value x) {
  return maximum(
      x, node.result_type() == F64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min());
}

Value gamma(Node& node) { return above_zero(node, exp(library::random_log_gamma(node.tensor(0)))); }

/// Nor is a share 1.
Value dirichlet(Node& node) {
  const Value logarithms = library::random_log_gamma(node.tensor(0));
  const Value shares = library::softmax(logarithms, {to_axis(-1, logarithms.rank())});
  return minimum(above_zero(node, shares), 1 - (node.result_type() == F64 ? 0x1p-53 : 0x1p-24));
}

Value binomial(Node& node) {
  const Shape shape = broadcast_shape({node.tensor(0).shape(), node.tensor(1).shape()});
  const Value trials = broadcast_to(node.tensor(0), shape);
  return library::random_binomial(trials, broadcast_to(node.tensor(1), shape));
}

/// From `low` to below `high`. The remainder's bias is under the range's share of 2^64.
Value whole_numbers(Node& node, Key low, Key high) {
  const Shape shape = drawn_type(node).shape;
  const Value start = node.has(low) ? convert(node.tensor(low), I64) : integer(node.graph(), I64, 0);
  const Value range = convert(convert(node.tensor(high), I64) - start, U64);
  return convert(library::random_bits(node.graph(), shape) % range, I64) + start;
}

Value bernoulli(Node& node) {
  // With no "p", the subject has the probabilities, unless it is only overwritten.
  const bool is_own = node.call().target.starts_with("aten.bernoulli.") && !node.has("p");
  const Value like = full(node.graph(), {F32, node.tensor(0).shape()}, 0);
  return library::random_bernoulli(is_own ? node.tensor(0) : parameter(node, "p", 0.5, like));
}

Value permutation(Node& node) {
  return library::sort_with_indices(library::random_bits(node.graph(), {node.size(0)}), 0, false).indices;
}

Value multinomial(Node& node) {
  const Value given = node.tensor(0);
  const Value weights = library::widened(given.rank() == 1 ? expand_axes(given, {0}) : given);
  if (weights.rank() != 2) fail("the weights {} must have one or two axes", to_string(given.type()));
  const Size count = node.size("num_samples");
  // Of clocks that run at these rates, the first to ring are a sample without replacement.
  const Value chosen =
      node.flag("replacement") || count == 1
          ? library::random_choices(weights, count)
          : library::extremes(weights / library::random_exponential(node.graph(), weights.type()), 1, count,
                              true)
                .indices;
  return given.rank() == 1 ? squeeze(chosen, {0}) : chosen;
}

/// Keeps the mean and the variance of SELU's outputs, by putting its lowest value in place of what is
/// dropped.
Value alpha_dropped(Value x, Value is_kept, double ratio) {
  constexpr double kLowest = -1.7580993408473766;
  const double scale = ratio == 1 ? 0 : 1 / std::sqrt((kLowest * kLowest * ratio + 1) * (1 - ratio));
  return (select(is_kept, x, kLowest) - kLowest * ratio) * scale;
}

Lowering dropout(bool drops_channels, bool is_alpha) {
  return [=](Node& node) -> Results {
    const Value x = node.tensor(0);
    const double ratio = node.number("p");
    if (!node.flag("train", true) || ratio == 0)
      return Handles{node.handle(0), Handle(full(node.graph(), {Bool, x.shape()}, 1))};
    const auto [value, is_kept] = library::dropout(x, scalar(node.graph(), F64, ratio),
                                                   drops_channels ? std::min(x.rank(), 2) : x.rank());
    return Values{is_alpha ? alpha_dropped(x, is_kept, ratio) : value, is_kept};
  };
}

Value randomized_relu(Node& node) {
  node.ignore({"noise"});
  const Value x = node.tensor(0);
  const double lower = node.number("lower", 1.0 / 8);
  const double upper = node.number("upper", 1.0 / 3);
  if (!node.flag("training")) return library::leaky_relu(x, (lower + upper) / 2);
  return select(x > 0, x, x * (library::random_uniform(node.graph(), x.type()) * (upper - lower) + lower));
}

}  // namespace

OperatorTable random_operators() {
  return {
      {"rand rand_like uniform", uniform},
      {"randn randn_like normal normal_functional", normal},
      {"log_normal", log_normal},
      {"exponential", exponential},
      {"geometric", geometric},
      {"cauchy", cauchy},
      {"_standard_gamma", gamma},
      {"_sample_dirichlet", dirichlet},
      {"binomial", binomial},
      {"poisson", [](Node& node) { return library::random_poisson(node.tensor(0)); }},
      {"randint randint_like", [](Node& node) { return whole_numbers(node, "low", "high"); }},
      {"random", [](Node& node) { return whole_numbers(node, "from", "to"); }},
      {"bernoulli", bernoulli},
      {"randperm", permutation},
      {"multinomial", multinomial},
      {"dropout native_dropout", dropout(false, false)},
      {"feature_dropout", dropout(true, false)},
      {"alpha_dropout", dropout(false, true)},
      {"feature_alpha_dropout", dropout(true, true)},
      {"rrelu rrelu_with_noise rrelu_with_noise_functional", randomized_relu},
  };
}

}  // namespace ferrule::import::torch
