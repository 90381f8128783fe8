#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/ops.hpp"

namespace ferrule::ir {

class Graph;
struct Node;
struct Region;

/// One result of a node. Cheap to copy; it lives as long as its graph.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  const Type& type() const;
  ElementType element() const { return type().element; }
  const Shape& shape() const { return type().shape; }
  /// Fails if there is no such axis: a model decides the ranks that a lowering meets.
  const Size& extent(int axis) const;
  int rank() const { return type().rank(); }
  Graph& graph() const;
  /// The op that made this value, if it is a `Kind`.
  template <class Kind>
  const Kind* as() const;
  /// An operand of the node that made this value.
  Value operand(int position) const;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;
};
using Values = std::vector<Value>;

/// Where a node came from, in the model's own terms: "node 'dense_1' (Gemm)", "line 12, policy.py:40".
using Origin = std::shared_ptr<const std::string>;

inline std::string origin_of(const Weight& weight) { return "the weight '" + weight.name + "'"; }

/// Nodes never change once made: a pass builds a new graph (see rewriter.hpp).
struct Node {
  Op op;
  Values operands;
  std::vector<const Region*> regions;
  std::vector<Type> types;
  Origin origin;
  Graph* graph;
  const Region* parent;
  int id;  ///< Dense within the graph, in order of creation.

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&op);
  }
  Value result(int index = 0) const { return {this, index}; }
  Values results() const;
};

/// Nodes in an order that defines each value before its uses. The parameters' nodes are not among them.
struct Region {
  Values parameters;
  std::vector<const Node*> nodes;
  Values results;
};

using RegionBuilder = std::function<Values(const Values& parameters)>;

/// Owns nodes and regions, and the cursor at which the functions of builder.hpp add to them.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const Region& body() const { return regions_.front(); }
  int node_count() const { return static_cast<int>(nodes_.size()); }

  /// Adds a parameter to the region at the cursor.
  Value add_parameter(Type type);
  /// Adds exactly this node, or fails if its shape rule does. Prefer the functions of builder.hpp.
  const Node& add(Op op, Values operands = {}, std::vector<const Region*> regions = {});
  /// Builds a region for a node that is then added at the cursor. If `build` throws, the cursor is restored.
  const Region* make_region(const std::vector<Type>& parameters, const RegionBuilder& build);
  void set_results(Values results);
  void add_result(Value result) { cursor_->results.push_back(result); }

  /// New nodes are given this origin.
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  void set_origin(std::string text) { origin_ = std::make_shared<const std::string>(std::move(text)); }
  const Origin& origin() const { return origin_; }

 private:
  Node& create(Op op, Values operands, std::vector<const Region*> regions);

  std::deque<Node> nodes_;
  std::deque<Region> regions_;
  Region* cursor_;
  Origin origin_;
};

/// What a call finds out from its data. I64 scalars carry it, as the function's last outputs: one for each of
/// `extents`, and then, if there are `constraints`, the position of one that does not hold, or -1.
struct Findings {
  /// The output's type has the upper bound. Its elements lie dense, by the true extents, at its start.
  struct Extent {
    int output;
    int axis;
    bool operator==(const Extent&) const = default;
  };

  std::vector<Extent> extents;           ///< In order of output and axis.
  std::vector<std::string> constraints;  ///< The message with which each fails the call.

  int output_count() const { return static_cast<int>(extents.size()) + (constraints.empty() ? 0 : 1); }
};

/// An entry point. Its inputs are the parameters of its graph's body, and its outputs the results.
struct Function {
  std::string name = "main";
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  Findings findings;

  const Region& body() const { return graph->body(); }
  Value add_input(std::string input_name, Type type);
  void add_output(std::string output_name, Value value);
};

std::vector<Type> types_of(const Values& values);

/// The values from outside `node` that its regions use, each once, in order of first use.
Values captured_values(const Node& node);
/// Its operands, then what it captures.
Values inputs_of(const Node& node);
/// The first node that passes `test`, in `region` or further inside; or null.
const Node* find_node(const Region& region, const std::function<bool(const Node&)>& test);
/// True for a Require, and for a node with one inside.
bool may_fail(const Node& node);
/// True if each element of the result depends only on the operands' elements at the same index.
bool is_elementwise(const Node& node);

inline const Type& Value::type() const { return node->types[index]; }
inline Graph& Value::graph() const { return *node->graph; }
inline Value Value::operand(int position) const { return node->operands.at(position); }
template <class Kind>
const Kind* Value::as() const {
  return node->as<Kind>();
}

}  // namespace ferrule::ir

/// By id, not by address, so that no output depends on the allocator.
template <>
struct std::hash<ferrule::ir::Value> {
  size_t operator()(const ferrule::ir::Value& value) const {
    return size_t{31} * value.node->id + value.index;
  }
};
