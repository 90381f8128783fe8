// The parts of transposition. A value is *linear* if it depends on a linear parameter, and *known* otherwise.
// A region is swept forwards for its known values, and then backwards for the cotangents of its linear ones.
#pragma once

#include <unordered_set>

#include "derive/reach.hpp"
#include "derive/transpose.hpp"

namespace ferrule::derive {

using Nodes = std::vector<const ir::Node*>;

class Linearity {
 public:
  Linearity(const ir::Region& region, const ir::Values& linear_parameters);

  bool operator()(ir::Value value) const { return linear_.contains(value); }
  /// True if any result is linear.
  bool operator()(const ir::Node& node) const;
  std::vector<int> linear_in(const ir::Values& values) const;
  std::vector<int> known_in(const ir::Values& values) const;

 private:
  void propagate(const ir::Region& region);
  void propagate_loop(const ir::Node& loop);
  void follow(const ir::Values& from, const ir::Values& to);
  void mark(const ir::Values& values) { linear_.insert(values.begin(), values.end()); }

  std::unordered_set<ir::Value> linear_;
};

/// The sums that a backward sweep gathers.
class Cotangents {
 public:
  /// Does nothing for a null cotangent.
  void add(ir::Value value, const Cotangent& cotangent);
  /// For the part of `value` from `start` along `axis`. Parts that tile it are joined, not padded and added.
  void add_part(ir::Value value, int axis, int64_t start, const Cotangent& cotangent);
  /// Removes the sum, which may be null.
  Cotangent take(ir::Value value);
  std::vector<Cotangent> take(const ir::Values& values);

 private:
  struct Part {
    int axis;
    int64_t start;
    Cotangent cotangent;
  };

  std::unordered_map<ir::Value, Cotangent> sums_;
  std::unordered_map<ir::Value, std::vector<Part>> parts_;
};

/// Builds the backward sweep of a loop, from the cotangents of its results.
using Reversal = std::function<void(const std::vector<Cotangent>&, Cotangents& sums)>;

class Transposer {
 public:
  Transposer(ir::Graph& target, const ir::Region& region, const ir::Values& linear_parameters)
      : graph(target), is_linear(region, linear_parameters) {}

  /// Builds the known results of a node.
  void forward(const ir::Node& node);
  void forward(const Nodes& nodes);
  /// Moves the cotangents of the nodes' results, from the last node to the first, to their operands.
  void backward(const Nodes& nodes, Cotangents& sums);
  /// Adds to the sums of the linear ones among `values`.
  void add_all(const ir::Values& values, const std::vector<Cotangent>& cotangents, Cotangents& sums) const;

  ir::Graph& graph;
  const Linearity is_linear;
  Substitution known;

 private:
  void forward_known_part(const ir::Node& node);
  void backward_branch(const ir::Node& node, const std::vector<Cotangent>& cotangents, Cotangents& sums);

  std::unordered_map<const ir::Node*, Reversal> reversals_;
};

/// Builds the known part of a Repeat, with a record of what its backward sweep needs. Gives that sweep.
Reversal record_loop(Transposer& transposer, const ir::Node& loop);

/// For a node with no region, whose first result has this cotangent.
void transpose_primitive(const Transposer& transposer, const ir::Node& node, const Cotangent& cotangent,
                         Cotangents& sums);
/// Likewise for a Windows, and for the operand at `position` of a Dot.
Cotangent transposed_windows(const ir::Node& node, const Cotangent& cotangent);
void transpose_product(const ir::Node& node, int position, ir::Value other, const Cotangent& cotangent,
                       Cotangents& sums);

[[noreturn]] void refuse_nonlinear(const ir::Node& node);

}  // namespace ferrule::derive
