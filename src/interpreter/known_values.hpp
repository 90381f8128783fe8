// What is known about a value before any call: the one mechanism by which importers resolve shapes.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::interpreter {

/// Answers questions about the values of one graph, which may grow meanwhile. It works only when asked, and
/// remembers.
class KnownValues {
 public:
  enum class Purpose : uint8_t {
    /// Weights are known, and as much work is done as support/limits.hpp allows. I32 and I64 arithmetic on
    /// size variables is taken not to overflow, as the framework that traced the shapes took it.
    Shapes,
    /// Weights are unknown, only small tensors are evaluated, and never a loop. Nothing is assumed.
    Folding,
  };

  explicit KnownValues(Purpose purpose = Purpose::Shapes);

  /// The value, if it is the same in every call.
  std::optional<Tensor> constant(ir::Value value);
  /// The elements of a small Bool or integer tensor in row-major order, if they follow from sizes alone.
  std::optional<std::vector<ir::Size>> sizes(ir::Value value);
  /// The name of an input of `function` whose elements keep `value` from being known, if there is one.
  /// Fails if the cause is instead that it was too much work.
  std::optional<std::string> deciding_input(const ir::Function& function, ir::Value value);
  /// States that a scalar parameter, about which nothing has been asked yet, equals `size`.
  void assume(ir::Value parameter, const ir::Size& size);

 private:
  enum class State : uint8_t { Unknown, Constant, Symbolic };

  State state_of(const ir::Node& node);
  /// For a node whose inputs have their states.
  State classify(const ir::Node& node);
  State classify_sizes(const ir::Node& node);
  /// For a constant node whose inputs are computed or given up on. It becomes unknown if that is too much
  /// work.
  void compute(const ir::Node& node);
  bool may_evaluate(const ir::Node& node) const;
  bool fits(const ir::Size& size, ElementType type) const;

  Purpose purpose_;
  int64_t work_left_;
  std::unordered_set<const ir::Node*> given_up_;
  std::unordered_map<const ir::Node*, State> states_;
  std::unordered_map<const ir::Node*, std::vector<Tensor>> tensors_;
  std::unordered_map<const ir::Node*, std::vector<ir::Size>> sizes_;
};

}  // namespace ferrule::interpreter
