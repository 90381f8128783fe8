// Which nodes of a graph are lowered, and in what order.
#pragma once

#include <set>

#include "import/onnx/proto.hpp"

namespace ferrule::import::onnx {

/// Adds the names that its nodes read or that it gives, with those of its subgraphs.
void collect_used_names(const GraphProto& graph, std::set<std::string_view>& names);

/// Puts each node after those that it needs, in subgraphs too. Nodes that are in order stay so.
void sort_nodes(GraphProto& graph);

/// For a sorted graph: removes the nodes that no output needs.
void remove_unused_nodes(GraphProto& graph);

/// For a sorted graph: each use of a mask is exported with a `NonZero` of its own. This makes them one, so
/// that their counts are known to be equal.
void merge_equal_searches(GraphProto& graph);

}  // namespace ferrule::import::onnx
