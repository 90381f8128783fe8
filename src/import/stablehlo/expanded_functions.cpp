#include "import/stablehlo/expanded_functions.hpp"

#include <cmath>
#include <unordered_map>

#include "interpreter/interpreter.hpp"
#include "library/slopes.hpp"
#include "library/special.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

constexpr size_t kShortestFormula = 20;
constexpr size_t kLongestFormula = 600;

/// Copies the formula from `x` to a value, to run on a few samples of `x`.
class Sampler {
 public:
  Sampler(Value x, Value samples) : samples_(samples), copies_{{x, samples}} {}

  size_t length() const { return copies_.size(); }

  /// Null unless it is elementwise, and uses nothing else but numbers.
  Value copy(Value value) {
    if (!copies_.contains(value)) value = library::without_slope(value);
    if (const auto [found, is_new] = copies_.try_emplace(value); !is_new || length() > kLongestFormula)
      return found->second;
    Graph& graph = samples_.graph();
    const Value source = value.as<Broadcast>() ? value.operand(0) : value;
    Value result;
    if (source.as<Constant>() && source.rank() == 0) {
      result = broadcast(graph.add(source.node->op).result(), samples_.shape(), {});
    } else if (is_elementwise(*value.node)) {
      const Values operands = map_each(value.node->operands, [&](Value x) { return copy(x); });
      if (!contains(operands, Value{})) result = graph.add(value.node->op, operands).result();
    }
    return copies_[value] = result;
  }

 private:
  Value samples_;
  std::unordered_map<Value, Value> copies_;
};

bool agree(const Tensor& a, const Tensor& b) {
  const double tolerance = a.type() == ElementType::F64 ? 1e-12 : 2e-5;
  return std::ranges::equal(a.doubles(), b.doubles(), [&](double first, double second) {
    return std::isnan(second) ? std::isnan(first)
                              : std::abs(first - second) <= tolerance * (1 + std::abs(second));
  });
}

}  // namespace

Value find_expanded_function(Value x, Value y) {
  static const std::vector<Value (*)(Value)> kFunctions{library::bessel_i1e, library::digamma,
                                                        library::erf_inv, library::erfc, library::lgamma};
  if (!x || x.type() != y.type() || is_half(x.element())) return {};
  // Some lie in each interval that has a formula of its own.
  const Tensor points =
      Tensor::from_doubles(x.element(), {8}, {-9.3, -1.4, -0.6, 0.1, 0.8, 0.998, 2.6, 11.5});
  Function trial;
  const Value samples = trial.add_input("x", type_of(points));
  Sampler sampler(x, samples);
  const Value formula = sampler.copy(y);
  if (!formula || sampler.length() < kShortestFormula) return {};
  trial.add_output("formula", formula);
  for (const auto function : kFunctions) trial.add_output("function", function(samples));
  const std::vector<Tensor> values = interpreter::run(trial, {points});
  for (size_t i = 0; i < kFunctions.size(); ++i) {
    if (agree(values[0], values[1 + i])) return kFunctions[i](x);
  }
  return {};
}

}  // namespace ferrule::import::stablehlo
