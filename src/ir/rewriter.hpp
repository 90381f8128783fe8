#pragma once

#include <memory_resource>
#include <unordered_map>

#include "ir/graph.hpp"

namespace ferrule::ir {

/// Copies a function into a new graph, node by node. A pass overrides `rewrite` to build something else in
/// place of some nodes.
class Rewriter {
 public:
  virtual ~Rewriter() = default;

  Function run(const Function& function);

 protected:
  /// The new values that stand for `node`'s results, given those that stand for its operands.
  virtual Values rewrite(const Node& node, const Values& operands) { return copy(node, operands); }
  /// Applied to every size in a copied attribute or parameter type.
  virtual Size rewrite_size(const Size& size) { return size; }

  /// The same op on `operands`, with its regions rewritten.
  Values copy(const Node& node, const Values& operands);
  /// Rewrites the nodes of `region` at the cursor, with `arguments` for its parameters; returns its results.
  /// A region may be inlined any number of times.
  virtual Values inline_region(const Region& region, const Values& arguments);
  const Region* copy_region(const Region& region);
  Type rewrite_type(const Type& type);

  Graph& graph() const { return *graph_; }
  /// Directs the copies to `graph`, for a pass that does not go through `run`.
  void set_graph(Graph& graph) { graph_ = &graph; }
  Value mapped(Value old_value) const { return mapping_.at(old_value); }
  Values mapped(const Values& old_values) const;
  void map(Value old_value, Value new_value) { mapping_[old_value] = new_value; }
  /// Rewrites one node at the cursor and records its results.
  void visit(const Node& node);

 private:
  Graph* graph_ = nullptr;
  std::pmr::monotonic_buffer_resource
      arena_;  ///< An allocation for each entry would cost as much as the copy.
  std::pmr::unordered_map<Value, Value> mapping_{&arena_};
};

}  // namespace ferrule::ir
