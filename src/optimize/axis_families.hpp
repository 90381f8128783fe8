// Follows axes from node to node, as the batch axis of a mapped program runs through all of it.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// Axes of one extent that nodes hand on to one another, index by index, are a family.
class AxisFamilies {
 public:
  /// Only nodes that `link` join their operands' axes to their results'. Loops and branches always do.
  AxisFamilies(const ir::Function& function, bool (*links)(const ir::Node&));

  /// A number that only this family has.
  int of(ir::Value value, int axis) const;

 private:
  int member(ir::Value value, int axis);
  int root(int member) const;
  void join(ir::Value a, int a_axis, ir::Value b, int b_axis);
  void join_all(ir::Value a, ir::Value b);
  void visit(const ir::Region& region);
  void join_operands(const ir::Node& node);
  void join_regions(const ir::Node& node);

  bool (*links_)(const ir::Node&);
  std::unordered_map<ir::Value, int> first_members_;
  mutable std::vector<int> parents_;
};

}  // namespace ferrule::optimize
