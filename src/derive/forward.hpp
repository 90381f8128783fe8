// Forward mode. A null tangent is zero, and no work is done for it.
#pragma once

#include "derive/regions.hpp"

namespace ferrule::derive {

/// The results of a region, and what a derivative adds to them. Any of the latter may be null.
struct Derived {
  ir::Values results;
  ir::Values derivatives;
};

/// Builds `region` on `arguments`, with the tangent of each result. The nodes that make tangents are linear
/// in `tangents`, and `transpose` knows them all.
Derived push_forward(ir::Graph& graph, const ir::Region& region, const ir::Values& arguments,
                     const ir::Values& tangents);

// The rules. Each is given a node that has been built, and its operands' tangents, of which one is present.

/// For an elementwise node with an inexact result.
ir::Value elementwise_tangent(const ir::Node& node, const ir::Values& tangents);
/// For a view, a Gather, a Scatter, a Reduce, a Cumulative or a Dot, unless `needs_loop`.
ir::Value array_tangent(const ir::Node& node, const ir::Values& tangents);

/// Stands for the tangent of `result`, which depends on `tangents` in a way that has no rule. It is an error
/// only if an output turns out to need it.
ir::Value missing_tangent(ir::Value result, const ir::Values& tangents, const std::string& complaint);
/// Fails if a missing tangent is left in `region`.
void check_no_tangent_is_missing(const ir::Region& region);

}  // namespace ferrule::derive
