#pragma once

#include "ir/builder.hpp"

namespace ferrule::import {

/// A region that is built aside, to learn its results' types before the node that needs them is made.
class Draft {
 public:
  Draft(ir::Graph& graph, const std::vector<ir::Type>& parameters, const ir::RegionBuilder& build)
      : graph_(&graph), region_(graph.make_region(parameters, build)) {}

  const ir::Values& parameters() const { return region_->parameters; }
  const ir::Values& results() const { return region_->results; }
  /// True if the extent is found inside, and so has no meaning outside.
  bool finds(const ir::Size& extent) const;
  /// Copies its nodes to the cursor.
  ir::Values paste(const ir::Values& arguments = {}) const;

 private:
  ir::Graph* graph_;
  const ir::Region* region_;
};

/// A Branch between two drafts whose results have the same ranks and element types. `known` may give the
/// condition as a size. Extents that differ then follow from that, and are otherwise sizes from data.
ir::Values choose(ir::Value condition, const std::optional<ir::Size>& known, const Draft& if_true,
                  const Draft& if_false);

/// Runs `step`, (I64 index, state...) -> (state..., outputs...), `count` times. Gives the last state, and
/// each output with the steps as its first axis.
ir::Values scan(ir::Graph& graph, const ir::Size& count, const ir::Values& state, const Draft& step);
/// Likewise along the first axis of each of `inputs`. `body` takes the state and then one slice of each.
ir::Values scan_first_axis(const ir::Values& state, ir::Values inputs, const ir::RegionBuilder& body);
/// Zeros with room for `count` of each of `items`.
ir::Values stacks_for(const ir::Values& items, const ir::Size& count);

}  // namespace ferrule::import
